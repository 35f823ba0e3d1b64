"""Groups appearances into people, with no labels and no cutoff to choose.

Linkage is quadratic, so a large gallery is cut into blocks of look-alikes. Each block learns a site of its own, as a
prototype domain gets an expert, and further passes with other blocks join the people whom a border had cut in two.
"""

import dataclasses
from collections.abc import Callable, Iterator

import faiss
import numpy as np
import scipy.sparse

from dldp_tf.classic.tracklets import group_sums
from dldp_tf.progress import progress
from dldp_tf.runtime.embeddings import unit_length
from dldp_tf.site.people_linkage import link

WHOLE_ROWS = 5000  # a gallery up to this size is one block
_BLOCK_ROWS = 2000
_PASSES = 2
_BRANCHES = 32
_ROWS_A_GROUP = 12  # stand for it in a block, however often the person was seen
_PRIOR_ROWS = 30  # the mean of fewer says more about the people than about the camera
_NEWCOMERS_AT_ONCE = 200
_READ_ROWS = 16_384


@dataclasses.dataclass(frozen=True, eq=False)
class Crowd:
    """N appearances, oldest first."""

    vectors: Callable[[np.ndarray], np.ndarray]  # ascending rows to the model's unit vectors [rows, D]
    cameras: np.ndarray  # [N], from 0; -1 where unknown
    together: scipy.sparse.csr_array  # [N, N]: who shares a frame with whom, from `sharing_a_frame`

    def __len__(self) -> int:
        return len(self.cameras)


def group_people(crowd: Crowd, fixed: np.ndarray | None = None) -> np.ndarray:
    """A person [N] for each appearance, numbered from 0. Appearances that share a frame are never one person.

    Args:
        crowd: the appearances.
        fixed: [N], -1 for most. Rows with one number are one person, and rows with different numbers are not.

    >>> vectors = np.eye(8, dtype=np.float32)[[0, 0, 1, 0]]
    >>> together = sharing_a_frame(np.array([[1, 7, 0, 5], [2, 7, 2, 9]]), 4)
    >>> people = group_people(Crowd(vectors.__getitem__, np.array([0, 1, 1, 2]), together))
    >>> (people == people[0]).tolist()
    [True, True, False, True]
    """
    fixed = np.full(len(crowd), -1) if fixed is None else fixed
    groups = _starting_groups(fixed)
    if len(crowd) <= WHOLE_ROWS:
        return _link_rows(crowd, np.arange(len(crowd)), groups, fixed >= 0) if len(crowd) else groups
    coarse = _without_cameras(crowd)
    with progress(label="grouping people", unit="appearances", total=_PASSES * len(crowd)) as bar:
        for seed in range(_PASSES):
            joined, count = np.empty_like(groups), 0
            for rows in _blocks(coarse, groups, np.arange(len(crowd)), seed):
                joined[rows] = count + _link_rows(crowd, rows, groups[rows], fixed[rows] >= 0)
                count = joined[rows].max() + 1
                bar.update(len(rows))
            groups = joined
    return groups


