"""Groups a few thousand appearances by average linkage, and chooses the cutoff itself.

The constants were chosen on Market-1501's training people, by `benchmarks/people.py --split=validation`.
"""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from dldp_tf.classic.tracklets import group_means
from dldp_tf.site.learning import learn
from dldp_tf.site.sightings import Sightings

# Of the cosines of the model's vectors, of those in the site's space, and of those averaged with their neighbours.
# Averaging finds better groups, but makes any group look real, so it has no say in the cutoff.
_LINKING_SHARES = (0.2, 0.3, 0.5)
_JUDGING_SHARES = (0.3, 0.7, 0.0)

# Someone in common clothes resembles everybody, so a pair's similarity counts less its rows' usual best ones.
_NEIGHBOURS = 10
_CROWDING = 0.7
_SAME_CAMERA = 0.1  # what a shared light and background add to two strangers' similarity

_CUTOFFS = np.arange(0.6, -0.22, -0.03)
_NEAREST_STRANGER = 0.3  # the least that the nearest other person is taken to score, where there are few
_CHANCE_SILHOUETTE = 0.3  # of two strangers who happen to be each other's nearest
_CHANCE_DECAY = 0.2  # larger groups stand out less, by chance or not
_NEVER = 1e12  # a distance that stays beyond every cutoff when averaged over all pairs of a block


def link(vectors: np.ndarray, cameras: np.ndarray, groups: np.ndarray, apart: np.ndarray) -> np.ndarray:
    """A person [N] for each row, numbered from 0.

    Args:
        vectors: the model's [N, D], of unit length.
        cameras: [N], negative where unknown.
        groups: [N]; rows with one number stay together.
        apart: [N, N], true for rows of different groups that must not be joined.
    """
    if len(groups) < 2:
        return np.zeros(len(groups), np.int64)
    sightings = Sightings.of(vectors, cameras.tolist())
    views = [vectors] * 3
    if learned := learn(sightings):
        views[1:] = learned[0].space(vectors, sightings.cameras), learned[1]
    distances = -_similarities(views, _LINKING_SHARES, cameras)
    crowding = _crowding(-distances)
    distances += (1 + crowding)[:, None] + (1 + crowding)
    distances[apart] = _NEVER
    distances[groups[:, None] == groups] = 0
    tree = linkage(squareform(distances, checks=False), "average")
    del distances
    similarities = _similarities(views, _JUDGING_SHARES, cameras)
    # Cutoffs with no merge between them give one grouping.
    distinct = np.unique(np.searchsorted(tree[:, 2], 2 - _CUTOFFS), return_index=True)[1]
    cuts = (fcluster(tree, 2 - cutoff, "distance") - 1 for cutoff in _CUTOFFS[distinct])
    return max(cuts, key=lambda people: _separation(similarities, people))


def _similarities(views: list[np.ndarray], shares: tuple[float, ...], cameras: np.ndarray) -> np.ndarray:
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
