"""A folder that remembers who appeared where: SQLite for the facts and crops, FAISS for the vectors."""

import contextlib
import dataclasses
import functools
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from dldp_tf.data.pictures import Picture
from dldp_tf.detection.loading import DetectorSettings
from dldp_tf.errors import InputError
from dldp_tf.index import removing
from dldp_tf.index.adding import add_files, add_track
from dldp_tf.index.connection import connect
from dldp_tf.index.coverage import Gaps, gaps
from dldp_tf.index.database import Database
from dldp_tf.index.filters import Filters
from dldp_tf.index.following import Follower
from dldp_tf.index.own_model import OtherModelError, model_for, require_model
from dldp_tf.index.plans import Added, Request
from dldp_tf.index.segments import SegmentFiles
from dldp_tf.index.stored_site import LESSONS_FILE, SITE_FOLDER
from dldp_tf.index.writer import Writer, writing
from dldp_tf.ingest.clocks import parse_clock
from dldp_tf.ingest.inputs import real_path
from dldp_tf.ingest.records import Appearance, InputFile
from dldp_tf.runtime.embeddings import Embeddings
from dldp_tf.runtime.model import Model
from dldp_tf.site.neighbours import EXACT_ROWS
from dldp_tf.video.settings import VideoSettings

Place = str | os.PathLike[str]


