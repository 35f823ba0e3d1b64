"""The index's tables, as the numbered steps that lead to them. A new index takes every step; an old one, the rest.

A step only adds tables, columns and SQL indexes. So a reader, who may have no right to write, can see an old index in
the newest shape without changing it. A released step is never edited.
"""

import contextlib
import functools
import sqlite3

# Paths are blobs, because a file's name need not be valid text. Step N leads to format version N.
MIGRATIONS = [
    """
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
    """,
    """
    ALTER TABLE state ADD COLUMN changes INTEGER NOT NULL DEFAULT 0;

    ALTER TABLE sources ADD COLUMN settings TEXT;  -- JSON: how it was read
    ALTER TABLE sources ADD COLUMN added INTEGER;  -- seconds since 1970
    ALTER TABLE sources ADD COLUMN cut_short TEXT;
    ALTER TABLE sources ADD COLUMN tail BLOB;  -- tells a video that has grown from another under its name
    ALTER TABLE sources ADD COLUMN handover BLOB;  -- who was in view at its end, for the next segment
    ALTER TABLE sources ADD COLUMN listed_in BLOB;  -- the table that named it
    ALTER TABLE sources ADD COLUMN tracklet TEXT;  -- its `path` is then that table's, with camera and name below it
    ALTER TABLE sources ADD COLUMN picture BLOB;  -- a tracklet's best
    UPDATE sources SET added = strftime('%s');  -- the latest that it can have been
    CREATE INDEX sources_by_digest ON sources (digest);
    CREATE INDEX incomplete_sources ON sources (id) WHERE resume NOTNULL OR cut_short NOTNULL;
    CREATE INDEX sources_without_clock ON sources (camera) WHERE start ISNULL;
    CREATE INDEX handing_over ON sources (id) WHERE handover NOTNULL;

    -- Further names of a source's content.
    CREATE TABLE copies (
        path BLOB PRIMARY KEY, source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE, stamp TEXT NOT NULL);
    CREATE INDEX copies_by_source ON copies (source);
    -- The files that a tracklet is made of.
    CREATE TABLE pictures (
        source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE, path BLOB NOT NULL, digest BLOB NOT NULL);
    CREATE INDEX pictures_by_source ON pictures (source);
    CREATE INDEX pictures_by_digest ON pictures (digest);
    -- A track's way through one video. An appearance that was joined across segments has several.
    CREATE TABLE legs (
        appearance INTEGER NOT NULL REFERENCES appearances ON DELETE CASCADE,
        source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE, shift REAL NOT NULL, crops INTEGER NOT NULL,
        box TEXT, frame INTEGER, time REAL, first_time REAL, last_time REAL, track INTEGER, trail BLOB,
        former_id INTEGER);
    CREATE INDEX legs_by_former_id ON legs (former_id) WHERE former_id NOTNULL;
    CREATE INDEX legs_by_appearance ON legs (appearance);
    CREATE INDEX legs_by_source ON legs (source);

    -- What users named with --input, with the flags that later files there inherit.
    CREATE TABLE inputs (
        path BLOB PRIMARY KEY, folder INTEGER NOT NULL, flags TEXT NOT NULL, unfinished INTEGER NOT NULL);
    -- Files that were found but not read. Without a cause, they are neither pictures nor video.
    CREATE TABLE unread (path BLOB PRIMARY KEY, camera TEXT, cause TEXT, listed_in BLOB);

    -- What must not come back. `place` and `request` are hashes of paths, as a name can be personal too.
    CREATE TABLE erased_files (
        digest BLOB NOT NULL, place BLOB NOT NULL, tail BLOB, camera TEXT, start REAL, duration REAL,
        reach TEXT NOT NULL, request BLOB, reading TEXT);  -- JSON: its kind and settings, for when it is restored
    CREATE INDEX erased_files_by_digest ON erased_files (digest);
    CREATE INDEX erased_files_by_place ON erased_files (place) WHERE tail NOTNULL;
    CREATE TABLE forgotten (
        digest BLOB NOT NULL, place BLOB NOT NULL, tail BLOB, camera TEXT, start REAL, duration REAL,
        appearance INTEGER NOT NULL, settings TEXT, trail BLOB);
    CREATE INDEX forgotten_by_digest ON forgotten (digest);
    CREATE INDEX forgotten_by_place ON forgotten (place) WHERE tail NOTNULL;

    -- Appearances grouped into people.
    CREATE TABLE members (
        appearance INTEGER PRIMARY KEY REFERENCES appearances ON DELETE CASCADE, person INTEGER NOT NULL,
        pinned INTEGER NOT NULL);  -- by the user's merge or split
    CREATE INDEX members_by_person ON members (person);
    CREATE TABLE merged_people (person INTEGER PRIMARY KEY, heir INTEGER NOT NULL);
    CREATE INDEX merged_people_by_heir ON merged_people (heir);
    CREATE TABLE last_person (person INTEGER NOT NULL);  -- the highest id ever given
    CREATE TABLE grouping (basis TEXT NOT NULL, rows INTEGER NOT NULL, last INTEGER NOT NULL);  -- the last full one
    """,
]
FORMAT_VERSION = len(MIGRATIONS)


def version_of(connection: sqlite3.Connection) -> int:
    return connection.execute("PRAGMA user_version").fetchone()[0]


def migrate(connection: sqlite3.Connection) -> None:
    """Takes the missing steps, each in one transaction with its number, so that a kill leaves a whole version."""
    for done in range(version_of(connection), FORMAT_VERSION):
        with connection:
            connection.executescript(f"BEGIN IMMEDIATE; {MIGRATIONS[done]}; PRAGMA user_version = {done + 1};")


def view_as_newest(connection: sqlite3.Connection) -> None:
    """For this connection alone, adds what an old index lacks: empty tables, and columns at their defaults."""
    statements = ["PRAGMA temp_store = MEMORY"]
    for table, columns in _newest_tables().items():
        present = _columns(connection, table)
        if not present:
            statements.append(f"CREATE TEMP TABLE {table} ({', '.join(map(_quoted, columns))})")
        elif present.keys() != columns.keys():
            values = [_quoted(n) if n in present else f"{default} AS {_quoted(n)}" for n, default in columns.items()]
            statements.append(f"CREATE TEMP VIEW {table} AS SELECT {', '.join(values)} FROM main.{table}")
    connection.executescript(";".join(statements))


@functools.cache
def _newest_tables() -> dict[str, dict[str, str]]:
    with contextlib.closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
        migrate(connection)
        tables = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
        return {table: _columns(connection, table) for (table,) in tables.fetchall()}


def _columns(connection: sqlite3.Connection, table: str) -> dict[str, str]:
    """Each column's default, as SQL."""
    return dict(connection.execute("SELECT name, ifnull(dflt_value, 'NULL') FROM pragma_table_info(?)", (table,)))


def _quoted(name: str) -> str:
    return f'"{name}"'
