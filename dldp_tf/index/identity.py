"""Recognises footage again: under another name, or after a recorder has added to it."""

import dataclasses
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from dldp_tf.errors import InputError
from dldp_tf.index.database import Database, Held, as_path, name_of
from dldp_tf.ingest import inputs
from dldp_tf.ingest.reading import open_source
from dldp_tf.ingest.records import InputFile

_TAIL_BYTES = 2**16


def hashed(name: bytes) -> bytes:
    return hashlib.sha256(name).digest()[:16]


def fingerprinted(database: Database, source: InputFile) -> tuple[InputFile, Held | None]:
    """With its digest, and what the index holds under its name. A file is hashed only if its stamp is new.

    Call it before the content is read, so that a file that changes meanwhile is read again next time.
    """
    held = database.held_as(name_of(source))
    if source.digest:
        return source, held
    stamp = inputs.stamp(source)
    if held and held.source.stamp == stamp:
        digest = held.source.digest
    else:
        query = "SELECT digest FROM copies JOIN sources ON id = source WHERE copies.path = ? AND copies.stamp = ?"
        digest = database.value(query, (name_of(source), stamp)) or inputs.digest(source)
    tail = b""
    if source.kind == "video":
        tail = (held.source.tail if held and held.source.digest == digest else b"") or tail_of(source.path)
    return dataclasses.replace(source, stamp=stamp, digest=digest, tail=tail), held


def frames_in(folder: Path) -> Sequence[Path]:
    """In the order in which they play."""
    return open_source(InputFile(folder, "video", settings={"frame_rate": 1})).files


def tail_of(video: Path, length: int | None = None) -> bytes:
    """A video's length, and a hash of what lies just before it. Recorders rewrite a header, but never that."""
    if video.is_dir():
        frames = frames_in(video)
        length = len(frames) if length is None else length
        return length.to_bytes(8) + inputs.digest_files(frames[length - 1 : length])
    length = video.stat().st_size if length is None else length
    with video.open("rb") as file:
        file.seek(max(length - _TAIL_BYTES, 0))
        return length.to_bytes(8) + hashed(file.read(min(length, _TAIL_BYTES)))


def has_grown_from(source: InputFile, tail: bytes | None) -> bool:
    if not (tail and source.kind == "video" and source.path.exists()):
        return False
    return tail_of(source.path, int.from_bytes(tail[:8])) == tail


def rows_about(database: Database, table: str, source: InputFile) -> list[int]:
    """In a table of what was erased, the rows of this content, or of what this file was before it grew."""
    same = database.run(f"SELECT rowid FROM {table} WHERE digest = ?", (source.digest,)).fetchall()
    if source.kind == "video":
        query = f"SELECT rowid, tail FROM {table} WHERE place = ? AND tail NOTNULL AND digest != ?"
        earlier = database.run(query, (hashed(name_of(source)), source.digest)).fetchall()
        same += [row for row in earlier if has_grown_from(source, row[1])]
    return [row[0] for row in same]


def picture_digests(database: Database, source_row: int) -> list[bytes]:
    """Of the files that a tracklet or a folder of frames is made of."""
    return [
        row[0] for row in database.run("SELECT digest FROM pictures WHERE source = ? ORDER BY rowid", (source_row,))
    ]


def is_in_place(source: InputFile) -> bool:
    """Whether a stored source's path still holds its content."""
    if source.kind == "tracklet":
        return source.path.exists()
    try:
        return inputs.is_unchanged(source)
    except (InputError, OSError):
        return False


def pass_to_copy(database: Database, held: Held) -> bool:
    """Gives the rows of a file that has gone to a copy of it, if one is left."""
    for name, stamp in database.run("SELECT path, stamp FROM copies WHERE source = ?", (held.row,)).fetchall():
        heir = dataclasses.replace(held.source, path=as_path(name), stamp=stamp)
        if heir.kind != "tracklet" and is_in_place(heir) and not database.held_as(name):
            database.run("DELETE FROM copies WHERE path = ?", (os.fsencode(heir.path),))
            database.put_source(heir, held.resume, row=held.row)
            return True
    return False
