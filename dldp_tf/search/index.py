"""An index as users call it: what it stores, and the searches over that."""

import contextlib
from collections.abc import Iterable, Sequence
from datetime import datetime

import numpy as np

from dldp_tf.data.pictures import Picture
from dldp_tf.errors import InputError
from dldp_tf.index.database import Database, State
from dldp_tf.index.filters import Filters
from dldp_tf.index.own_model import require_model
from dldp_tf.index.segments import UnreadableIndexError
from dldp_tf.index.store import Place, as_text
from dldp_tf.ingest.records import Match
from dldp_tf.runtime.embeddings import Embeddings, unit_length
from dldp_tf.runtime.model import Model
from dldp_tf.search.people_index import PeopleIndex
from dldp_tf.search.ranking import RankingSettings, Shortlist, as_probe, rank

_ATTEMPTS = 8  # a writer may replace a segment between a reader's look at the list and at the files


class Index(PeopleIndex):
    """Any number of threads and processes may read an index while one writes. The first `add` makes the folder."""

    def __init__(self, folder: Place, model: Model | Place | None = None) -> None:
        super().__init__(folder, model)
        self._masks: dict[tuple[str, Filters], np.ndarray] = {}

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
        filters = Filters(camera=cameras, since=as_text(since), until=as_text(until))
        probe = as_probe(query, self.model)
        return rank(self.shortlist(probe, settings.shortlist_length, filters), probe, self.model, settings)

    def shortlist(self, probe: Embeddings, length: int, filters: Filters) -> Shortlist:
        for _ in range(_ATTEMPTS):
            with contextlib.suppress(UnreadableIndexError):
                return self._shortlist(probe, length, filters)
        return self._shortlist(probe, length, filters)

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
