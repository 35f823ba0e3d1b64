"""Groups appearances into people, with no labels and no cutoff to choose.

Linkage is quadratic, so a large gallery is cut into blocks of look-alikes. Further passes, with other blocks and the
same cutoff, join the people whom a border had cut in two.
"""

import dataclasses
from collections.abc import Callable, Iterator

import numpy as np
import scipy.sparse

from dldp_tf.classic.tracklets import group_sums
from dldp_tf.progress import progress
from dldp_tf.runtime.embeddings import unit_length
from dldp_tf.site import people_linkage
from dldp_tf.site.learning import learn
from dldp_tf.site.neighbours import blocks, nearest, prototypes
from dldp_tf.site.sightings import Sightings

WHOLE_ROWS = 5000  # a gallery up to this size is one block
_BLOCK_ROWS = 2000
_PASSES = 3
_BRANCHES = 32
_JUDGED_BLOCKS = 20  # enough to choose the cutoff by
_BLOCK_SLACK = 0.1  # a block hides some rivals of a group, so the strictest cutoff this near the best is taken
_ROWS_A_GROUP = 24  # stand for it in a block, however often the person was seen
_PRIOR_ROWS = 30  # the mean of fewer says more about the people than about the camera
_NEWCOMERS_AT_ONCE = 200

Views = Callable[[np.ndarray], list[np.ndarray]]  # for some rows, what `people_linkage.linked` takes


@dataclasses.dataclass(frozen=True, eq=False)
class Crowd:
    """N appearances, oldest first."""

    vectors: np.ndarray  # [N, D], as `common_vectors` gives them
    cameras: np.ndarray  # [N], from 0; -1 where unknown
    together: scipy.sparse.csr_array  # [N, N]: who shares a frame with whom, from `sharing_a_frame`

    def __len__(self) -> int:
        return len(self.cameras)

    def __getitem__(self, rows: np.ndarray) -> "Crowd":
        return Crowd(self.vectors[rows], self.cameras[rows], self.together[rows][:, rows])


def group_people(crowd: Crowd, fixed: np.ndarray | None = None) -> np.ndarray:
    """A person [N] for each appearance, numbered from 0. Appearances that share a frame are never one person.

    Args:
        crowd: the appearances.
        fixed: [N], -1 for most. Rows with one number are one person, and rows with different numbers are not.

    >>> vectors = np.eye(8, dtype=np.float32)[[0, 0, 1, 0]]
    >>> together = sharing_a_frame(np.array([[1, 7, 0, 5], [2, 7, 2, 9]]), 4)
    >>> people = group_people(Crowd(vectors, np.array([0, 1, 1, 2]), together))
    >>> (people == people[0]).tolist()
    [True, True, False, True]
    """
    fixed = np.full(len(crowd), -1) if fixed is None else fixed
    return _grouped(crowd, _starting_groups(fixed), fixed >= 0)


