"""What an index remembers of each --input: the flags that later files there inherit, and what it could not read."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from dldp_tf.index.database import Database, as_path, at_or_below
from dldp_tf.index.identity import is_in_place
from dldp_tf.ingest.records import Coverage, InputFile
from dldp_tf.ingest.tracklets import TABLE_EXTENSIONS

_LABELS_AND_KINDS = ("camera", "start", "scenes", "frames")
_PROBED_FILES = 32

Flags = dict[str, Any]


def remembered_flags(database: Database) -> dict[Path, Flags]:
    return {as_path(name): json.loads(flags) for name, flags in database.run("SELECT path, flags FROM inputs")}


def input_folders(database: Database) -> list[Path]:
    return [as_path(name) for (name,) in database.run("SELECT path FROM inputs WHERE folder")]


def begin_input(database: Database, place: Path, given: Mapping[str, Any], *, reset: bool = False) -> None:
    """Notes that adding has begun. The `given` flags now hold for all below; with `reset`, no other settings do."""
    if place.is_dir() and not database.value("SELECT 1 FROM inputs WHERE path = ?", (os.fsencode(place),)):
        _follow_move(database, place)
        values = os.fsencode(place), json.dumps(_agreed_flags(database, place))
        database.run("INSERT OR IGNORE INTO inputs VALUES (?, 1, ?, 0)", values)
    database.run("INSERT OR IGNORE INTO inputs VALUES (?, 0, '{}', 0)", (os.fsencode(place),))
    condition, names = at_or_below(place)
    for name, stored in database.run(f"SELECT path, flags FROM inputs WHERE {condition}", names).fetchall():
        flags = {flag: value for flag, value in json.loads(stored).items() if flag in _LABELS_AND_KINDS or not reset}
        flags |= given
        if "%" not in (flags.get("start") or ""):
            flags.pop("start", None)  # One moment says nothing of files that come later.
        if given.get("scenes") or given.get("frames"):
            flags |= {"scenes": bool(given.get("scenes")), "frames": bool(given.get("frames"))}
        database.run("UPDATE inputs SET flags = ?1 WHERE path = ?2 AND flags != ?1", (json.dumps(flags), name))


def mark_unfinished(database: Database, places: Iterable[Path]) -> None:
    database.run_many("UPDATE inputs SET unfinished = 1 WHERE path = ?", [(os.fsencode(place),) for place in places])


def end_input(database: Database, place: Path) -> None:
    condition, names = at_or_below(place)
    database.run(f"UPDATE inputs SET unfinished = 0 WHERE unfinished AND {condition}", names)
    database.run(f"DELETE FROM inputs WHERE NOT folder AND {condition}", names)


def note_unread(database: Database, covered: Sequence[Path], coverage: Coverage, sources: Iterable[InputFile]) -> None:
    """Replaces the list of unread files at or below the `covered` paths, and of those that a covered table lists."""
    causes: dict[Path, str | None] = {**dict.fromkeys(coverage.passed_over), **coverage.skipped}
    owners = {path: source for source in sources for path in (source.path, *source.pictures)} if causes else {}
    for place in covered:
        condition, names = at_or_below(place)
        # A folder says nothing of a file that a table misses there.
        query = f"SELECT path FROM unread WHERE {condition} AND (listed_in ISNULL OR path = ?1)"
        rows = database.run(query, names).fetchall()
        if place.suffix.lower() in TABLE_EXTENSIONS:
            rows += database.run("SELECT path FROM unread WHERE listed_in = ?", names[:1])
        database.run_many("DELETE FROM unread WHERE path = ?", [row for row in rows if as_path(row[0]) not in causes])
    rows = []
    for path, cause in causes.items():
        owner = next((owners[place] for place in (path, *path.parents) if place in owners), None)
        camera, table = (owner.camera, owner.table and os.fsencode(owner.table)) if owner else (None, None)
        rows.append((os.fsencode(path), camera, cause and ascii(cause), table))
    query = """
        INSERT INTO unread VALUES (?1, ?2, ?3, ?4)
        ON CONFLICT DO UPDATE SET camera = ?2, cause = ?3, listed_in = ifnull(?4, listed_in)
        WHERE camera IS NOT ?2 OR cause IS NOT ?3 OR listed_in IS NOT ifnull(?4, listed_in)"""
    database.run_many(query, rows)


def _follow_move(database: Database, place: Path) -> None:
    """An input that has gone, and whose files now lie here, was moved."""
    for old in input_folders(database):
        if old.exists() and any(old.iterdir()):
            continue
        condition, names = at_or_below(old)
        probes = [held.source for held in database.held(f"{condition} ORDER BY id DESC LIMIT {_PROBED_FILES}", names)]
        if any(is_in_place(_under(place, old, source)) for source in probes if source.kind != "tracklet"):
            for table in ("inputs", "unread"):
                for (name,) in database.run(f"SELECT path FROM {table} WHERE {condition}", names).fetchall():
                    moved = os.fsencode(place / as_path(name).relative_to(old))
                    database.run(f"UPDATE OR REPLACE {table} SET path = ? WHERE path = ?", (moved, name))
            return


def _under(new: Path, old: Path, source: InputFile) -> InputFile:
    return InputFile(new / source.path.relative_to(old), source.kind, stamp=source.stamp, digest=source.digest)


def _agreed_flags(database: Database, folder: Path) -> Flags:
    """What the files that an index of format 1 holds of a folder have in common."""
    condition, names = at_or_below(folder)

    def agreed(column: str, kinds: str) -> Any:
        query = f"SELECT DISTINCT {column} FROM sources WHERE {condition} AND settings ISNULL AND kind IN ({kinds})"
        values = database.run(f"{query} LIMIT 2", names).fetchall()
        return values[0][0] if len(values) == 1 else None

    if database.value(f"SELECT 1 FROM inputs WHERE {condition}", names):
        return {}  # The inputs within it have flags of their own.
    flags = {
        "scenes": agreed("kind", "'crop', 'scene'") == "scene",
        "frame_rate": agreed("frame_rate", "'video'"),
        "camera": agreed("camera", "'scene', 'video'"),
    }
    return {flag: value for flag, value in flags.items() if value}
