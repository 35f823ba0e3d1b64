"""The quick mode: a new embedding head, solved in closed form on a frozen network's pooled features."""

import dataclasses

import numpy as np

from dldp_tf.classic.pca import principal_axes
from dldp_tf.classic.tracklets import Tracklets, group_means
from dldp_tf.runtime.embeddings import unit_length
from dldp_tf.site.alignment import AffineMap, camera_alignment
from dldp_tf.site.pseudo_labels import join_fragments, pseudo_identities
from dldp_tf.vgfl.dgm import learn_matching
from dldp_tf.vgfl.settings import DgmSettings

# DGM's matching alone: the closed form below is a better metric than its gradient steps, and far quicker.
_MATCHING = DgmSettings(rounds=0, neighbourhood_weight=0)
_ROUNDS = 2
# With this many people, the head may also draw on features that the old head threw away.
_PEOPLE_TO_WIDEN = 100
_WIDER_BY = 768
_WIDER_WEIGHT = 2.0
_PRIOR_TRACKLETS = 100  # how much evidence the old head's directions count for


@dataclasses.dataclass(frozen=True, eq=False)
class SiteFit:
    head: AffineMap
    people: np.ndarray  # [T]: pseudo-identities
    matches: np.ndarray  # [M, 2]: tracklets matched across cameras

    @property
    def people_count(self) -> int:
        return int(self.people.max()) + 1

    def describe(self) -> str:
        return f"{len(self.people):,} tracklets, taken for {self.people_count:,} people"


def fit_site(features: Tracklets, head: AffineMap) -> SiteFit:
    """A head of the same shape as `head`, for the site whose tracklets gave the head's inputs `features`."""
    fit = _alternate(features, head, len(head.offset), None)
    if fit.people_count < _PEOPLE_TO_WIDEN:
        return fit
    sample = features.sample(20_000, seed=0).frames
    axes = principal_axes(sample, _WIDER_BY)
    matrix = np.hstack([head.matrix / _spread(sample @ head.matrix), axes * (_WIDER_WEIGHT / _spread(sample))])
    wide = AffineMap(matrix, -sample.mean(axis=0) @ matrix)
    return _alternate(features, wide, len(head.offset), fit.people)


def _alternate(features: Tracklets, start: AffineMap, size: int, people: np.ndarray | None) -> SiteFit:
    """Fits a metric to the identities, and identities to the metric. The first `size` values are the old head's."""
    tracklets = features.with_frames(start(features.frames))
    people = np.arange(len(tracklets)) if people is None else people
    matches = np.empty((0, 2), np.int64)  # One camera has none.
    metric = _discriminant(tracklets, people, size)
    for _ in range(_ROUNDS):
        vectors = unit_length(metric(tracklets.pool()))
        if tracklets.cameras.any():
            matches = learn_matching(tracklets.with_vectors(vectors), _MATCHING).matches
        people = join_fragments(pseudo_identities(matches, tracklets.cameras), vectors)
        metric = _discriminant(tracklets, people, size)
    return SiteFit(start.then(metric), people, matches)


def _discriminant(tracklets: Tracklets, people: np.ndarray, size: int) -> AffineMap:
    """The alignment, cut down to the `size` directions in which people then differ most."""
    alignment, labels = camera_alignment(tracklets, people), people[tracklets.owners]
    if size == len(alignment.offset):
        return alignment
    shares = (np.bincount(labels) / len(labels)).astype(np.float32)
    centres, old = alignment(group_means(tracklets.frames, labels)), alignment.matrix[:size]
    scatter = (centres.T * shares) @ centres + _PRIOR_TRACKLETS / len(tracklets) / size * old.T @ old
    return alignment.then(AffineMap(np.linalg.eigh(scatter)[1][:, -size:], np.zeros(size, np.float32)))


def _spread(rows: np.ndarray) -> float:
    return float(np.sqrt(rows.var(axis=0).sum()))
