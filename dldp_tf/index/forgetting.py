"""Erases single appearances, and keeps them out when their footage is read again.

What is remembered is where and when they were in that content, never what they looked like.
"""

import contextlib
import dataclasses
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from dldp_tf.errors import InputError
from dldp_tf.index.database import Database, Held, as_trail, name_of, trail_bytes
from dldp_tf.index.identity import frames_in, hashed, picture_digests, rows_about
from dldp_tf.ingest import inputs
from dldp_tf.ingest.reading import open_source
from dldp_tf.ingest.records import Appearance, Findings, InputFile

_SAME_BOX = 0.5  # intersection over union
_SAME_SHARE = 0.3  # of the shorter track; people who only cross overlap for less
_STEP_SECONDS = 0.1
_SLACK_SECONDS = 0.25  # other settings look at other frames


def forget(database: Database, ids: Iterable[int]) -> int:
    """Also erases the same sightings in copies of the footage. Returns how many appearances went."""
    erased, contents, pictures = set(), set(), set()
    for id in set(map(int, ids)):
        if not (seen := next(iter(database.appearances([id], crops=False)), None)):
            continue
        erased.add(id)
        legs = database.run("SELECT source, trail FROM legs WHERE appearance = ?", (id,)).fetchall()
        own = database.value("SELECT source FROM appearances WHERE id = ?", (id,))
        for row, trail in legs or [(own, None)]:
            (held,) = database.held("id = ?", (row,))
            if seen.box is None:
                digests = {held.source.digest, *picture_digests(database, row)}
                pictures |= digests
                for digest in digests:
                    _remember(database, id, dataclasses.replace(held.source, digest=digest), None)
            else:
                way = _trail(dataclasses.replace(seen, trail=as_trail(trail)))
                _remember(database, id, held.source, way)
                _remember_in_frames(database, id, held, way)
                contents.add((held.source.digest, row))
    for digest, row in contents:
        for copy in [*database.held("digest = ? AND id != ?", (digest, row))]:
            erased.update(_forgotten_in(database, copy))
    # A crop or a tracklet is nothing but the person, so its name goes too.
    query = """
        SELECT id FROM sources WHERE digest = ?1 UNION
        SELECT source FROM pictures JOIN sources ON id = source WHERE pictures.digest = ?1 AND kind = 'tracklet'"""
    whole = {row for digest in pictures - {b""} for (row,) in database.run(query, (digest,))}
    erased.update(id for row in whole for (id,) in database.run("SELECT id FROM appearances WHERE source = ?", (row,)))
    database.delete("appearances", erased)
    database.delete("sources", whole)
    if erased:
        # The tracker's state holds crops and features of whoever was in view, in any video.
        database.run("UPDATE sources SET resume = x'' WHERE resume NOTNULL")
        database.run("UPDATE sources SET handover = NULL WHERE handover NOTNULL")
    return len(erased)


def is_forgotten_whole(database: Database, source: InputFile) -> bool:
    """A picture that showed just that person, or that shows them and is now to be taken as one crop."""
    query = "SELECT 1 FROM forgotten WHERE digest = ? AND (trail ISNULL OR ?)"
    return bool(database.value(query, (source.digest, source.kind in ("crop", "tracklet"))))


def without_forgotten(database: Database, batch: Findings) -> Findings:
    if not database.value("SELECT 1 FROM forgotten LIMIT 1"):
        return batch
    trails = {name_of(source): list(_trails_in(database, source)) for source in batch.sources}
    kept = [n for n, seen in enumerate(batch.appearances) if not _is_on_any(seen, trails[name_of(seen.source)])]
    found = [batch.appearances[n] for n in kept]
    batch = dataclasses.replace(batch, appearances=found, embeddings=batch.embeddings[kept], tracks=())
    if any(trails.values()):
        # The tracker's state may hold them, so such a video starts over after a kill.
        batch = dataclasses.replace(batch, resume=None if batch.resume is None else b"", handover=None)
    return batch


def follow_growth(database: Database, source: InputFile) -> None:
    """A recording that has grown has a new digest, by which its copies must be known too."""
    query = """
        INSERT INTO forgotten SELECT ?, place, NULL, camera, start, duration, appearance, settings, trail
        FROM forgotten old WHERE rowid = ? AND NOT EXISTS (
            SELECT 1 FROM forgotten WHERE digest = ?1 AND appearance = old.appearance)"""
    database.run_many(query, [(source.digest, row) for row in rows_about(database, "forgotten", source)])


def allow_back(database: Database, source: InputFile) -> bool:
    """Whether anyone had been forgotten in this content. Each file that holds it now counts as half read."""
    rows = rows_about(database, "forgotten", source)
    if source.kind == "video" and source.path.is_dir():
        frames = (InputFile(frame, "scene", digest=inputs.digest(frame)) for frame in frames_in(source.path))
        rows += [row for frame in frames for row in rows_about(database, "forgotten", frame)]
    digests = {database.value("SELECT digest FROM forgotten WHERE rowid = ?", (row,)) for row in rows}
    query = """
        UPDATE sources SET resume = x'' WHERE kind IN ('scene', 'video')
        AND (digest = ?1 OR id IN (SELECT source FROM pictures WHERE digest = ?1))"""
    database.run_many(query, [(digest,) for digest in digests])
    database.run_many("DELETE FROM forgotten WHERE rowid = ?", [(row,) for row in rows])
    return bool(rows)


