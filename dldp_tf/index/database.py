"""An index's SQLite file: its sources, appearances and crops, and the list of the segments that count."""

import contextlib
import dataclasses
import json
import os
import re
import secrets
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dldp_tf.errors import InputError
from dldp_tf.index.filters import Filters
from dldp_tf.index.segments import Segment
from dldp_tf.ingest.records import KINDS, Appearance, InputFile

PLACE = "box, frame, time, first_time, last_time, track"  # of an appearance, and of each of its legs
JOINED = "appearances JOIN sources ON sources.id = source"
_SOURCE = (
    "path, kind, camera, start, stamp, digest, duration, "
    "frame_rate, settings, cut_short, tail, listed_in, tracklet, picture"
)
_BLOCK_ROWS = 100_000


class State(NamedTuple):
    uid: str  # tells this index from another that later takes its place
    revision: str  # new with every write
    model_id: str
    staged_model_id: str | None  # of a rebuild under way
    stale_vectors: bool  # segments still hold rows that were deleted here
    stale_pages: bool  # the folder may still hold bytes of what was erased
    changes: int  # rises when rows are deleted, relabelled or embedded again, but not when they are added


class Held(NamedTuple):
    """A source in the index."""

    row: int
    source: InputFile
    resume: bytes | None  # where to go on, if it is half read; empty to start over


class Columns(NamedTuple):
    """The facts of N appearances, in order of their ids."""

    id: np.ndarray
    source: np.ndarray  # the row of its file
    camera: np.ndarray  # a position in `cameras`, or -1
    kind: np.ndarray  # a position in `KINDS`
    frame: np.ndarray  # 0 outside video
    first_time: np.ndarray  # this and the next: seconds into the video, or NaN
    last_time: np.ndarray
    start: np.ndarray  # its file's clock, or NaN
    cameras: list[str]


