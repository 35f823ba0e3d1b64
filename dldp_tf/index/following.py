"""Keeps an index current from the folders that recorders write to. It holds the write lock only to store."""

import contextlib
import dataclasses
import functools
import logging
import math
import threading
import time
from collections import ChainMap
from collections.abc import Iterator, Sequence
from pathlib import Path

from dldp_tf.detection.loading import load_detector
from dldp_tf.errors import InputError
from dldp_tf.index import folders, removing
from dldp_tf.index.connection import connect
from dldp_tf.index.database import Database, Held, at_or_below, name_of
from dldp_tf.index.identity import fingerprinted, has_grown_from, rows_about
from dldp_tf.index.planning import planned
from dldp_tf.index.plans import Plan, Request
from dldp_tf.index.recordings import RecordingFolder
from dldp_tf.index.writer import Writer, writing
from dldp_tf.ingest.flags import refuse_idle_flags
from dldp_tf.ingest.records import Appearance, Coverage, Findings, InputFile, is_index
from dldp_tf.runtime.model import Model

POLL_SECONDS = 1.0
_NAME_SECONDS = 1.5  # a name gives the clock only to the second
_LONGEST_PAUSE_SECONDS = 5.0
_TIDY_SECONDS = 3600  # erasing rewrites the index, so it is done in bulk

_log = logging.getLogger(__name__)


class Follower:
    def __init__(self, folder: Path, model: Model, places: Sequence[Path], request: Request, *, prune: bool) -> None:
        self._folder, self._request, self._prune = folder, request, prune
        self._reader = request.reader(model)
        self._recordings = [RecordingFolder(place, request.kinds) for place in dict.fromkeys(places)]
        self._passed_over: dict[Path, Sequence[Path]] = {}
        _check(places, request)
        if request.strict:
            refuse_idle_flags(request.flags, _coming(folder, places, request), self._reader)
        if "{" not in request.flags.get("detector", "{"):
            load_detector(self._reader.detection)  # One that cannot load stops the job now.

    def run(self, stop: threading.Event) -> Iterator[Appearance]:
        self._begin()
        tidy_at = -math.inf
        while not stop.is_set():
            started = time.monotonic()
            finished = [(recording, recording.finished()) for recording in self._recordings]
            pause = max(POLL_SECONDS, 10 * (time.monotonic() - started))  # Watching must not take the processor.
            for recording, sources in finished:
                if sources or recording.passed_over != self._passed_over.get(recording.path, []):
                    yield from self._add(recording, sources, stop)
            if started >= tidy_at:
                self._tidy()
                tidy_at = started + min(_TIDY_SECONDS, (self._request.older_than or math.inf) / 100)
            stop.wait(pause)

    @contextlib.contextmanager
    def _changing(self) -> Iterator[Writer]:
        with writing(self._folder, self._reader.model, wait=math.inf) as writer, writer.changing():
            yield writer

    def _begin(self) -> None:
        with self._changing() as writer:
            for place in (recording.path for recording in self._recordings):
                folders.begin_input(writer.database, place, self._request.flags, reset=self._request.reset)
                remembered = folders.remembered_flags(writer.database)
                if not any(remembered.get(folder, {}).get("camera") for folder in (place, *place.parents)):
                    folders.begin_input(writer.database, place, {"camera": place.name})

    def _add(self, recording: RecordingFolder, sources: list[InputFile], stop: threading.Event) -> Iterator[Appearance]:
        reader, labels, place = self._reader, self._request.labels, recording.path
        reader.coverage = Coverage(passed_over=list(recording.passed_over))
        reader.sources([], self._request.kinds)  # Files of boxes may have changed too.
        sources = [dataclasses.replace(s, camera=labels.camera, start=labels.start_of(s.path)) for s in sources]
        if labels.start and (misfits := [source.path for source in sources if source.start is None]):
            _log.warning(Coverage(no_clock=misfits).text())
        with connect(self._folder) as database:
            known = [reader.attempt(functools.partial(fingerprinted, database), source) for source in sources]
        with self._changing() as writer:
            plan = planned(writer, [found[0] for found in known if found], reader, self._request)
            if plan.to_read:
                folders.mark_unfinished(writer.database, [place])
        yield from self._read_pictures(plan, stop)
        videos = [source for source in plan.to_read if source.kind == "video"]
        for video in sorted(videos, key=lambda video: video.start or 0):
            if not stop.is_set():
                yield from self._read_video(plan, recording, video)
        for source in sources:
            if source.path in reader.skipped:
                recording.retry(source.path)
        if not stop.is_set():
            listed = [*self._passed_over.get(place, []), *(source.path for source in sources)]
            with self._changing() as writer:
                folders.note_unread(writer.database, listed, reader.coverage, [*sources, *plan.to_read])
                folders.end_input(writer.database, place)
            self._passed_over[place] = recording.passed_over

    def _read_pictures(self, plan: Plan, stop: threading.Event) -> Iterator[Appearance]:
        for batch in self._reader.batches([s for s in plan.to_read if s.kind != "video"], checked=True):
            with self._changing() as writer:
                found = writer.database.appearances(plan.put(writer, _unless_erased(writer.database, batch)))
            yield from found
            if stop.is_set():
                return

    def _read_video(self, plan: Plan, recording: RecordingFolder, source: InputFile) -> Iterator[Appearance]:
        place = recording.path
        with connect(self._folder) as database, database.transaction(write=False):
            previous, handover, pause = _previous_segment(database, place, source)
            told = _latest_entry(database, source)
        resume = plan.resumes.get(source.path)
        handing = ({source.path: handover}, {source.path: pause}) if handover else ({}, {})
        for batch in self._reader.batches([source], plan.resumes, *handing, checked=True):
            with self._changing() as writer:
                database, held = writer.database, writer.database.held_as(name_of(source))
                # Another command may have erased it, or someone in it, since the last batch.
                overtaken = batch.continues and not (held and held.resume == resume)
                if overtaken or not _unless_erased(database, batch).sources:
                    recording.retry(source.path)
                    return
                before = previous and database.held_as(name_of(previous.source))
                found = database.appearances(plan.put(writer, batch, before))
                (held,) = database.held("path = ?", (name_of(source),))
                resume = held.resume
                _hand_over(database, place, held, before, batch)
            yield from (seen for seen in found if (seen.first_time or 0) > told)

    def _tidy(self) -> None:
        age, camera = self._request.older_than, self._request.labels.camera
        if age or self._prune:
            with writing(self._folder, wait=math.inf) as writer:
                if age and (erased := removing.remove_older(writer, age, camera)):
                    _log.info(f"Files erased by age: {erased:,}.")
                try:
                    if self._prune and (pruned := removing.prune(writer, camera)):
                        _log.info(f"Files pruned: {pruned:,}.")
                except InputError as error:
                    _log.warning("%s", error)


