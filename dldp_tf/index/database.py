"""An index's SQLite file: its sources, appearances and crops, and the list of the segments that count."""

import contextlib
import dataclasses
import json
import os
import re
import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dldp_tf.errors import InputError
from dldp_tf.index.filters import Filters
from dldp_tf.index.segments import Segment, UnreadableIndexError
from dldp_tf.ingest.records import DATABASE_FILE, Appearance, Source
from dldp_tf.storage import atomic, check_version

FORMAT_VERSION = 1

# Paths are blobs, because a file's name need not be valid text.
_SCHEMA = f"""
PRAGMA user_version = {FORMAT_VERSION};
PRAGMA journal_mode = WAL;
CREATE TABLE state (
    uid TEXT NOT NULL, revision TEXT NOT NULL, model_id TEXT NOT NULL, staged_model_id TEXT,
    stale_vectors INTEGER NOT NULL DEFAULT 0, stale_pages INTEGER NOT NULL DEFAULT 0);
CREATE TABLE sources (
    id INTEGER PRIMARY KEY, path BLOB NOT NULL UNIQUE, kind TEXT NOT NULL, camera TEXT, start REAL,
    stamp TEXT NOT NULL, digest BLOB NOT NULL, duration REAL, frame_rate REAL, resume BLOB);
CREATE INDEX sources_by_camera ON sources (camera, start);
CREATE TABLE appearances (
    id INTEGER PRIMARY KEY AUTOINCREMENT, source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    box TEXT, frame INTEGER, time REAL, first_time REAL, last_time REAL, track INTEGER);
CREATE INDEX appearances_by_source ON appearances (source);
CREATE TABLE crops (appearance INTEGER NOT NULL REFERENCES appearances ON DELETE CASCADE, picture BLOB NOT NULL);
CREATE INDEX crops_by_appearance ON crops (appearance);
CREATE TABLE segments (
    name TEXT PRIMARY KEY, first INTEGER NOT NULL, last INTEGER NOT NULL, rows INTEGER NOT NULL,
    experts INTEGER NOT NULL, exact INTEGER NOT NULL, staged INTEGER NOT NULL);
"""
_SOURCE = "path, kind, camera, start, stamp, digest, duration, frame_rate"
_APPEARANCE = "box, frame, time, first_time, last_time, track"
_JOINED = "appearances JOIN sources ON sources.id = source"


class State(NamedTuple):
    uid: str  # tells this index from another that later takes its place
    revision: str  # new with every write
    model_id: str
    staged_model_id: str | None  # of a rebuild under way
    stale_vectors: bool  # segments still hold rows that were deleted here
    stale_pages: bool  # free space in this file may still hold bytes of removed sources


def create(folder: Path, model_id: str) -> None:
    with atomic(folder / DATABASE_FILE) as draft, contextlib.closing(sqlite3.connect(draft)) as connection:
        connection.executescript(_SCHEMA)
        connection.execute(
            "INSERT INTO state (uid, revision, model_id) VALUES (?, '', ?)", (secrets.token_hex(4), model_id)
        )
        connection.commit()


@contextlib.contextmanager
def connect(folder: Path) -> Iterator["Database"]:
    path = folder.absolute() / DATABASE_FILE
    if not path.is_file():
        raise UnreadableIndexError(f"{folder} is not an index: it has no {DATABASE_FILE}. Make one with dldp index.")
    # SQLite would try to start a log beside the file, which a read-only folder does not allow.
    frozen = not os.access(folder, os.W_OK) and not Path(f"{path}-wal").exists()
    address = f"{path.as_uri()}?{'immutable=1' if frozen else 'mode=rw'}"
    try:
        with contextlib.closing(sqlite3.connect(address, uri=True, timeout=60, isolation_level=None)) as connection:
            check_version(path, connection.execute("PRAGMA user_version").fetchone()[0], FORMAT_VERSION)
            connection.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; PRAGMA synchronous = FULL")
            yield Database(connection)
    except sqlite3.DatabaseError as error:
        raise UnreadableIndexError(f"{path}: {error}.") from error


