"""Which person each appearance of an index belongs to, kept so that a person's id lasts."""

import dataclasses
import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dldp_tf.index.database import JOINED, Database
from dldp_tf.index.segments import SegmentFiles
from dldp_tf.site.sightings import common_vectors

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from dldp_tf.site.people import Crowd

_REGROUP_GROWTH = 0.25  # until the index has grown by this share, newcomers only join people or start new ones
_READ_ROWS = 8192
_RECENT_ROWS = 50_000  # among which a newcomer's person is looked for until then


@dataclasses.dataclass(frozen=True, eq=False)
class Membership:
    """The people of N appearances."""

    appearances: np.ndarray  # [N] ids, ascending
    people: np.ndarray  # [N] ids, from 1; -1 for none yet
    pinned: np.ndarray  # [N]: the user has said so, by a merge or a split
    merged: dict[int, int] = dataclasses.field(default_factory=dict)  # ids that a regrouping ended, and their heirs


def person_ids(database: Database, appearances: Iterable[int]) -> list[int | None]:
    """None for an appearance that no writer has grouped yet."""
    return [database.value("SELECT person FROM members WHERE appearance = ?", (int(id),)) for id in appearances]


def heir_of(database: Database, person: int) -> int:
    """The id that a person goes by now."""
    return database.value("SELECT heir FROM merged_people WHERE person = ?", (person,)) or person


def is_grouped(database: Database) -> bool:
    return database.value("SELECT count(*) FROM members") == database.count()


def membership(folder: Path, database: Database) -> Membership:
    """Everyone's person. Where the index does not hold that yet, it is what `update_people` would store."""
    stored = _stored(database)
    if (stored.people >= 0).all():
        return stored
    if _regrouping_is_due(database):
        return _regrouped(folder, database, stored)
    placed = _with_newcomers(folder, database)
    stored.people[-len(placed.people) :] = placed.people
    return stored


def update_people(folder: Path, database: Database, *, regroup: bool = False) -> None:
    """Gives every appearance a person. Call it under the write lock, outside a transaction."""
    with database.transaction(write=True):
        regroup = regroup or _regrouping_is_due(database)
        if not regroup and is_grouped(database):
            return
        if regroup:
            now = _regrouped(folder, database, _stored(database))
            database.run("DELETE FROM grouping")
            basis = _basis(database), len(now.people), int(now.appearances.max(initial=0))
            database.run("INSERT INTO grouping VALUES (?, ?, ?)", basis)
        else:
            now = _with_newcomers(folder, database)
        before = _stored(database, after=int(now.appearances[0]) - 1 if len(now.people) else 0)
        changed = before.people != now.people
        _put(database, now.appearances[changed], now.people[changed], pinned=False)
        record_merges(database, now.merged)


def pin(database: Database, appearances: np.ndarray, person: int) -> None:
    """These stay this person's through every later grouping."""
    _put(database, appearances, np.full(len(appearances), person), pinned=True)


def unused_person_id(database: Database) -> int:
    return (database.value("SELECT max(person) FROM last_person") or 0) + 1


def record_merges(database: Database, heirs: dict[int, int]) -> None:
    database.run_many("UPDATE merged_people SET heir = ?2 WHERE heir = ?1", heirs.items())
    database.run_many("INSERT INTO merged_people VALUES (?, ?)", heirs.items())


def in_view_together(database: Database, appearances: np.ndarray) -> tuple[int, int] | None:
    """Two of these ascending ids that share a frame, if there are any."""
    together = _together(
        database, appearances, "IN (SELECT value FROM json_each(?1))", json.dumps(appearances.tolist())
    )
    return next(((int(appearances[a]), int(appearances[b])) for a, b in zip(*together.nonzero(), strict=True)), None)


def _together(database: Database, ids: np.ndarray, test: str, value: int | str) -> "csr_array":
    """Who shares a frame among `ids`, which are those that pass an SQL `test`. A joined track counts in each leg."""
    from dldp_tf.site.people import sharing_a_frame

    query = f"""
        SELECT appearance, source, first_time, last_time FROM legs WHERE appearance {test} AND first_time NOTNULL
        UNION ALL
        SELECT appearances.id, source, ifnull(first_time, 0), ifnull(last_time, 0) FROM {JOINED}
        WHERE appearances.id {test} AND kind IN ('scene', 'video')
        AND NOT EXISTS (SELECT 1 FROM legs WHERE appearance = appearances.id AND legs.first_time NOTNULL)"""
    spans = np.fromiter(database.run(query, (value,)), np.dtype((float, 4)))
    spans[:, 0] = np.searchsorted(ids, spans[:, 0])
    return sharing_a_frame(spans, len(ids))


