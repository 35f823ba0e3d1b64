"""What users do with the people of an index: list, merge, split and forget them."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

import numpy as np

from dldp_tf.errors import InputError
from dldp_tf.index import people as stored
from dldp_tf.index.database import Database
from dldp_tf.index.filters import Filters
from dldp_tf.index.segments import UnreadableIndexError
from dldp_tf.index.store import Store, as_text
from dldp_tf.index.writer import Writer, writing
from dldp_tf.ingest.records import Appearance, printable
from dldp_tf.search.people import People, Person, in_route_order
from dldp_tf.search.wording import when_text

ATTEMPTS = 8  # a writer may replace a segment between a reader's look at the list and at the files
_LARGEST_ID = 2**63 - 1


class PeopleIndex(Store):
    """The part of `Index` that is about people. Listing them writes nothing, so a read-only index will do."""

    _grouped: tuple[str, stored.Membership, np.ndarray] | None = None  # at a revision, with each row's camera

    def people(
        self,
        *,
        camera: str | Sequence[str] = (),
        since: str | datetime | None = None,
        until: str | datetime | None = None,
        offset: int = 0,
        limit: int | None = None,
    ) -> People:
        """The appearances, grouped into people across cameras. A filter only removes appearances.

        Args:
            camera: one or more cameras' names.
            since: the earliest clock time, such as "2026-05-17T08:30".
            until: the latest.
            offset: how many people to pass over, in order of their ids.
            limit: the most people to list. `total` counts them all.

        >>> for person in Index("site").people(camera="gate", limit=1):
        ...     print(person.id, person.cameras, person.stay)
        1 ['gate'] 1.0
        """
        if offset < 0 or (limit or 0) < 0:
            raise InputError(f"offset is {offset} and limit is {limit}; expected no negative number.")
        cameras = (camera,) if isinstance(camera, str) else tuple(camera)
        filters = Filters(camera=cameras, since=as_text(since), until=as_text(until))
        with self.reading_people(filters, offset=offset, limit=limit) as (counts, people):
            return dataclasses.replace(counts, listed=tuple(people))

    @contextlib.contextmanager
    def reading_people(
        self, filters: Filters, *, person: int | None = None, offset: int = 0, limit: int | None = None
    ) -> Iterator[tuple[People, Iterator[Person]]]:
        """The counts, and the people one by one, as of one moment: for more of them than memory should hold."""
        with self._grouped_snapshot() as (database, members, cameras):
            self._check(database, filters)
            chosen = np.isin(members.appearances, database.ids_within(filters)) if filters else members.people > 0
            if person is not None:
                chosen &= members.people == self._current_id(database, members, person)
            rows = np.flatnonzero(chosen)
            rows = rows[np.argsort(members.people[rows], kind="stable")]
            ids, starts, sizes = np.unique(members.people[rows], return_index=True, return_counts=True)
            names = database.cameras()
            visits = np.unique(members.people[rows] * (len(names) + 1) + cameras[rows] + 1) % (len(names) + 1)
            seen = np.bincount(visits, minlength=len(names) + 1)[1:].tolist()
            by_camera = {name: count for name, count in zip(names, seen, strict=True) if count}
            people = (
                _person(database, int(ids[n]), members.appearances[rows[starts[n] : starts[n] + sizes[n]]])
                for n in range(len(ids))[offset:][:limit]
            )
            yield People((), len(ids), len(rows), by_camera, filters, self.coverage_in(database, filters)), people

    def person(self, id: int) -> Person:
        """One person. An id that was merged into another gives that other.

        >>> Index("site").person(1).cameras
        ['gate', 'hall']
        """
        with self._grouped_snapshot() as (database, members, _):
            id = self._current_id(database, members, id)
            return _person(database, id, members.appearances[members.people == id])

    def merge_people(self, ids: Iterable[int]) -> Person:
        """Makes one person, under the lowest id, of several. Every later grouping obeys that.

        >>> Index("site").merge_people([2, 3]).id
        2
        """
        with self._editing() as (writer, members), writer.database.transaction(write=True):
            database = writer.database
            heir, *others = sorted({self._current_id(database, members, id) for id in ids}) or [0]
            if not others:
                raise InputError("a merge needs the ids of two or more different people.")
            appearances = members.appearances[np.isin(members.people, [heir, *others])]
            if pair := stored.in_view_together(database, appearances):
                first, second = database.appearances(pair, crops=False)
                raise InputError(
                    f"{_named(first, members.people[members.appearances == pair[0]][0])} and "
                    f"{_named(second, members.people[members.appearances == pair[1]][0])} are in view together, "
                    "so they are two people. Split one of them off first."
                )
            stored.pin(database, appearances, heir)
            stored.record_merges(database, dict.fromkeys(others, heir))
            return _person(database, heir, appearances)

    def split_person(self, id: int, keys: Iterable[str]) -> Person:
        """Makes a new person of some of a person's appearances, and returns them. The two are never joined again.

        >>> index = Index("site")
        >>> index.split_person(1, [index.person(1).best.key]).id
        4
        """
        with self._editing() as (writer, members), writer.database.transaction(write=True):
            database = writer.database
            id = self._current_id(database, members, id)
            appearances = members.appearances[members.people == id]
            leaving = np.isin(appearances, _ids_among(database, keys, appearances, id))
            if leaving.all() or not leaving.any():
                raise InputError(f"a split names some of person {id}'s {len(appearances)} appearance(s), but not all.")
            new_id = stored.unused_person_id(database)
            stored.pin(database, appearances[~leaving], id)
            stored.pin(database, appearances[leaving], new_id)
            return _person(database, new_id, appearances[leaving])

    def forget(self, id: int, *, keep: Iterable[str] = (), expected: Iterable[str] | None = None) -> int:
        """Erases a person's crops and vectors for good, and returns the number of appearances. The footage stays.

        Args:
            id: the person. An id that was merged into another is refused, as it now stands for more.
            keep: keys of appearances to leave, because they show someone else.
            expected: the keys that were looked at. If the person has others by now, nothing is erased.

        >>> index = Index("site")
        >>> index.forget(1, keep=[index.person(1).best.key])
        3
        """
        with self._editing() as (writer, members):
            database = writer.database
            refuse_former_id(id, self._current_id(database, members, id))
            appearances = members.appearances[members.people == id]
            if expected is not None and {*map(database.appearance_id, _listed(expected))} != {*appearances.tolist()}:
                raise InputError(f"person {id} has changed since they were shown; nothing was erased. Look again.")
            doomed = np.setdiff1d(appearances, _ids_among(database, keep, appearances, id))
            erased = writer.erase(doomed.tolist()) if len(doomed) else 0
        self.release_replaced_files()
        return erased

    def regroup_people(self) -> None:
        """Groups everyone afresh, as the index does whenever it has grown by a quarter. Merges and splits hold."""
        with writing(self.folder) as writer:
            stored.update_people(self.folder, writer.database, regroup=True)

    @contextlib.contextmanager
    def _editing(self) -> Iterator[tuple[Writer, stored.Membership]]:
        with writing(self.folder) as writer:
            if not stored.is_grouped(writer.database):
                stored.update_people(self.folder, writer.database)
            yield writer, stored.membership(self.folder, writer.database)

    @contextlib.contextmanager
    def _grouped_snapshot(self) -> Iterator[tuple[Database, stored.Membership, np.ndarray]]:
        for attempts_left in reversed(range(ATTEMPTS)):
            with self.snapshot() as database:
                try:
                    grouped = self._membership(database)
                except UnreadableIndexError:
                    if attempts_left:
                        continue
                    raise
                yield database, *grouped
                return

    def _membership(self, database: Database) -> tuple[stored.Membership, np.ndarray]:
        state, grouped = database.state(), self._grouped
        if not grouped or grouped[0] != state.uid + state.revision:
            members = stored.membership(self.folder, database)
            grouped = self._grouped = state.uid + state.revision, members, database.columns().camera
        return grouped[1:]

    def _check(self, database: Database, filters: Filters) -> None:
        """A filter that can match nothing must not read as "this person was never there"."""
        if filters.camera and (unknown := set(filters.camera) - set(cameras := database.cameras())):
            known = f"its cameras are {', '.join(cameras)}" if cameras else "name cameras with dldp index --camera"
            raise InputError(f'{self.folder} has no camera "{min(unknown)}"; {known}.')
        if (filters.since or filters.until) and not database.has_clocks():
            raise InputError(f"{self.folder} has no clock times to filter by; give them with dldp index --start.")

    def _current_id(self, database: Database, members: stored.Membership, id: int) -> int:
        if 0 < id <= _LARGEST_ID:
            heir = stored.heir_of(database, int(id))
            if (heir := members.merged.get(heir, heir)) in members.people:
                return heir
        raise InputError(f"{self.folder} has no person {id}; dldp people lists the ids.")


def refuse_former_id(id: int, current: int) -> None:
    if current != id:
        raise InputError(f"person {id} has been merged into person {current}; nothing was erased. Name that id.")


def _person(database: Database, id: int, appearances: np.ndarray) -> Person:
    return Person(id, in_route_order(database.appearances(appearances.tolist(), crops=False)))


def _named(seen: Appearance, person: int) -> str:
    place = printable(seen.source.camera or seen.source.path.name)
    return f"person {person} ({place} {when_text(seen)}".rstrip() + ")"


def _listed(keys: Iterable[str]) -> Iterable[str]:
    return [keys] if isinstance(keys, str) else keys


def _ids_among(database: Database, keys: Iterable[str], appearances: np.ndarray, person: int) -> list[int]:
    ids = {key: database.appearance_id(key) or 0 for key in _listed(keys)}
    if strays := [key for key, id in ids.items() if id not in appearances]:
        raise InputError(
            f'"{strays[0]}" is no appearance of person {person}; dldp people --person={person} has the keys.'
        )
    return list(ids.values())