def _remember(database: Database, id: int, source: InputFile, trail: np.ndarray | None) -> None:
    view = json.dumps(_view(source.settings))
    place = hashed(name_of(source)), source.tail or None, source.camera, source.start, source.duration
    values = source.digest, *place, id, view, trail_bytes(trail)
    database.run("INSERT INTO forgotten VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", values)


def _remember_in_frames(database: Database, id: int, held: Held, trail: np.ndarray) -> None:
    """A folder of frames can also be read as separate pictures."""
    frames = picture_digests(database, held.row)
    for number, digest in enumerate(frames):
        time = number * (held.source.duration or 0) / len(frames)
        if trail[0, 0] - _SLACK_SECONDS <= time <= trail[-1, 0] + _SLACK_SECONDS:
            box = [np.interp(time, trail[:, 0], side) for side in trail.T[1:]]
            query = "INSERT INTO forgotten VALUES (?, x'', NULL, ?, ?, ?, ?, '{}', ?)"
            facts = held.source.camera, held.source.start, held.source.duration
            database.run(query, (digest, *facts, id, trail_bytes(np.array([[0, *box]]))))


def _forgotten_in(database: Database, held: Held) -> Iterator[int]:
    trails = list(_trails_in(database, held.source))
    legs = dict(database.run("SELECT appearance, trail FROM legs WHERE source = ?", (held.row,)))
    own = {id for (id,) in database.run("SELECT id FROM appearances WHERE source = ?", (held.row,))}
    for id in own | legs.keys():
        (seen,) = database.appearances([id], crops=False)
        seen = dataclasses.replace(seen, trail=as_trail(legs.get(id)), time=seen.time if id in own else None)
        if _is_on_any(seen, trails):
            yield id


def _trails_in(database: Database, source: InputFile) -> Iterator[np.ndarray | None]:
    """Of the people forgotten in this content, as it is read now. None stands for the whole picture."""
    for row in rows_about(database, "forgotten", source):
        view, stored = database.run("SELECT settings, trail FROM forgotten WHERE rowid = ?", (row,)).fetchone()
        trail, then = as_trail(stored), json.loads(view)
        if trail is not None and source.kind == "video" and then != _view(source.settings):
            with contextlib.suppress(InputError, OSError):  # Only a copy that is no longer on disk fails.
                trail = _converted(trail, source, then)
        yield trail
    if source.kind == "video" and source.path.is_dir():  # Its frames may have been separate scenes before.
        query = "SELECT trail FROM forgotten WHERE digest = ? AND length(place) AND trail NOTNULL"
        video = open_source(source)
        for number, frame in enumerate(video.files):
            for (stored,) in database.run(query, (inputs.digest(frame),)):
                yield as_trail(stored) + np.array([number / video.rate, 0, 0, 0, 0])


def _view(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that move a sighting in time or in the frame."""
    return {"frame_rate": settings.get("frame_rate"), "rotate": settings.get("rotate", 0)}


def _converted(trail: np.ndarray, source: InputFile, then: Mapping[str, Any]) -> np.ndarray:
    before, now = open_source(dataclasses.replace(source, settings=then)), open_source(source)
    time, x, y, width, height = trail.T
    size = before.width, before.height
    for _ in range((_view(source.settings)["rotate"] - then["rotate"]) // 90 % 4):
        x, y, width, height, size = size[1] - y - height, x, height, width, size[::-1]
    return np.column_stack([time * before.rate / now.rate, x, y, width, height])


def _trail(seen: Appearance) -> np.ndarray:
    """A scene's box, or a track from format 1, is a trail of one point."""
    return np.array([[seen.time or 0, *(seen.box or ())]]) if seen.trail is None else seen.trail


def _is_on_any(seen: Appearance, trails: Iterable[np.ndarray | None]) -> bool:
    for trail in trails:
        if trail is None or seen.box is None or _coincide(_trail(seen), trail):
            return True
        if seen.time is not None and _coincide(np.array([[seen.time, *seen.box]]), trail):
            return True  # The picture to show would be theirs.
    return False


def _coincide(one: np.ndarray, other: np.ndarray) -> bool:
    first, last = max(one[0, 0], other[0, 0]), min(one[-1, 0], other[-1, 0])
    if first > last + _SLACK_SECONDS:
        return False
    times = np.arange(first, max(first, last) + _STEP_SECONDS / 2, _STEP_SECONDS)
    a, b = (np.array([np.interp(times, trail[:, 0], side) for side in trail.T[1:]]) for trail in (one, other))
    shared = (np.minimum(a[:2] + a[2:], b[:2] + b[2:]) - np.maximum(a[:2], b[:2])).clip(0).prod(axis=0)
    hits = np.count_nonzero(shared >= _SAME_BOX * (a[2:].prod(axis=0) + b[2:].prod(axis=0) - shared))
    return bool(hits and hits * _STEP_SECONDS >= _SAME_SHARE * min(np.ptp(one[:, 0]), np.ptp(other[:, 0])))
