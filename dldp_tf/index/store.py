"""A folder that remembers who appeared where: SQLite for the facts and crops, FAISS for the vectors."""

import contextlib
import functools
import os
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path

import numpy as np

from dldp_tf.detection.loading import DetectorSettings
from dldp_tf.index.adding import Added, add_sources
from dldp_tf.index.database import Database, connect
from dldp_tf.index.filters import Filters
from dldp_tf.index.own_model import model_for, require_model
from dldp_tf.index.segments import SegmentFiles
from dldp_tf.index.writer import writing
from dldp_tf.ingest.inputs import InputSettings, Labels, list_sources, real_path
from dldp_tf.ingest.reading import Reader
from dldp_tf.ingest.records import Appearance, Source
from dldp_tf.runtime.embeddings import Embeddings
from dldp_tf.runtime.model import Model
from dldp_tf.video.settings import VideoSettings

Place = str | os.PathLike[str]


class Store:
    """Any number of threads and processes may read an index while one writes. The first `add` makes the folder."""

    def __init__(self, folder: Place, model: Model | Place | None = None) -> None:
        self.folder = Path(folder).expanduser()
        self._model = model
        self._files = SegmentFiles(self.folder / "segments")

    @functools.cached_property
    def model(self) -> Model:
        return self._model if isinstance(self._model, Model) else Model(model_for(self.folder, self._model))

    def add(
        self,
        inputs: Place | Iterable[Place],
        *,
        scenes: bool = False,
        frames: bool = False,
        camera: str | None = None,
        start: str | datetime | None = None,
        detection: DetectorSettings | None = None,
        video: VideoSettings | None = None,
    ) -> Added:
        """Adds pictures, videos and folders of them. What is there already is left alone, unless it has changed."""
        labels = Labels(camera=camera, start=as_text(start))
        sources = list_sources(map(real_path, _paths(inputs)), InputSettings(scenes=scenes, frames=frames), labels)
        reader = Reader(self.model, detection or DetectorSettings(), video or VideoSettings(), for_index=True)
        with writing(self.folder, self.model) as writer:
            return add_sources(writer, sources, reader)

    def remove(self, sources: Place | Iterable[Place]) -> int:
        """Erases files, or all files below folders, with their vectors and crops. Returns their number."""
        with writing(self.folder) as writer:
            removed = writer.remove(_paths(sources))
        self.release_replaced_files()
        return removed

    def rebuild(self) -> None:
        """Moves the index to this object's model, from the stored crops: no source is read, and nothing detected."""
        model = self.model
        with writing(self.folder) as writer:
            writer.rebuild(model)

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
            files, unfinished = database.count_sources()
            counts = f"{files:,} files, {database.count():,} appearances, model {database.state().model_id}"
            cameras = f" Cameras: {', '.join(names)}." if (names := database.cameras()) else ""
        stopped = f" Videos read only in part: {unfinished}; add them again to go on." if unfinished else ""
        return f"{self.folder}: {counts}.{cameras}{stopped}"

    def sources(self) -> list[Source]:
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


def _paths(places: Place | Iterable[Place]) -> list[Path]:
    return [Path(place).expanduser() for place in ([places] if isinstance(places, str | os.PathLike) else places)]


def as_text(moment: str | datetime | None) -> str | None:
    return moment.isoformat() if isinstance(moment, datetime) else moment
