"""Dynamic graph matching (Ye et al., ICCV 2017) for any number of cameras.

Each round matches the tracklets of every pair of cameras, then refits one shared metric to those matches.
"""

import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np
from scipy.optimize import linear_sum_assignment

from dldp_tf.classic.pca import principal_axes
from dldp_tf.classic.tracklets import Tracklets, group_means, squared_distances, squared_lengths
from dldp_tf.errors import InputError
from dldp_tf.progress import progress
from dldp_tf.vgfl.metric_solver import MetricSolver, Pairs, softplus
from dldp_tf.vgfl.settings import DgmSettings

_NEIGHBOURS = 5
# Beyond these sizes the metric is fitted on the main directions, and to a random share of the negatives.
_METRIC_DIMENSIONS = 300
_NEGATIVES = 20_000


@dataclasses.dataclass(frozen=True, eq=False)
class Metric:
    """A linear map that leaves everything outside `basis` as it is."""

    basis: np.ndarray  # [D, R], orthonormal
    factor: np.ndarray  # [R, R], symmetric

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return rows + (rows @ self.basis) @ ((self.factor - np.eye(len(self.factor), dtype=np.float32)) @ self.basis.T)


@dataclasses.dataclass(frozen=True, eq=False)
class Matching:
    metrics: list[Metric]  # before the first round, and after each
    matches: np.ndarray  # [M, 2]: the pairs of tracklets that the last metric matches, cheapest first


@dataclasses.dataclass(frozen=True, eq=False)
class TrackletGraph:
    """Tracklets under one metric."""

    centres: np.ndarray  # [T, D]
    spreads: np.ndarray  # [T]
    cameras: np.ndarray  # [T]

    def costs(self, neighbourhood_weight: float) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each pair of cameras: their tracklets [A] and [B], and the cost [A, B] of matching them."""
        members = [np.flatnonzero(self.cameras == camera) for camera in np.unique(self.cameras)]
        # Both costs are mean distances between two sets, so their sum is one such distance in a longer space.
        points, spreads = [], []
        for rows in members:
            centre, spread = _neighbourhoods(self.centres[rows])
            points.append(np.hstack([self.centres[rows], np.float32(neighbourhood_weight**0.5) * centre]))
            spreads.append(self.spreads[rows] + neighbourhood_weight * spread)
        for a, b in itertools.combinations(range(len(members)), 2):
            yield members[a], members[b], squared_distances(points[a], points[b]) + spreads[a][:, None] + spreads[b]


def learn_matching(tracklets: Tracklets, settings: DgmSettings) -> Matching:
    if len(np.unique(tracklets.cameras)) < 2:
        raise InputError("the training tracklets come from one camera; matching across cameras needs at least two.")
    centres, spreads = tracklets.pool(), tracklets.spreads()
    graph = TrackletGraph(centres, spreads, tracklets.cameras)
    sums = np.array([(cost.sum(), cost.size) for _, _, cost in graph.costs(settings.neighbourhood_weight)]).sum(axis=0)
    # The loss depends on the features' scale, so costs are brought to a fixed mean, which is also the loss's margin.
    scale = np.float32(settings.mean_cost / max(sums[0] / sums[1], 1e-12))
    # Every gradient lies in the span of the centres, so the metric stays the identity outside it.
    basis = principal_axes(centres, _METRIC_DIMENSIONS)
    solver = MetricSolver((centres - centres.mean(axis=0)) @ basis * scale**0.5, settings.mean_cost)
    offsets = np.concatenate([(part.frames - centres[run][part.owners]) @ basis for run, part in tracklets.blocks()])
    spreads_outside = spreads - group_means(squared_lengths(offsets), tracklets.owners)
    random = np.random.default_rng(0)
    metrics = [Metric(basis, solver.factor())]
    for _ in progress(range(settings.rounds), label="matching", unit="rounds"):
        pairs, _ = label_pairs(graph, scale, settings, random)
        solver.fit(pairs, settings.metric_steps)
        metrics.append(Metric(basis, solver.factor()))
        spreads_inside = group_means(squared_lengths(offsets @ metrics[-1].factor), tracklets.owners)
        graph = TrackletGraph(metrics[-1](centres), spreads_outside + spreads_inside, tracklets.cameras)
    return Matching(metrics, label_pairs(graph, scale, settings, random)[1])


def label_pairs(
    graph: TrackletGraph, scale: float | np.floating, settings: DgmSettings, random: np.random.Generator
) -> tuple[Pairs, np.ndarray]:
    """The pairs to fit the metric to, and the matches [M, 2] among them, cheapest first."""
    sizes = np.bincount(graph.cameras)
    share = _NEGATIVES / ((sizes.sum() ** 2 - sizes @ sizes) / 4)  # About half of all pairs are hard negatives.
    ends, labels, costs = [], [], []
    for left, right, cost in graph.costs(settings.neighbourhood_weight):
        gaps = softplus(scale * cost - settings.mean_cost)
        label = soft_labels(gaps, *(assign(gaps, gaps.mean()) if settings.unmatched == "mean" else clear_matches(cost)))
        rows, columns = np.nonzero((label > 0) | ((label < 0) & (random.random(label.shape, np.float32) < share)))
        ends.append(np.column_stack([left[rows], right[columns]]))
        labels.append(label[rows, columns])
        costs.append(gaps[rows, columns])
    pairs = Pairs(np.concatenate(ends), np.concatenate(labels))
    positive = pairs.labels > 0
    return pairs, pairs.ends[positive][np.argsort(np.concatenate(costs)[positive], kind="stable")]


def assign(costs: np.ndarray, unmatched_cost: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the cheapest one-to-one matching, where a row may stay unmatched at a price."""
    rows, columns = linear_sum_assignment(np.minimum(costs, unmatched_cost))
    taken = costs[rows, columns] < unmatched_cost
    return rows[taken], columns[taken]


def clear_matches(costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Like `assign`, at the price of the typical runner-up, who is a stranger or a second sighting.

    The paper's price is the mean cost. Among many candidates some stranger is nearly always cheaper than that.
    """
    if min(costs.shape) < 2:
        return assign(costs, costs.mean())
    # Some tracklets are close to everyone and some to no one, which says nothing about who matches whom.
    relative = costs - costs.mean(axis=0) - costs.mean(axis=1, keepdims=True)
    choices = relative if costs.shape[1] >= costs.shape[0] else relative.T
    return assign(relative, np.median(np.partition(choices, 1, axis=1)[:, 1]))


def soft_labels(gaps: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Labels [A, B] of a matching: a confidence above 0.5 for a match, -1 for a hard negative, else 0."""
    labels = np.where(gaps <= gaps.mean(), np.float32(-1), np.float32(0))
    confidence = np.exp(-gaps[rows, columns] / np.maximum(gaps[rows].max(axis=1), 1e-12))
    labels[rows, columns] = np.where((confidence > 0.5) & (labels[rows, columns] < 0), confidence, 0)
    return labels


def _neighbourhoods(centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean [T, D] and the spread [T] of each tracklet's nearest others in its camera."""
    count = min(_NEIGHBOURS, len(centres) - 1)
    if not count:
        return centres, np.zeros(1, np.float32)
    distances = squared_distances(centres, centres)
    np.fill_diagonal(distances, np.inf)
    nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
    means = centres[nearest].mean(axis=1)
    return means, squared_lengths(centres)[nearest].mean(axis=1) - squared_lengths(means)