class Store:
    """Any number of threads and processes may read an index while one writes. The first `add` makes the folder."""

    def __init__(self, folder: Place, model: Model | Place | None = None) -> None:
        self.folder = Path(folder).expanduser()
        self._model = model
        self._files = SegmentFiles(self.folder / "segments")
        self._gaps: dict[tuple[str, str, Filters], Gaps] = {}

    @functools.cached_property
    def model(self) -> Model:
        return self._model if isinstance(self._model, Model) else Model(model_for(self.folder, self._model))

    def add(
        self,
        inputs: Place | Iterable[Place],
        *,
        scenes: bool | None = None,
        frames: bool | None = None,
        camera: str | None = None,
        start: str | datetime | None = None,
        detection: DetectorSettings | None = None,
        video: VideoSettings | None = None,
        reset: bool = False,
        restore: bool = False,
        restore_people: bool = False,
    ) -> Added:
        """Adds pictures, videos, folders of them, and tables of tracklets.

        A file that is there already is read again only if it has changed, or an argument differs from what it was read
        with. An argument that is left out keeps the value that the file, or else its folder, was given before.

        Args:
            scenes: The pictures are whole scenes, not crops.
            frames: Each folder holds the frames of one video.
            start: The clock time of the input, or a pattern that reads it from each file's name.
            detection, video: How people are found and followed. All of an object's fields count as given.
            reset: Settings that are left out take their defaults instead.
            restore: Files that were erased come back.
            restore_people: Appearances that were forgotten come back.

        >>> Index("site").add("gate", camera="gate", start="gate-%Y%m%d-%H%M%S").summary()
        'Files: 0 new, 6 unchanged. Appearances added: 0.'
        """
        flags = _flags(detection, video, scenes=scenes, frames=frames, camera=camera, start=as_text(start))
        return self.add_as_asked(_paths(inputs), Request(flags, reset, restore, restore_people))

    def add_as_asked(self, inputs: Sequence[Path], request: Request) -> Added:
        """As `add`, with each setting given or left out by itself."""
        return add_files(self.folder, self.model, inputs, request)

    def add_track(
        self, crops: Iterable[Picture], *, camera: str | None = None, clock: str | datetime | None = None
    ) -> Appearance | None:
        """Adds one person's track from your own tracker, as one appearance. Adding it again changes nothing.

        Args:
            crops: Of that person, in the order taken: paths, encoded bytes or RGB arrays. Up to 32 are kept.
            clock: When the person was seen.

        Returns:
            The appearance, whose `key` names it in this index; or None if it was erased earlier.

        >>> Index("site").add_track(["person.jpg"], camera="yard", clock="2026-05-17T08:30:00").source.camera
        'yard'
        """
        start = None if clock is None else parse_clock("clock", as_text(clock) or "")
        return add_track(self.folder, self.model, crops, camera, start)

    def follow(
        self,
        folders: Place | Iterable[Place],
        *,
        camera: str | None = None,
        start: str | None = None,
        older_than: str | timedelta | None = None,
        detection: DetectorSettings | None = None,
        video: VideoSettings | None = None,
        stop: threading.Event | None = None,
    ) -> Iterator[Appearance]:
        """Adds each segment once its recorder has finished it, and yields the new appearances, until `stop` is set.

        Args:
            folders: One for each camera, which takes its folder's name unless it has one.
            start: A pattern that reads each segment's clock time from its name.
            older_than: Also erases files as they reach this age.

        >>> stop = threading.Event()
        >>> threading.Timer(0.2, stop.set).start()
        >>> for seen in Index("site").follow(["gate", "hall"], stop=stop):
        ...     print(seen.source.camera, seen.first_time)
        """
        age = None if older_than is None else removing.age_in_seconds(older_than)
        request = Request(_flags(detection, video, camera=camera, start=start), older_than=age)
        return self.follow_as_asked(_paths(folders), request, stop=stop)

    def follow_as_asked(
        self, folders: Sequence[Path], request: Request, *, prune: bool = False, stop: threading.Event | None = None
    ) -> Iterator[Appearance]:
        """As `follow`, with each setting given or left out by itself."""
        while True:
            follower = Follower(self.folder, self.model, list(map(real_path, folders)), request, prune=prune)
            try:
                yield from follower.run(stop or threading.Event())
                return
            except OtherModelError:
                if self._model is not None:
                    raise
                del self.model  # The index has been rebuilt meanwhile.
                if self.model.model_id != self.model_id:
                    raise

    def remove(self, sources: Place | Iterable[Place], *, camera: str | None = None) -> int:
        """Erases files, or all files below folders, with their copies, vectors and crops. They are not added again.

        Args:
            camera: Only what this camera took.

        >>> Index("site").remove("gate", camera="gate")  # the number of files
        6
        """
        with self._erasing() as writer:
            return removing.remove(writer, _paths(sources), camera)

    def remove_older_than(self, age: str | timedelta, *, camera: str | None = None) -> int:
        """Erases the files that ended longer ago than `age`. One without a clock goes by when it was added.

        >>> Index("site").remove_older_than("30d")
        12
        """
        seconds = removing.age_in_seconds(age)
        with self._erasing(camera) as writer:
            return removing.remove_older(writer, seconds, camera)

    def prune(self, *, camera: str | None = None) -> int:
        """Drops the files that are no longer on disk, unless a whole input folder is missing or empty.

        >>> Index("site").prune()  # every file is still there
        0
        """
        with self._erasing(camera) as writer:
            return removing.prune(writer, camera)

    def erase(self, keys: Iterable[str]) -> int:
        """Erases appearances, by their keys, and leaves the rest of their footage. They are not found there again.

        >>> index = Index("site")
        >>> index.erase(match.appearance.key for match in index.search("person.jpg", top_k=2))
        2
        """
        wanted = [keys] if isinstance(keys, str) else list(keys)
        with self._erasing() as writer:
            ids = {key: writer.database.appearance_id(key) for key in wanted}
            if unknown := [key for key, id in ids.items() if id is None]:
                raise InputError(f'{self.folder} has no appearance "{unknown[0]}"; nothing was erased.')
            return writer.erase(filter(None, ids.values()))

    def rebuild(self) -> None:
        """Moves the index to this object's model, from the stored crops: no source is read, and nothing detected."""
        model = self.model
        with writing(self.folder) as writer:
            writer.rebuild(model)

    def learn_if_missing(self) -> None:
        """For an old index that is too large for a search to learn its site in passing. Needs the right to write."""
        if len(self) > EXACT_ROWS and not (self.folder / SITE_FOLDER / LESSONS_FILE).exists():
            with contextlib.suppress(InputError, OSError), writing(self.folder, wait=0):
                pass  # Every writer ends by learning.

    def coverage(self, filters: Filters | None = None) -> Gaps:
        """What a search under these filters does not cover.

        >>> Index("site").coverage(Filters(since="2026-05-17")).text()  # nothing is left out
        ''
        """
        with self.snapshot() as database:
            return self.coverage_in(database, filters or Filters())

    def coverage_in(self, database: Database, filters: Filters) -> Gaps:
        """As of a snapshot. The latest few are kept, as people try many queries under one filter."""
        state = database.state()
        if (found := self._gaps.get(key := (state.uid, state.revision, filters))) is None:
            found = gaps(database, filters)
            self._gaps = dict([*self._gaps.items(), (key, found)][-8:])
        return found

    def __len__(self) -> int:
        """The number of appearances."""
        with self.snapshot() as database:
            return database.count()

    @property
    def model_id(self) -> str:
        """Of the model that made the stored vectors."""
        with self.snapshot() as database:
            return database.state().model_id

    def summary(self) -> str:
        with self.snapshot() as database:
            files = database.value("SELECT count(*) FROM sources")
            counts = f"{files:,} files, {database.count():,} appearances, model {database.state().model_id}"
            cameras = f" Cameras: {', '.join(names)}." if (names := database.cameras()) else ""
            return f"{self.folder}: {counts}.{cameras} {gaps(database, Filters()).text()}".strip()

    def sources(self) -> list[InputFile]:
        with self.snapshot() as database:
            return database.sources()

    def contents(self) -> tuple[list[Appearance], Embeddings]:
        """Everything, in memory and in the order added. Domains are not stored, so all are equally likely."""
        with self.snapshot() as database:
            require_model(self.folder, database.state().model_id, self.model.model_id)
            ids = database.ids_within(Filters())
            segments = database.segments()
            parts = [self._files.vectors(s, ids[(ids >= s.first) & (ids <= s.last)]) for s in segments]
            vectors = np.concatenate([self.model.embed([]).embeddings, *parts])
            uniform = np.full(vectors.shape[:2], 1 / vectors.shape[1], np.float32)
            return database.appearances(ids), Embeddings(vectors, uniform, self.model.model_id)

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[Database]:
        """The database as of one moment. Each has a connection of its own, so threads share nothing."""
        with connect(self.folder) as database, database.transaction(write=False):
            yield database

    def release_replaced_files(self) -> None:
        """For an idle reader, which would otherwise keep erased vectors alive until its next search."""
        with self.snapshot() as database:
            self._files.keep_only(database.segments())

    @contextlib.contextmanager
    def _erasing(self, camera: str | None = None) -> Iterator[Writer]:
        with writing(self.folder) as writer:
            removing.require_camera(writer, camera)
            yield writer
        self.release_replaced_files()


def _flags(*settings: DetectorSettings | VideoSettings | None, **others: Any) -> Mapping[str, Any]:
    given = {name: value for name, value in others.items() if value is not None}
    return given | {name: value for part in settings if part for name, value in dataclasses.asdict(part).items()}


def _paths(places: Place | Iterable[Place]) -> list[Path]:
    return [Path(place).expanduser() for place in ([places] if isinstance(places, str | os.PathLike) else places)]


def as_text(moment: str | datetime | None) -> str | None:
    return moment.isoformat() if isinstance(moment, datetime) else moment