def place_newcomers(crowd: Crowd, people: np.ndarray) -> np.ndarray:
    """Gives each row whose person is -1 a known or a new one. The others stay together and apart as they are."""
    groups, placed = _starting_groups(people), people >= 0
    coarse = _without_cameras(crowd).astype(np.float32)
    while len(newcomers := np.flatnonzero(~placed)[:_NEWCOMERS_AT_ONCE]):
        count = min(_BLOCK_ROWS // 2 // len(newcomers) + 5, 200, len(crowd))
        _, near = faiss.knn(coarse[newcomers], coarse, count, faiss.METRIC_INNER_PRODUCT)
        rows = np.flatnonzero(np.isin(groups, groups[np.union1d(newcomers, near)]))
        joined = _link_rows(crowd, rows, groups[rows], placed[rows])
        groups[rows] = groups.max() + 1 + joined
        placed[newcomers] = True
        placed[rows] = np.isin(joined, joined[placed[rows]])
    return _numbered(groups)


def sharing_a_frame(spans: np.ndarray, count: int) -> scipy.sparse.csr_array:
    """Marks the pairs among `count` rows that are in one file at one time, in either order.

    `spans` [M, 4] hold a row, a file's number, and the first and last time there. A row may have several, or none.
    """
    row, view, first, last = spans.T
    # Complex numbers sort by their real part, then by their imaginary one.
    order = np.argsort(starts := view + 1j * first, kind="stable")
    positions = np.arange(len(order))
    later = np.searchsorted(starts[order], (view + 1j * last)[order], side="right") - positions - 1
    left = np.repeat(positions, later)
    right = left + 1 + np.arange(len(left)) - np.repeat(np.cumsum(later) - later, later)
    owners = row[order].astype(np.int32)
    return scipy.sparse.csr_array((np.ones(len(left), bool), (owners[left], owners[right])), shape=(count, count))


def _link_rows(crowd: Crowd, rows: np.ndarray, groups: np.ndarray, closed: np.ndarray) -> np.ndarray:
    """Joins the whole groups that make up `rows`, but no two that each have a `closed` row."""
    groups = _numbered(groups)
    closed = np.bincount(groups, closed) > 0
    apart = closed[:, None] & closed
    left, right = (groups[end] for end in crowd.together[rows][:, rows].nonzero())
    apart[left, right] = apart[right, left] = True
    shown = _spread_over_groups(groups)
    cameras, own = crowd.cameras[rows[shown]], groups[shown]
    people = np.empty(len(closed), np.int64)
    people[own] = link(crowd.vectors(rows[shown]), cameras, own, apart[own][:, own])
    return people[groups]


def _spread_over_groups(groups: np.ndarray) -> np.ndarray:
    """Ascending rows: all of a small group, and evenly spaced ones of a large one."""
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    place = np.arange(len(groups)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return np.sort(order[place * _ROWS_A_GROUP % sizes[groups[order]] < _ROWS_A_GROUP])


def _blocks(coarse: np.ndarray, groups: np.ndarray, rows: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    """Cuts `rows` by k-means, again and again, into blocks of whole groups."""
    _, firsts, members, sizes = np.unique(groups[rows], return_index=True, return_inverse=True, return_counts=True)
    weight = np.minimum(sizes, _ROWS_A_GROUP).sum()
    if weight <= 1.5 * _BLOCK_ROWS:
        yield rows
        return
    count = min(int(weight) // _BLOCK_ROWS + 1, _BRANCHES)
    sample = np.random.default_rng(seed).choice(rows, min(len(rows), 200 * count), replace=False)
    means = faiss.Kmeans(coarse.shape[1], count, niter=10, seed=seed, spherical=True)
    means.train(coarse[sample].astype(np.float32))
    scores = np.concatenate([coarse[part].astype(np.float32) @ means.centroids.T for part in _runs(rows)])
    cells = group_sums(scores, members).argmax(axis=1)
    if np.bincount(cells).max() > 0.9 * len(cells):  # Copies of one picture cannot be told apart.
        cells = firsts > np.median(firsts)
    del scores
    for cell in np.unique(cells):
        yield from _blocks(coarse, groups, rows[cells[members] == cell], seed)


def _without_cameras(crowd: Crowd) -> np.ndarray:
    """Unit vectors less their camera's mean, at half precision: enough to tell who should meet in a block."""
    rows, cameras = np.arange(len(crowd)), _numbered(crowd.cameras)
    coarse = np.empty((len(rows), crowd.vectors(rows[:1]).shape[1]), np.float16)
    sums = np.zeros((cameras.max() + 1, coarse.shape[1]), np.float32)
    for part in _runs(rows):
        coarse[part] = vectors = crowd.vectors(part)
        sums[: cameras[part].max() + 1] += group_sums(vectors, cameras[part])
    means = (sums + _PRIOR_ROWS * sums.sum(axis=0) / len(rows)) / (np.bincount(cameras)[:, None] + _PRIOR_ROWS)
    for part in _runs(rows):
        coarse[part] = unit_length(coarse[part] - means[cameras[part]])
    return coarse


def _runs(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, range(_READ_ROWS, len(rows), _READ_ROWS))


def _starting_groups(people: np.ndarray) -> np.ndarray:
    """Each row of no person is a group of its own."""
    return _numbered(np.where(people >= 0, people, -1 - np.arange(len(people))))


def _numbered(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels, return_inverse=True)[1]
