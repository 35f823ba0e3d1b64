"""Takes files out of an index: by name, by age, or because they have left the disk."""

import contextlib
import json
import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal

from dldp_tf.detection.loading import BUILT_IN
from dldp_tf.errors import InputError
from dldp_tf.index.database import Database, Held, as_path, at_or_below, name_of
from dldp_tf.index.folders import input_folders
from dldp_tf.index.identity import hashed, pass_to_copy, picture_digests, rows_about
from dldp_tf.index.writer import Writer
from dldp_tf.ingest import inputs
from dldp_tf.ingest.records import InputFile

# Which copies an erasure keeps out: all, those of its camera, or those of its camera and clock.
Reach = Literal["everywhere", "camera", "moment"]

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def age_in_seconds(age: str | timedelta) -> float:
    """
    >>> age_in_seconds("1.5h")
    5400.0
    """
    if isinstance(age, timedelta):
        seconds = age.total_seconds()
    else:
        found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", age.strip())
        seconds = float(found[1]) * _UNITS[found[2]] if found else 0
    if seconds <= 0:
        raise InputError(f'older_than is "{age}"; expected a number above 0 and s, m (minutes), h, d or w, as in 30d.')
    return seconds


def remove(writer: Writer, paths: Iterable[Path], camera: str | None = None) -> int:
    """Erases the files at or below each path, and their copies. Returns how many sources went."""
    with writer.changing() as database:
        going: dict[int, Held] = {}
        places: list[Path] = []
        for path in paths:
            # A link inside an added folder is stored under its own name, not its target's.
            spellings = {path.absolute(), inputs.real_path(path), path.resolve()}
            request = hashed(os.fsencode(inputs.real_path(path)))
            named = [held for name in spellings for held in _named_by(database, name)]
            digests = {held.source.digest for held in named}
            # What lies there now may be known to the index under other names, from before a move.
            digests.update(_digests_on_disk(path, {held.source.path for held in named}))
            found = {held.row: held for held in (*named, *_copies(database, named, digests))}
            found = {row: held for row, held in found.items() if camera in (None, held.source.camera)}
            listed = sum(_unlist(database, name, camera) for name in spellings)
            if not (found or listed or _was_erased(database, spellings, digests, camera)):
                whose = f'of camera "{camera}" ' if camera else ""
                raise InputError(f"{writer.folder} holds nothing {whose}from {path}; nothing was removed.")
            _remember(
                database, [found[row] for row in found.keys() - going], "camera" if camera else "everywhere", request
            )
            going |= found
            places += spellings
        writer.drop(going, scrub=True)
        for name in places:
            _drop_empty_inputs(database, name)
    return len(going)


def remove_older(writer: Writer, seconds: float, camera: str | None = None) -> int:
    """Erases the files that ended longer ago than this. One without a clock goes by when it was added."""
    with writer.changing() as database:
        condition = "ifnull(start + ifnull(duration, 0), added) < ?1 AND (?2 ISNULL OR camera = ?2)"
        old = [*database.held(condition, (time.time() - seconds, camera))]
        _remember(database, old, "moment")
        writer.drop([held.row for held in old], scrub=True)
    return len(old)


def prune(writer: Writer, camera: str | None = None) -> int:
    """Drops the files that are no longer on disk, with no note to keep them out. Returns their number."""
    with writer.changing() as database:
        chosen = database.held("?1 ISNULL OR camera = ?1", (camera,))
        missing = [held for held in chosen if _has_gone(database, held)]
        _refuse_absent_folders(database, [held for held in missing if not _is_double(database, held.source)])
        gone = [held.row for held in missing if not pass_to_copy(database, held)]
        writer.drop(gone, scrub=True)
        # A table that still lists a missing file still lacks it.
        for table, column in (("copies", "path"), ("unread", "ifnull(listed_in, path)")):
            rows = database.run(f"SELECT path, {column} FROM {table}")
            names = [(name,) for name, origin in rows if _is_missing(as_path(origin))]
            database.run_many(f"DELETE FROM {table} WHERE path = ?", names)
    return len(gone)


def require_camera(writer: Writer, camera: str | None) -> None:
    """A mistyped name must not read as "there was nothing to erase"."""
    query = "SELECT 1 FROM sources WHERE camera = ?1 UNION ALL SELECT 1 FROM erased_files WHERE camera = ?1"
    if camera is not None and not writer.database.value(query, (camera,)):
        cameras = ", ".join(writer.database.cameras()) or "not named"
        raise InputError(f'{writer.folder} has no camera "{camera}"; its cameras are {cameras}.')


def erasures_of(database: Database, source: InputFile, *, same_place: bool = False) -> list[int]:
    """The rows of `erased_files` that keep a source out; with `same_place`, only those made under its very name."""
    found = []
    for row in rows_about(database, "erased_files", source):
        query = "SELECT place, reach, camera, start FROM erased_files WHERE rowid = ?"
        place, reach, camera, start = database.run(query, (row,)).fetchone()
        alike = source.camera in (None, camera) and (reach == "camera" or source.start in (None, start))
        if place == hashed(name_of(source)) or (not same_place and (reach == "everywhere" or alike)):
            found.append(row)
    return found


def remember_too_old(database: Database, source: InputFile) -> None:
    """For a file that is past the age limit before it was ever read."""
    _remember(database, [Held(0, source, None)], "moment")