class Database:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._run = connection.execute

    @contextlib.contextmanager
    def transaction(self, *, write: bool) -> Iterator[None]:
        """Reads see one moment; writes happen together or not at all."""
        with self._connection:
            self._run("BEGIN IMMEDIATE" if write else "BEGIN")
            yield
            if write:
                self.set_state(revision=secrets.token_hex(16))

    def state(self) -> State:
        return State(*self._run(f"SELECT {', '.join(State._fields)} FROM state").fetchone())

    def set_state(self, **values: Any) -> None:
        self._run(f"UPDATE state SET {', '.join(f'{name} = :{name}' for name in values)}", values)

    def segments(self, *, staged: bool = False) -> list[Segment]:
        query = "SELECT name, first, last, rows, experts, exact FROM segments WHERE staged = ? ORDER BY first"
        return [Segment(*row) for row in self._run(query, (staged,))]

    def swap_segments(self, old: Iterable[Segment], new: Iterable[Segment], *, staged: bool = False) -> None:
        self._connection.executemany("DELETE FROM segments WHERE name = ?", [(segment.name,) for segment in old])
        rows = [(*dataclasses.astuple(segment), staged) for segment in new]
        self._connection.executemany("INSERT INTO segments VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def count(self) -> int:
        return self._run("SELECT count(*) FROM appearances").fetchone()[0]

    def count_sources(self) -> tuple[int, int]:
        """All of them, and the unfinished ones."""
        return self._run("SELECT count(*), count(resume) FROM sources").fetchone()

    def cameras(self) -> list[str]:
        return [row[0] for row in self._run("SELECT DISTINCT camera FROM sources WHERE camera NOTNULL ORDER BY 1")]

    def has_clocks(self) -> bool:
        return self._run("SELECT 1 FROM sources WHERE start NOTNULL LIMIT 1").fetchone() is not None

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
        return self._ids(f"{_JOINED} WHERE {' AND '.join(used)}" if used else "appearances", tuple(used.values()))

    def appearances(self, ids: Iterable[int]) -> list[Appearance]:
        """With their crops, in the order asked for. Unknown ids are left out."""
        query = f"SELECT {_SOURCE}, {_APPEARANCE} FROM {_JOINED} WHERE appearances.id = ?"
        found, uid = [], self.state().uid
        for id in map(int, ids):
            for *source, box, frame, time, first, last, track in self._run(query, (id,)).fetchall():
                box = box and tuple(json.loads(box))
                crops, key = self.crops(id), f"{uid}-{id}"
                found.append(Appearance(_source(*source), box, frame, time, first, last, track, crops, key))
        return found

    def appearance_by_key(self, key: str) -> Appearance | None:
        named = re.fullmatch(rf"{self.state().uid}-([0-9]{{1,18}})", key)
        return next(iter(self.appearances([int(named[1])])), None) if named else None

    def crops(self, id: int) -> tuple[bytes, ...]:
        rows = self._run("SELECT picture FROM crops WHERE appearance = ? ORDER BY rowid", (int(id),))
        return tuple(row[0] for row in rows)

    def source(self, path: Path) -> tuple[Source, bytes | None] | None:
        """A source and, if it is unfinished, where to go on."""
        row = self._run(f"SELECT {_SOURCE}, resume FROM sources WHERE path = ?", (os.fsencode(path),)).fetchone()
        return row and (_source(*row[:-1]), row[-1])

    def sources(self) -> list[Source]:
        return [_source(*row) for row in self._run(f"SELECT {_SOURCE} FROM sources ORDER BY id")]

    def put_source(self, source: Source, resume: bytes | None) -> int:
        """Adds a source, or updates what can change while its content does not, and returns its row."""
        values = os.fsencode(source.path), *(getattr(source, name) for name in _SOURCE.split(", ")[1:]), resume
        query = f"""
            INSERT INTO sources ({_SOURCE}, resume) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)
            ON CONFLICT (path) DO UPDATE SET camera = ?3, start = ?4, stamp = ?5, resume = ?9 RETURNING id"""
        return self._run(query, values).fetchall()[0][0]

    def put_appearance(self, source_row: int, seen: Appearance) -> int:
        box = seen.box and json.dumps(seen.box)
        values = source_row, box, seen.frame, seen.time, seen.first_time, seen.last_time, seen.track
        id = self._run(
            f"INSERT INTO appearances (source, {_APPEARANCE}) VALUES (?, ?, ?, ?, ?, ?, ?)", values
        ).lastrowid
        self._connection.executemany("INSERT INTO crops VALUES (?, ?)", [(id, crop) for crop in seen.crops])
        return id or 0

    def delete_source(self, path: Path, *, and_below: bool = False) -> int:
        """Returns how many sources went."""
        name = os.fsencode(path)
        deleted = self._run("DELETE FROM sources WHERE path = ?", (name,)).rowcount
        if and_below:
            prefix = name.rstrip(os.sep.encode()) + os.sep.encode()
            beyond = prefix[:-1] + bytes([prefix[-1] + 1])
            deleted += self._run("DELETE FROM sources WHERE path >= ? AND path < ?", (prefix, beyond)).rowcount
        if deleted:
            self.set_state(stale_vectors=True)
        return deleted

    def scrub(self) -> None:
        """Rewrites the file. SQLite zeroes a deleted row, but not the copies left when it once moved that row."""
        self._run("VACUUM")
        self.empty_log()

    def empty_log(self) -> None:
        if self._run("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            raise InputError("another program keeps the index busy, so erasing is unfinished; run the command again.")

    def _ids(self, clause: str, values: Sequence[Any]) -> np.ndarray:
        # One string crosses into Python ten times as fast as a million rows do.
        (text,) = self._run(f"SELECT group_concat(appearances.id) FROM {clause}", values).fetchone()
        return np.sort(np.fromstring(text or "", np.int64, sep=","))


def _source(path: bytes, *fields: Any) -> Source:
    return Source(Path(os.fsdecode(path)), *fields)