def place_newcomers(crowd: Crowd, people: np.ndarray) -> np.ndarray:
    """Gives each row whose person is -1 a known or a new one. The others stay together and apart as they are."""
    groups, placed, coarse = _starting_groups(people), people >= 0, _without_cameras(crowd)
    while len(newcomers := np.flatnonzero(~placed)[:_NEWCOMERS_AT_ONCE]):
        near, _ = nearest(coarse[newcomers], coarse, 5 + 200 // len(newcomers))
        rows = np.flatnonzero(np.isin(groups, groups[np.union1d(newcomers, near)]))
        joined = _grouped(crowd[rows], _numbered(groups[rows]), placed[rows])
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


def _grouped(crowd: Crowd, groups: np.ndarray, closed: np.ndarray) -> np.ndarray:
    """Joins whole groups, but no two that each have a `closed` row."""
    if not len(crowd):
        return groups
    views, averaged = _learned_views(crowd)
    everyone, whole = np.arange(len(crowd)), np.bincount(groups).clip(max=_ROWS_A_GROUP).sum() <= WHOLE_ROWS
    passes, cutoff = 1 if whole else _PASSES, None
    with progress(label="grouping people", unit="appearances", total=passes * len(crowd)) as bar:
        for seed in range(passes):
            parts = [everyone] if whole else list(_look_alikes(averaged, groups, everyone, seed))
            trees, separation = [], np.zeros(len(people_linkage.CUTOFFS))
            for number, rows in enumerate(parts):
                own = _numbered(groups[rows])
                shown = _spread_over_groups(own)
                apart = _apart(crowd.together[rows][:, rows], own, closed[rows])[own[shown]][:, own[shown]]
                seen = views(rows[shown]), crowd.cameras[rows[shown]]
                tree = people_linkage.linked(*seen, own[shown], apart)
                if cutoff is None and not number % -(-len(parts) // _JUDGED_BLOCKS):
                    separation += people_linkage.separations(tree, *seen)
                # Each row goes with one of its group's leaves.
                trees.append((rows, tree, np.unique(own[shown], return_index=True)[1][own]))
                bar.update(len(rows))
            if cutoff is None:
                slack = 0 if whole else _BLOCK_SLACK * abs(separation.max())
                cutoff = people_linkage.CUTOFFS[np.argmax(separation >= separation.max() - slack)]
            groups = _cut_all(trees, cutoff, len(crowd))
    return groups


def _learned_views(crowd: Crowd) -> tuple[Views, np.ndarray]:
    """Also gives the averaged vectors of all rows."""
    sightings = Sightings.of(crowd.vectors, crowd.cameras.tolist())
    lessons, averaged = learn(sightings) or (None, crowd.vectors)

    def views(rows: np.ndarray) -> list[np.ndarray]:
        some = sightings[rows]
        return [some.vectors, lessons.space(some.vectors, some.cameras) if lessons else some.vectors, averaged[rows]]

    return views, averaged


def _apart(together: scipy.sparse.csr_array, groups: np.ndarray, closed: np.ndarray) -> np.ndarray:
    """[G, G]: the groups that must not be joined."""
    closed = np.bincount(groups, closed) > 0
    apart = closed[:, None] & closed
    left, right = (groups[end] for end in together.nonzero())
    apart[left, right] = apart[right, left] = True
    return apart


def _cut_all(trees: list[tuple[np.ndarray, np.ndarray, np.ndarray]], cutoff: float, size: int) -> np.ndarray:
    people, count = np.empty(size, np.int64), 0
    for rows, tree, leaves in trees:
        people[rows] = count + people_linkage.cut(tree, cutoff)[leaves]
        count = people[rows].max() + 1
    return people


def _spread_over_groups(groups: np.ndarray) -> np.ndarray:
    """Ascending rows: all of a small group, and evenly spaced ones of a large one."""
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    place = np.arange(len(groups)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return np.sort(order[place * _ROWS_A_GROUP % sizes[groups[order]] < _ROWS_A_GROUP])


def _look_alikes(vectors: np.ndarray, groups: np.ndarray, rows: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    """Cuts `rows` by k-means, again and again, into blocks of whole groups."""
    _, members, sizes = np.unique(groups[rows], return_inverse=True, return_counts=True)
    weight = int(sizes.clip(max=_ROWS_A_GROUP).sum())
    if weight <= 1.5 * _BLOCK_ROWS:
        yield rows
        return
    count = min(weight // _BLOCK_ROWS + 1, _BRANCHES)
    centres = prototypes(vectors[np.random.default_rng(seed).permutation(rows)[: 200 * count]], count)
    scores = np.concatenate([vectors[rows[part]].astype(np.float32) @ centres.T for part in blocks(len(rows))])
    cells = group_sums(scores, members).argmax(axis=1)
    del scores
    if np.bincount(cells).max() > 0.9 * len(cells):  # Copies of one picture cannot be told apart.
        cells = np.arange(len(cells)) < len(cells) // 2
    for cell in np.unique(cells):
        yield from _look_alikes(vectors, groups, rows[cells[members] == cell], seed)


def _without_cameras(crowd: Crowd) -> np.ndarray:
    """Unit vectors less their camera's mean: enough to tell who is worth a closer look."""
    vectors, cameras = crowd.vectors.astype(np.float32), _numbered(crowd.cameras)
    sums = group_sums(vectors, cameras) + _PRIOR_ROWS * vectors.mean(axis=0)
    return unit_length(vectors - (sums / np.float32(np.bincount(cameras)[:, None] + _PRIOR_ROWS))[cameras])


def _starting_groups(people: np.ndarray) -> np.ndarray:
    """Each row of no person is a group of its own."""
    return _numbered(np.where(people >= 0, people, -1 - np.arange(len(people))))


def _numbered(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels, return_inverse=True)[1]
