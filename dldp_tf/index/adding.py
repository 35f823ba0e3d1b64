"""Adds files, folders and tables to an index, reading only what it does not hold yet."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from dldp_tf.data.pictures import Picture
from dldp_tf.detection.loading import BUILT_IN
from dldp_tf.errors import InputError
from dldp_tf.index import folders
from dldp_tf.index.forgetting import is_forgotten_whole
from dldp_tf.index.identity import hashed
from dldp_tf.index.planning import planned
from dldp_tf.index.plans import Added, Plan, Request
from dldp_tf.index.removing import erasures_of
from dldp_tf.index.writer import writing
from dldp_tf.ingest.flags import refuse_idle_flags
from dldp_tf.ingest.inputs import real_path
from dldp_tf.ingest.reading import Reader
from dldp_tf.ingest.records import Appearance, Coverage, Findings, InputFile
from dldp_tf.runtime.model import Model

Read = Callable[[Reader, Plan], Iterable[Findings]]


def add_files(folder: Path, model: Model, places: Sequence[Path], request: Request, read: Read | None = None) -> Added:
    """Searches call the `places` unfinished until it returns. With `read`, something else reads what is planned."""
    reader, places = request.reader(model), list(map(real_path, places))
    sources = reader.sources(places, request.kinds, request.labels)
    with writing(folder, model) as writer:
        with writer.changing() as database:  # A refusal leaves the index as it was.
            for place in places:
                folders.begin_input(database, place, request.flags, reset=request.reset)
            plan = planned(writer, sources, reader, request)
            _check(plan, reader, request)
            if plan.to_read:
                folders.mark_unfinished(database, places)
        noted = 0
        for batch in read(reader, plan) if read else reader.batches(plan.to_read, plan.resumes, checked=True):
            with writer.changing():
                plan.put(writer, batch)
                # In the same commit: after a kill, nothing else would tell that a stored source lacks a picture.
                fresh = dict(itertools.islice(reader.skipped.items(), noted, None))
                folders.note_unread(database, [], Coverage(skipped=fresh), batch.sources)
                noted += len(fresh)
        listed = [path for source in sources if source.table for path in (source.path, *source.pictures)]
        with writer.changing():
            folders.note_unread(
                database, [*places, *listed], reader.coverage, [*sources, *plan.incomplete, *plan.to_read]
            )
            for place in places:
                folders.end_input(database, place)
    return plan.added


def _check(plan: Plan, reader: Reader, request: Request) -> None:
    if request.strict and plan.examples:
        examples, given = plan.examples.values(), set(request.flags)
        if not all(map(_has_its_detector, examples)):
            given -= vars(reader.detection).keys()  # Which of them it took is no longer known.
        refuse_idle_flags(given, list(map(_with_a_detector, examples)), reader)
    try:
        reader.check(plan.to_read)
    except InputError as error:
        if "detector" in request.flags or all(map(_has_its_detector, plan.to_read)):
            raise
        raise InputError(f"{error} An earlier --detector named it; give that flag again, or --reset.") from error


def _has_its_detector(source: InputFile) -> bool:
    detector = source.settings.get("detector", BUILT_IN[0])
    return detector in BUILT_IN or "{" in detector or Path(detector).exists()


def _with_a_detector(source: InputFile) -> InputFile:
    """A file of boxes may go once its video has been read."""
    return source if _has_its_detector(source) else dataclasses.replace(source, settings={})


def add_track(
    folder: Path, model: Model, crops: Iterable[Picture], camera: str | None, start: float | None
) -> Appearance | None:
    found = Reader(model).tracklet(crops, camera=camera, start=start)
    (source,) = found.sources
    with writing(folder, model) as writer, writer.changing() as database:
        if not database.row_of(source):
            # A small file is kept as it is, so a crop has the digest of its file.
            pictures = {source.path / str(n): hashed(crop) for n, crop in enumerate(found.appearances[0].crops)}
            parts = [dataclasses.replace(source, digest=digest) for digest in (source.digest, *pictures.values())]
            if any(erasures_of(database, part) or is_forgotten_whole(database, part) for part in parts):
                return None
            writer.put(found)
            Plan.note_pictures(database, database.row_of(source), pictures)
        query = "SELECT id FROM appearances WHERE source = ?"
        return database.appearances([database.value(query, (database.row_of(source),))])[0]