def reading_of(database: Database, erasure: int) -> tuple[str | None, float | None, Any, dict[str, Any]]:
    """The camera, clock, kind and settings of a row of `erased_files`. The detector is `concealed`."""
    query = "SELECT camera, start, reading FROM erased_files WHERE rowid = ?"
    camera, start, reading = database.run(query, (erasure,)).fetchone()
    kind, settings = json.loads(reading)
    return camera, start, kind, settings


def concealed(detector: str) -> str:
    """A file of boxes is often named after its video, and that name is being erased."""
    return detector if detector in BUILT_IN else hashed(os.fsencode(detector)).hex()


def _remember(database: Database, erased: Iterable[Held], reach: Reach, request: bytes | None = None) -> None:
    for row, source, _ in erased:
        settings = {name: value for name, value in source.settings.items() if name != "detector_digest"}
        if "detector" in settings:
            settings["detector"] = concealed(settings["detector"])
        facts = source.camera, source.start, source.duration, reach, request, json.dumps([source.kind, settings])
        rows = [(source.digest, hashed(name_of(source)), source.tail or None, *facts)]
        # Having no place, these keep the pictures out without being counted.
        rows += [(digest, b"", None, *facts) for digest in set(picture_digests(database, row))]
        database.run_many("INSERT INTO erased_files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)


def _named_by(database: Database, path: Path) -> Iterator[Held]:
    for column, rows in (
        ("path", "{}"),
        ("path", "id IN (SELECT source FROM copies WHERE {})"),
        ("path", "kind = 'tracklet' AND id IN (SELECT source FROM pictures WHERE {})"),
        ("listed_in", "{}"),
    ):
        condition, names = at_or_below(path, column)
        yield from database.held(rows.format(condition), names)
    yield from database.held("path = ?", (os.fsencode(path.name),))  # a track from Python, which is in no folder


def _digests_on_disk(path: Path, known: set[Path]) -> Iterator[bytes]:
    with contextlib.suppress(InputError, OSError):
        for source in inputs.list_sources([inputs.real_path(path)], inputs.InputSettings()):
            if source.path not in known:
                with contextlib.suppress(InputError, OSError):
                    yield inputs.digest(source)


def _copies(database: Database, named: Sequence[Held], digests: set[bytes]) -> Iterator[Held]:
    """Sources with this content, and tracklets that it is part of."""
    parts = {part for held in named if held.source.kind == "tracklet" for part in picture_digests(database, held.row)}
    for digest in (digests | parts) - {b""}:
        yield from database.held("digest = ?", (digest,))
        yield from database.held(
            "kind = 'tracklet' AND id IN (SELECT source FROM pictures WHERE digest = ?)", (digest,)
        )


def _was_erased(database: Database, spellings: set[Path], digests: set[bytes], camera: str | None) -> bool:
    """So that the command can be run again, as it must be after a kill."""
    query = "SELECT 1 FROM erased_files WHERE (?2 ISNULL OR camera = ?2) AND "
    names = [hashed(os.fsencode(name)) for name in spellings]
    by_name = (database.value(query + "?1 IN (place, request)", (name, camera)) for name in names)
    return any(by_name) or any(database.value(query + "digest = ?1", (digest, camera)) for digest in digests)


def _unlist(database: Database, path: Path, camera: str | None) -> int:
    """Files and inputs that were never read are no longer missed. Returns their number."""
    condition, names = at_or_below(path)
    count = 0
    for column in ("path", "listed_in"):
        query = f"DELETE FROM unread WHERE {at_or_below(path, column)[0]} AND (? ISNULL OR camera = ?4)"
        count += database.run(query, (*names, camera)).rowcount
    if camera is None:
        count += database.run(f"UPDATE inputs SET unfinished = 0 WHERE unfinished AND {condition}", names).rowcount
    return count


def _drop_empty_inputs(database: Database, path: Path) -> None:
    """Their names go with their files."""
    condition, names = at_or_below(path)
    for (name,) in database.run(f"SELECT path FROM inputs WHERE {condition}", names).fetchall():
        below, values = at_or_below(as_path(name))
        if not database.value(f"SELECT 1 FROM sources WHERE {below}", values):
            database.run("DELETE FROM inputs WHERE path = ?", (name,))


def _has_gone(database: Database, held: Held) -> bool:
    if not _is_missing(held.source.path):
        return False
    pictures = database.run("SELECT path FROM pictures WHERE source = ?", (held.row,)).fetchall()
    return all(_is_missing(as_path(name)) for (name,) in pictures)


def _is_double(database: Database, gone: InputFile) -> bool:
    """In format 1, a folder that was moved and added again was held twice."""
    twins = database.held("digest = ? AND camera IS ? AND start IS ?", (gone.digest, gone.camera, gone.start))
    return any(not _is_missing(twin.source.path) for twin in [*twins])


def _is_missing(path: Path) -> bool:
    """Only a plain answer counts: a disk that fails or refuses raises its error."""
    try:
        return path.is_absolute() and not path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return True


def _refuse_absent_folders(database: Database, missing: Sequence[Held]) -> None:
    known = set(input_folders(database))
    homes: set[Path] = set()
    for path in {held.source.path.parent for held in missing} | ({held.source.path for held in missing} & known):
        homes |= known.intersection([path, *path.parents]) or {path}
    for folder in sorted(homes):
        if not (
            folder.is_dir() and any(not file.name.startswith(".") and file.is_file() for file in folder.rglob("*"))
        ):
            raise InputError(
                f"{folder} is missing or empty, as a share is that is not mounted; nothing was pruned. "
                "If it has moved, add it from its new place. If it is gone for good, erase it with --remove."
            )
