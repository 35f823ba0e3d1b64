"""A folder that remembers who appeared where: SQLite for the facts and crops, FAISS for the vectors."""

import contextlib
import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path

import numpy as np

from dldp_tf.data.pictures import Picture
from dldp_tf.detection.loading import DetectorSettings
from dldp_tf.errors import InputError
from dldp_tf.index.adding import Added, add_sources
from dldp_tf.index.database import Database, State, connect
from dldp_tf.index.filters import Filters
from dldp_tf.index.own_model import model_for, require_model
from dldp_tf.index.segments import SegmentFiles, UnreadableIndexError
from dldp_tf.index.writer import writing
from dldp_tf.ingest.inputs import InputSettings, Labels, list_sources, real_path
from dldp_tf.ingest.reading import Reader
from dldp_tf.ingest.records import Appearance, Match, Source
from dldp_tf.runtime.embeddings import Embeddings, unit_length
from dldp_tf.runtime.model import Model
from dldp_tf.search.ranking import RankingSettings, Shortlist, as_probe, rank
from dldp_tf.video.settings import VideoSettings

Place = str | os.PathLike[str]
_ATTEMPTS = 8  # a writer may replace a segment between a reader's look at the list and at the files


class Index:
    """Any number of threads and processes may read an index while one writes. The first `add` makes the folder."""

    def __init__(self, folder: Place, model: Model | Place | None = None) -> None:
        self.folder = Path(folder).expanduser()
        self._model = model
        self._files = SegmentFiles(self.folder / "segments")
        self._masks: dict[tuple[str, Filters], np.ndarray] = {}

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
        labels = Labels(camera=camera, start=_as_text(start))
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

    def search(
        self,
        query: Picture | Iterable[Picture] | Embeddings,
        top_k: int = 10,
        *,
        camera: str | Sequence[str] = (),
        since: str | datetime | None = None,
        until: str | datetime | None = None,
        rerank: bool = False,
    ) -> list[Match]:
        """The appearances most like one person, given as one or more crops or as their embeddings."""
        settings = RankingSettings(top_k=top_k, rerank=rerank)
        cameras = (camera,) if isinstance(camera, str) else tuple(camera)
        filters = Filters(camera=cameras, since=_as_text(since), until=_as_text(until))
        probe = as_probe(query, self.model)
        return rank(self.shortlist(probe, settings.shortlist_length, filters), probe, self.model, settings)

    def shortlist(self, probe: Embeddings, length: int, filters: Filters) -> Shortlist:
        for _ in range(_ATTEMPTS):
            with contextlib.suppress(UnreadableIndexError):
                return self._shortlist(probe, length, filters)
        return self._shortlist(probe, length, filters)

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

    def _shortlist(self, probe: Embeddings, length: int, filters: Filters) -> Shortlist:
        expert = int(probe.domain[0])
        vector = np.ascontiguousarray(probe.embeddings[0, expert], np.float32)
        with self.snapshot() as database:
            state, segments = database.state(), database.segments()
            require_model(self.folder, state.model_id, self.model.model_id)
            require_model(self.folder, state.model_id, probe.model_id)
            self._files.keep_only(segments)
            vectors = np.empty((0, len(vector)), np.float32)
            if not segments:
                return Shortlist([], vectors, 0)
            allowed = self._allowed(database, state, filters, segments[-1].last)
            # Twice as many as wanted, because compressed rows can still change places once they are unit length.
            found = [self._files.search(segment, expert, vector, 2 * length, allowed) for segment in segments]
            scores, ids = map(np.concatenate, zip(*found, strict=True))
            ids = np.sort(ids[np.lexsort((ids, -scores))[: 2 * length]])
            owned = [(segment, ids[(ids >= segment.first) & (ids <= segment.last)]) for segment in segments]
            parts = [self._files.vectors(segment, some)[:, expert] for segment, some in owned if len(some)]
            vectors = unit_length(np.concatenate([vectors, *parts]))
            best = np.argsort(-np.einsum("nd,d->n", vectors, vector), kind="stable")[:length]
            size = sum(segment.rows for segment in segments) if allowed is None else np.count_nonzero(allowed)
            return Shortlist(database.appearances(ids[best]), vectors[best], int(size))

    def _allowed(self, database: Database, state: State, filters: Filters, last_id: int) -> np.ndarray | None:
        """A mask over ids, or None for all. The latest few are kept, as people try many queries under one filter."""
        if not (filters or state.stale_vectors):
            return None
        if (mask := self._masks.get((state.revision, filters))) is None:
            self._check(database, filters)
            mask = np.zeros(last_id + 1, bool)
            mask[database.ids_within(filters)] = True
            self._masks = dict([*self._masks.items(), ((state.revision, filters), mask)][-4:])
        return mask

    def _check(self, database: Database, filters: Filters) -> None:
        """A filter that can match nothing must not read as "this person was never there"."""
        if filters.camera and (unknown := set(filters.camera) - set(cameras := database.cameras())):
            known = f"its cameras are {', '.join(cameras)}" if cameras else "name cameras with dldp index --camera"
            raise InputError(f'{self.folder} has no camera "{min(unknown)}"; {known}.')
        if (filters.since or filters.until) and not database.has_clocks():
            raise InputError(f"{self.folder} has no clock times to filter by; give them with dldp index --start.")


def _paths(places: Place | Iterable[Place]) -> list[Path]:
    return [Path(place).expanduser() for place in ([places] if isinstance(places, str | os.PathLike) else places)]


def _as_text(moment: str | datetime | None) -> str | None:
    return moment.isoformat() if isinstance(moment, datetime) else moment