def _check(places: Sequence[Path], request: Request) -> None:
    labels, detector = request.labels, request.flags.get("detector", "")
    if missing := [place for place in places if not place.is_dir()]:
        raise InputError(f"{missing[0]} is not a folder; --follow takes the folder that each camera records to.")
    if labels.camera and len(places) > 1:
        raise InputError("--camera names one camera, but each folder is one. Leave it out to use the folders' names.")
    if not labels.camera and len({place.name for place in places}) < len(set(places)):
        raise InputError("two folders have the same name, so their cameras would too; follow each with its --camera.")
    if labels.start and "%" not in labels.start:
        raise InputError(f'start is "{labels.start}"; --follow needs a pattern, such as gate-%Y%m%d-%H%M%S.')
    if request.kinds.frames:
        raise InputError("--frames does not apply: a folder of frames is never finished. Record segments of video.")
    if Path(detector).is_file() and not request.kinds.scenes:
        raise InputError(f"{detector} holds one video's boxes. Name each segment's, as in boxes/{{name}}.txt.")
    labels.start_of(places[0])  # refuses a pattern that means nothing


def _coming(folder: Path, places: Sequence[Path], request: Request) -> list[InputFile]:
    """What each place may record, with the detector that it was given earlier unless another is given now."""
    remembered = {}
    if is_index(folder) and not (request.reset or "detector" in request.flags):
        with connect(folder) as database:
            remembered = folders.remembered_flags(database)
    coming = []
    for place in places:
        flags = dict(ChainMap(*(remembered.get(outer, {}) for outer in (place, *place.parents))))
        coming += [InputFile(place / "segment", kind, settings=flags) for kind in ("video", "scene")]
    return coming


def _unless_erased(database: Database, batch: Findings) -> Findings:
    """Leaves out what another command erased while it was being read."""
    kept = [source for source in batch.sources if database.row_of(source) or not removing.erasures_of(database, source)]
    names = set(map(name_of, kept))
    rows = [n for n, seen in enumerate(batch.appearances) if name_of(seen.source) in names]
    found = [batch.appearances[n] for n in rows]
    return dataclasses.replace(batch, sources=kept, appearances=found, embeddings=batch.embeddings[rows])


def _previous_segment(database: Database, place: Path, source: InputFile) -> tuple[Held | None, bytes | None, float]:
    """The segment that ends where this one starts, who was in view then, and the seconds between the two."""
    below, names = at_or_below(place)
    order, own = ("path", name_of(source)) if source.start is None else ("start", source.start)
    condition = f"{below} AND kind = 'video' AND camera IS ? AND {order} < ? ORDER BY {order} DESC LIMIT 1"
    for held in database.held(condition, (*names, source.camera, own)):
        before, pause = held.source, 0.0
        if source.start is not None and before.start is not None:
            pause = source.start - before.start - (before.duration or 0)
        if -_LONGEST_PAUSE_SECONDS < pause < _LONGEST_PAUSE_SECONDS:
            handover = database.value("SELECT handover FROM sources WHERE id = ?", (held.row,))
            return held, handover, pause if pause > _NAME_SECONDS else 0.0
    return None, None, 0.0


def _latest_entry(database: Database, source: InputFile) -> float:
    """If a segment was read while it still grew, the time up to which its people have been told of."""
    held = database.held_as(name_of(source))
    if not (held and held.source.digest != source.digest and has_grown_from(source, held.source.tail)):
        return -math.inf
    latest = database.value("SELECT max(first_time) FROM appearances WHERE source = ?", (held.row,))
    return -math.inf if latest is None else latest


def _hand_over(database: Database, place: Path, held: Held, previous: Held | None, batch: Findings) -> None:
    """The previous segment's is kept too, in case this one grows and is read again."""
    if batch.resume is None:
        below, names = at_or_below(place)
        stale = f"handover NOTNULL AND {below} AND camera IS ? AND id IS NOT ?"
        database.run(
            f"UPDATE sources SET handover = NULL WHERE {stale}", (*names, held.source.camera, previous and previous.row)
        )
        if not rows_about(database, "forgotten", held.source):
            database.run("UPDATE sources SET handover = ? WHERE id = ?", (batch.handover, held.row))
