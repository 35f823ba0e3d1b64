"""The papers' ways to compare tracklets: a kind of frame feature, a pooling and a learned metric."""

import dataclasses
import functools
from collections.abc import Callable, Iterable

import numpy as np

from dldp_tf.classic.tracklets import Tracklets, mean_set_distances, min_set_distances
from dldp_tf.errors import InputError
from dldp_tf.runtime.embeddings import unit_length
from dldp_tf.vgfl.dgm import Matching, learn_matching
from dldp_tf.vgfl.learner import Vgfl
from dldp_tf.vgfl.settings import VgflSettings

SET_DISTANCES = {"min_distance": min_set_distances, "mean_distance": mean_set_distances}
_MOST_BYTES = 2**33


@dataclasses.dataclass(frozen=True, eq=False)
class TrackletDistance:
    pooling: str = "mean"
    vgfl: Vgfl | None = None  # None compares the raw features
    metric: Callable[[np.ndarray], np.ndarray] = np.asarray

    def pooled(self, tracklets: Tracklets) -> Tracklets:
        """What the metric is applied to: a unit vector for each tracklet or, for a set distance, all its frames."""
        if self.vgfl and self.pooling == "fusion":
            return tracklets.with_vectors(unit_length(self.vgfl.fuse(tracklets)))
        if self.vgfl:
            tracklets = self.vgfl.adaptable(tracklets)[0]
        if self.pooling in SET_DISTANCES:
            return tracklets
        return tracklets.with_vectors(unit_length(tracklets.pool(self.pooling)))

    def pooled_blocks(self, blocks: Iterable[Tracklets]) -> Tracklets:
        parts: list[Tracklets] = []
        for block in blocks:
            parts.append(self.pooled(block))
            if sum(part.frames.nbytes for part in parts) > _MOST_BYTES:
                raise InputError(f'pooling "{self.pooling}" would hold over 8 GB of these features; pool, or use PCA.')
        return Tracklets.concatenate(parts)

    def score_rows(self, queries: Tracklets, gallery: Tracklets) -> Callable[[slice], np.ndarray]:
        """Scores of runs of pooled queries against the pooled gallery; higher is more alike."""
        queries, gallery = (side.with_frames(unit_length(self.metric(side.frames))) for side in (queries, gallery))
        if distances := SET_DISTANCES.get(self.pooling):
            return lambda rows: -distances(queries[rows], gallery)
        return lambda rows: queries.frames[rows] @ gallery.frames.T


class Unsupervised:
    """What DGM and VGFL learn from one training split. Each part is learned once, when it is first needed."""

    def __init__(self, train: Tracklets, settings: VgflSettings) -> None:
        self.train, self._settings = train, settings
        self._on_frames: dict[Vgfl | None, Matching] = {}

    @functools.cached_property
    def vgfl(self) -> Vgfl:
        return self.vgfl_with(self._settings)

    def vgfl_with(self, settings: VgflSettings) -> Vgfl:
        return Vgfl.fit(self.train, self._matching(TrackletDistance("mean_distance")).matches, settings)

    def by_round(self, comparison: TrackletDistance) -> list[TrackletDistance]:
        """The comparison with DGM's metric for it, before the first round and after each."""
        return [dataclasses.replace(comparison, metric=metric) for metric in self._matching(comparison).metrics]

    def _matching(self, comparison: TrackletDistance) -> Matching:
        def learn() -> Matching:
            return learn_matching(comparison.pooled_blocks(part for _, part in self.train.blocks()), self._settings)

        if comparison.pooling not in SET_DISTANCES:
            return learn()
        if comparison.vgfl not in self._on_frames:
            self._on_frames[comparison.vgfl] = learn()
        return self._on_frames[comparison.vgfl]