def _put(database: Database, appearances: np.ndarray, people: np.ndarray, *, pinned: bool) -> None:
    rows = zip(appearances.tolist(), people.tolist(), strict=True)
    database.run_many(f"INSERT OR REPLACE INTO members VALUES (?, ?, {int(pinned)})", rows)
    if (highest := int(people.max(initial=0))) >= unused_person_id(database):
        database.run("DELETE FROM last_person")
        database.run("INSERT INTO last_person VALUES (?)", (highest,))


def _stored(database: Database, after: int = 0) -> Membership:
    query = """
        SELECT id, ifnull(person, -1), ifnull(pinned, 0) FROM appearances LEFT JOIN members ON appearance = id
        WHERE id > ? ORDER BY id"""
    ids, people, pinned = np.fromiter(database.run(query, (after,)), np.dtype((np.int64, 3))).T.copy()
    return Membership(ids, people, pinned > 0)


def _basis(database: Database) -> str:
    """What a grouping rests on, apart from the appearances themselves."""
    return json.dumps([database.state().model_id, len(database.cameras())])


def _regrouping_is_due(database: Database) -> bool:
    basis, rows, last = database.run("SELECT * FROM grouping").fetchone() or ("", 0, 0)
    added = database.value("SELECT count(*) FROM appearances WHERE id > ?", (last,))
    return basis != _basis(database) or added > _REGROUP_GROWTH * rows


def _regrouped(folder: Path, database: Database, stored: Membership) -> Membership:
    from dldp_tf.site.people import group_people  # A search only reads the ids, and does not wait for SciPy.

    groups = group_people(_crowd(folder, database, 0), np.where(stored.pinned, stored.people, -1))
    return _named(groups, stored, unused_person_id(database))


def _with_newcomers(folder: Path, database: Database) -> Membership:
    """Of the latest appearances, which include all that have no person."""
    from dldp_tf.site.people import place_newcomers

    first = database.value("SELECT min(id) FROM appearances WHERE id NOT IN (SELECT appearance FROM members)")
    earlier = "SELECT id FROM appearances WHERE id < ? ORDER BY id DESC LIMIT 1 OFFSET ?"
    after = database.value(earlier, (first, _RECENT_ROWS)) or 0
    stored = _stored(database, after)
    return _named(place_newcomers(_crowd(folder, database, after), stored.people), stored, unused_person_id(database))


def _named(groups: np.ndarray, before: Membership, unused_id: int) -> Membership:
    """Each old id goes to the group with most of its appearances; other groups get new ids, oldest first."""
    known = before.people >= 0
    count = int(groups.max(initial=-1)) + 1
    pairs, owners = np.unique(before.people[known] * count + groups[known], return_inverse=True)
    claims = np.bincount(owners, 1 + len(groups) * before.pinned[known])
    ranked = [divmod(pair, count) for pair in pairs[np.argsort(-claims, kind="stable")].tolist()]
    ids, kept = np.zeros(count, np.int64), set()
    for person, group in ranked:
        if person not in kept and not ids[group]:
            ids[group] = person
            kept.add(person)
    unnamed = np.argsort(np.unique(groups, return_index=True)[1])
    unnamed = unnamed[ids[unnamed] == 0]
    ids[unnamed] = unused_id + np.arange(len(unnamed))
    merged = {person: int(ids[group]) for person, group in reversed(ranked) if person not in kept}
    return Membership(before.appearances, ids[groups], before.pinned, merged)


def _crowd(folder: Path, database: Database, after: int) -> "Crowd":
    from dldp_tf.site.people import Crowd

    columns = database.columns(after)
    parts = [
        common_vectors(SegmentFiles(folder / "segments").vectors(segment, ids)).astype(np.float16)
        for segment in database.segments()
        for ids in _in_runs(columns.id[(columns.id >= segment.first) & (columns.id <= segment.last)])
    ]
    vectors = np.concatenate(parts) if parts else np.empty((0, 0), np.float16)
    del parts
    return Crowd(vectors, columns.camera, _together(database, columns.id, "> ?1", after))


def _in_runs(ids: np.ndarray) -> list[np.ndarray]:
    return [ids[start : start + _READ_ROWS] for start in range(0, len(ids), _READ_ROWS)]
