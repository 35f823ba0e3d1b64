"""Average linkage of a few thousand appearances, and a way to judge its cutoffs without labels.

The constants were chosen on Market-1501's training people, by `benchmarks/people.py --split=validation`.
"""

from collections.abc import Sequence

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from dldp_tf.classic.tracklets import group_means

# Of the cosines of the model's vectors, of those in the site's space, and of those averaged with their neighbours.
# Averaging finds better groups, but makes any group look real, so it has no say in the cutoff.
_LINKING_SHARES = (0.2, 0.3, 0.5)
_JUDGING_SHARES = (0.3, 0.7, 0.0)

# Someone in common clothes resembles everybody, so a pair's similarity counts less its rows' usual best ones.
_NEIGHBOURS = 10
_CROWDING = 0.7
_SAME_CAMERA = 0.1  # what a shared light and background add to two strangers' similarity

CUTOFFS = np.arange(0.6, -0.22, -0.03)
_NEAREST_STRANGER = 0.3  # the least that the nearest other person is taken to score, where there are few
_CHANCE_SILHOUETTE = 0.3  # of two strangers who happen to be each other's nearest
_CHANCE_DECAY = 0.2  # larger groups stand out less, by chance or not
_NEVER = 1e12  # a distance that stays beyond every cutoff when averaged over all pairs of a block


def linked(views: Sequence[np.ndarray], cameras: np.ndarray, groups: np.ndarray, apart: np.ndarray) -> np.ndarray:
    """The tree of merges, as SciPy writes one.

    Args:
        views: unit vectors [N, D]: the model's, those in the site's space, and those averaged with their neighbours.
        cameras: [N], negative where unknown.
        groups: [N]; rows with one number stay together.
        apart: [N, N], true for rows of different groups that must not be joined.
    """
    if len(groups) < 2:
        return np.empty((0, 4))
    distances = _similarities(views, _LINKING_SHARES, cameras)
    crowding = _crowding(distances)
    np.subtract((1 + crowding)[:, None], distances, out=distances)
    distances += 1 + crowding
    distances[apart] = _NEVER
    distances[groups[:, None] == groups] = 0
    return linkage(squareform(distances, checks=False), "average")


def cut(tree: np.ndarray, cutoff: float) -> np.ndarray:
    """A person [N] for each row, numbered from 0."""
    return fcluster(tree, 2 - cutoff, "distance") - 1 if len(tree) else np.zeros(1, np.int32)


def separations(tree: np.ndarray, views: Sequence[np.ndarray], cameras: np.ndarray) -> np.ndarray:
    """How well each of `CUTOFFS` sets people apart. Those of several trees add up."""
    similarities = _similarities(views, _JUDGING_SHARES, cameras)
    # Cutoffs with no merge between them give one grouping.
    _, distinct, alike = np.unique(np.searchsorted(tree[:, 2], 2 - CUTOFFS), return_index=True, return_inverse=True)
    return np.array([_separation(similarities, cut(tree, cutoff)) for cutoff in CUTOFFS[distinct]])[alike]


def _similarities(views: Sequence[np.ndarray], shares: tuple[float, ...], cameras: np.ndarray) -> np.ndarray:
    """[N, N], with 0 for a row and itself."""
    joined = np.hstack(
        [share**0.5 * view for view, share in zip(views, shares, strict=True) if share], dtype=np.float32
    )
    similarities = joined @ joined.T
    if cameras.min() < cameras.max():
        similarities -= np.float32(_SAME_CAMERA) * ((cameras[:, None] == cameras) & (cameras >= 0))
    np.fill_diagonal(similarities, 0)
    return similarities


def _crowding(similarities: np.ndarray) -> np.ndarray:
    """Each row's half of what a pair's similarity is lowered by."""
    count = min(_NEIGHBOURS, len(similarities))
    best = np.partition(similarities, -count, axis=1)[:, -count:]
    return _CROWDING / 2 * np.maximum(best, 0).sum(axis=1) / _NEIGHBOURS


def _separation(similarities: np.ndarray, people: np.ndarray) -> float:
    """The sum of the rows' silhouettes, less what chance gives a group of their size. Someone seen once adds 0."""
    rows, sizes = np.arange(len(people)), np.bincount(people)[people]
    to_people = group_means(similarities, people)
    own = to_people[people, rows] * sizes / np.maximum(sizes - 1, 1)
    to_people[people, rows] = _NEAREST_STRANGER
    other = to_people.max(axis=0)
    silhouettes = (own - other) / (1 + 1e-3 - np.minimum(own, other))
    return float((silhouettes - _CHANCE_SILHOUETTE * (2 / sizes) ** _CHANCE_DECAY)[sizes > 1].sum())