class Database:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.run = connection.execute
        self.run_many = connection.executemany

    @contextlib.contextmanager
    def transaction(self, *, write: bool) -> Iterator[None]:
        """Reads see one moment; writes happen together or not at all."""
        with self._connection:
            self.run("BEGIN IMMEDIATE" if write else "BEGIN")
            before = self._connection.total_changes
            yield
            if write and self._connection.total_changes > before:
                self.set_state(revision=secrets.token_hex(16))

    def value(self, query: str, values: Sequence[Any] = ()) -> Any:
        """The first column of the first row, or None."""
        return next(iter(self.run(query, values).fetchone() or ()), None)

    def state(self) -> State:
        return State(*self.run(f"SELECT {', '.join(State._fields)} FROM state").fetchone())

    def set_state(self, **values: Any) -> None:
        self.run(f"UPDATE state SET {', '.join(f'{name} = :{name}' for name in values)}", values)

    def count_change(self) -> None:
        self.run("UPDATE state SET changes = changes + 1")

    def segments(self, *, staged: bool = False) -> list[Segment]:
        query = "SELECT name, first, last, rows, experts, exact FROM segments WHERE staged = ? ORDER BY first"
        return [Segment(*row) for row in self.run(query, (staged,))]

    def swap_segments(self, old: Iterable[Segment], new: Iterable[Segment], *, staged: bool = False) -> None:
        self.run_many("DELETE FROM segments WHERE name = ?", [(segment.name,) for segment in old])
        rows = [(*dataclasses.astuple(segment), staged) for segment in new]
        self.run_many("INSERT INTO segments VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def count(self) -> int:
        return self.value("SELECT count(*) FROM appearances")

    def cameras(self) -> list[str]:
        return [row[0] for row in self.run("SELECT DISTINCT camera FROM sources WHERE camera NOTNULL ORDER BY 1")]

    def has_clocks(self) -> bool:
        return bool(self.value("SELECT 1 FROM sources WHERE start NOTNULL LIMIT 1"))

    def ids_between(self, first: int, last: int) -> np.ndarray:
        return self._ids("appearances WHERE id BETWEEN ? AND ?", (first, last))

    def ids_after(self, last: int, count: int) -> np.ndarray:
        return self._ids("(SELECT id FROM appearances WHERE id > ? ORDER BY id LIMIT ?) appearances", (last, count))

    def ids_within(self, filters: Filters) -> np.ndarray:
        """The appearances on these cameras whose time span touches the period."""
        since, until = filters.period()
        conditions = {
            "camera IN (SELECT value FROM json_each(?))": json.dumps(filters.camera) if filters.camera else None,
            "start + ifnull(last_time, 0) >= ?": since,
            "start + ifnull(first_time, 0) <= ?": until,
        }
        used = {condition: value for condition, value in conditions.items() if value is not None}
        return self._ids(f"{JOINED} WHERE {' AND '.join(used)}" if used else "appearances", tuple(used.values()))

    def columns(self, after: int = 0) -> Columns:
        """Of the appearances with an id above `after`."""
        cameras = self.cameras()
        numbers: dict[str | None, int] = {None: -1} | {name: number for number, name in enumerate(cameras)}
        kind = "".join(f" WHEN '{name}' THEN {number}" for number, name in enumerate(KINDS))
        rows = self.run(
            f"SELECT camera, appearances.id, source, CASE kind{kind} END, ifnull(frame, 0), first_time, last_time, "
            f"start FROM {JOINED} WHERE appearances.id > ? ORDER BY appearances.id",
            (after,),
        )
        blocks = [np.empty((8, 0))]
        while some := rows.fetchmany(_BLOCK_ROWS):
            names, *others = zip(*some, strict=True)
            blocks.append(np.array([[numbers[name] for name in names], *others], float))
        table = np.hstack(blocks)
        camera, id, source, kinds, frame = table[:5].astype(np.int64)
        first_time, last_time, start = table[5:].copy()
        return Columns(id, source, camera, kinds, frame, first_time, last_time, start, cameras)

    def appearances(self, ids: Iterable[int], *, crops: bool = True) -> list[Appearance]:
        """In the order asked for. Unknown ids are left out. Without `crops`, trails are left out too."""
        query = f"SELECT source, {_SOURCE}, {PLACE} FROM {JOINED} WHERE appearances.id = ?"
        found, uid = [], self.state().uid
        sources: dict[int, InputFile] = {}
        for id in map(int, ids):
            for row, *source, box, frame, moment, first, last, track in self.run(query, (id,)).fetchall():
                if row not in sources:
                    sources[row] = _source(*source)
                place = box and tuple(json.loads(box)), frame, moment, first, last, track
                pictures, trail = (self.crops(id), self._trail(id, row)) if crops else ((), None)
                found.append(Appearance(sources[row], *place, pictures, f"{uid}-{id}", trail))
        return found

    def appearance_id(self, key: str) -> int | None:
        """None if the key is not of this index. A track's key still holds after a join across segments."""
        named = re.fullmatch(rf"{self.state().uid}-([0-9]{{1,18}})", key)
        query = "SELECT id FROM appearances WHERE id = ?1 UNION ALL SELECT appearance FROM legs WHERE former_id = ?1"
        return self.value(query, (int(named[1]),)) if named else None

    def appearance_by_key(self, key: str) -> Appearance | None:
        id = self.appearance_id(key)
        return None if id is None else self.appearances([id])[0]

    def legs(self, seen: Appearance) -> list[Appearance]:
        """A track's part in each segment that it crosses, in order and in that segment's own times."""
        query = f"SELECT {_SOURCE}, {PLACE}, trail FROM legs JOIN sources ON id = source WHERE appearance = ?"
        rows = self.run(f"{query} ORDER BY shift", (self.appearance_id(seen.key or ""),)).fetchall()
        found = []
        for *source, box, frame, moment, first, last, track, trail in rows:
            place = tuple(json.loads(box)), frame, moment, first, last, track
            found.append(Appearance(_source(*source), *place, seen.crops, seen.key, as_trail(trail)))
        return found if len(found) > 1 else [seen]

    def crops(self, id: int) -> tuple[bytes, ...]:
        rows = self.run("SELECT picture FROM crops WHERE appearance = ? ORDER BY rowid", (int(id),))
        return tuple(row[0] for row in rows)

    def held(self, condition: str = "1", values: Sequence[Any] = ()) -> Iterator[Held]:
        """The sources that meet an SQL condition."""
        rows = self.run(f"SELECT id, resume, {_SOURCE} FROM sources WHERE {condition}", values)
        return (Held(row, _source(*source), resume) for row, resume, *source in rows)

    def held_as(self, name: bytes) -> Held | None:
        return next(iter([*self.held("path = ?", (name,))]), None)

    def row_of(self, source: InputFile) -> int:
        """0 if the index holds nothing under its name."""
        return self.value("SELECT id FROM sources WHERE path = ?", (name_of(source),)) or 0

    def sources(self) -> list[InputFile]:
        return [held.source for held in self.held("1 ORDER BY id")]

    def put_source(self, source: InputFile, resume: bytes | None, *, row: int | None = None) -> int:
        """Adds a source, or updates the one of its name or in `row`. Returns its row."""
        table, tracklet = source.table and os.fsencode(source.table), source.tracklet
        values = (
            *(name_of(source), source.kind, source.camera, source.start, source.stamp, source.digest, source.duration),
            *(
                None,
                json.dumps(dict(source.settings)) if source.settings else None,
                source.cut_short,
                source.tail or None,
            ),
            *(table, tracklet, os.fsencode(source.path) if tracklet else None, resume),
        )
        marks = ", ".join(f"?{number}" for number in range(1, len(values) + 1))
        update = f"SET ({_SOURCE}, resume) = ({marks})"
        if row is not None:
            self.run(f"UPDATE sources {update} WHERE id = ?", (*values, row))
            return row
        insert = f"INSERT INTO sources ({_SOURCE}, resume, added) VALUES ({marks}, ?)"
        query = f"{insert} ON CONFLICT (path) DO UPDATE {update} RETURNING id"
        return self.run(query, (*values, int(time.time()))).fetchall()[0][0]

    def put_appearance(self, source_row: int, seen: Appearance) -> int:
        query = f"INSERT INTO appearances (source, {PLACE}) VALUES (?, ?, ?, ?, ?, ?, ?)"
        id = self.run(query, (source_row, *place_of(seen))).lastrowid or 0
        if seen.crops:
            self.run_many("INSERT INTO crops VALUES (?, ?)", [(id, crop) for crop in seen.crops])
        return id

    def delete(self, table: str, ids: Iterable[int]) -> None:
        """Sources or appearances, with all that hangs on them. Their vectors go at the next purge."""
        if self.run_many(f"DELETE FROM {table} WHERE id = ?", ((int(id),) for id in ids)).rowcount > 0:
            self.set_state(stale_vectors=True)
            self.count_change()

    def scrub(self) -> None:
        """Rewrites the file. SQLite zeroes a deleted row, but not the copies left when it once moved that row."""
        self.run("VACUUM")
        if self.value("PRAGMA wal_checkpoint(TRUNCATE)"):
            raise InputError("another program keeps the index busy")

    def _trail(self, id: int, source_row: int) -> np.ndarray | None:
        return as_trail(self.value("SELECT trail FROM legs WHERE appearance = ? AND source = ?", (id, source_row)))

    def _ids(self, clause: str, values: Sequence[Any]) -> np.ndarray:
        # One string crosses into Python ten times as fast as a million rows do.
        text = self.value(f"SELECT group_concat(appearances.id) FROM {clause}", values)
        return np.sort(np.fromstring(text or "", np.int64, sep=","))


def name_of(source: InputFile) -> bytes:
    """What a source is stored under: its path or, for a table's tracklet, a name below the table's."""
    if source.tracklet:
        return os.fsencode(f"{source.table}{os.sep}{json.dumps([source.camera, source.tracklet])}")
    return os.fsencode(source.path)


def as_path(name: bytes) -> Path:
    return Path(os.fsdecode(name))


def at_or_below(path: Path, column: str = "path") -> tuple[str, tuple[bytes, ...]]:
    """An SQL condition, with its values."""
    name = os.fsencode(path)
    prefix = name.rstrip(os.sep.encode()) + os.sep.encode()
    beyond = prefix[:-1] + bytes([prefix[-1] + 1])
    return f"({column} = ? OR {column} >= ? AND {column} < ?)", (name, prefix, beyond)


def place_of(seen: Appearance) -> tuple[Any, ...]:
    """The values of the columns in `PLACE`."""
    return seen.box and json.dumps(seen.box), seen.frame, seen.time, seen.first_time, seen.last_time, seen.track


def as_trail(stored: bytes | None) -> np.ndarray | None:
    return None if stored is None else np.frombuffer(stored, "<f4").reshape(-1, 5)


def trail_bytes(trail: np.ndarray | None) -> bytes | None:
    return None if trail is None else trail.astype("<f4").tobytes()


def _source(name: bytes, kind: Any, camera: str, start: float, stamp: str, digest: bytes, *rest: Any) -> InputFile:
    duration, frame_rate, settings, cut_short, tail, table, tracklet, picture = rest
    # Of how a file was read, format 1 kept only a video's frame rate.
    known = json.loads(settings) if settings else {"frame_rate": frame_rate} if kind == "video" else {}
    return InputFile(
        *(as_path(picture or name), kind, camera, start, stamp, digest, duration),
        settings=known,
        cut_short=cut_short,
        tail=tail or b"",
        table=table and as_path(table),
        tracklet=tracklet,
    )
