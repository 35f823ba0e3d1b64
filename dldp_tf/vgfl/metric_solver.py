"""Fits a positive semi-definite metric to softly labelled pairs, by accelerated proximal gradient steps."""

import dataclasses

import numpy as np
import scipy.linalg
import scipy.sparse
from scipy.special import expit

_PAIRS_AT_ONCE = 512  # keeps the gathered rows in the cache


def softplus(values: np.ndarray) -> np.ndarray:
    """log(1 + e^x); several times faster than `np.logaddexp`."""
    return np.maximum(values, 0) + np.log1p(np.exp(-np.abs(values)))


@dataclasses.dataclass(frozen=True, eq=False)
class Pairs:
    ends: np.ndarray  # [P, 2] row numbers
    labels: np.ndarray  # [P]: above 0 for a match, -1 otherwise

    def weights(self) -> np.ndarray:
        """Matches and others count the same in all, however few the matches are."""
        positive = (self.labels > 0).astype(np.int64)
        return 1 / np.bincount(positive)[positive]


class MetricSolver:
    """Minimises the weighted sum of softplus(label x (distance - margin)). Its momentum lasts from fit to fit."""

    def __init__(self, points: np.ndarray, margin: float) -> None:
        self._points = points
        self._margin = margin
        self.metric = self._previous = np.eye(points.shape[1], dtype=points.dtype)
        self._momentum = 0.0
        self._curvature = 2.0**-8

    def factor(self) -> np.ndarray:
        """The symmetric square root of the metric."""
        values, vectors = np.linalg.eigh(self.metric)
        return (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T

    def fit(self, pairs: Pairs, steps: int) -> None:
        if not (pairs.labels > 0).any() or not self.metric.size:
            return
        weights = pairs.weights()

        def loss(distances: np.ndarray) -> float:
            return float(weights @ softplus(pairs.labels * (distances - self._margin)))

        now, before = self._distances(self.metric, pairs), self._distances(self._previous, pairs)
        for _ in range(steps):
            momentum = (1 + (1 + 4 * self._momentum**2) ** 0.5) / 2
            reach = (self._momentum - 1) / momentum
            # Distances are linear in the metric, so they extrapolate with it.
            ahead, distances = self.metric + reach * (self.metric - self._previous), now + reach * (now - before)
            slopes = weights * pairs.labels * expit(pairs.labels * (distances - self._margin))
            gradient, start = self._gradient(slopes, pairs), loss(distances)
            while True:
                candidate = _nearest_semi_definite(ahead - gradient / self._curvature)
                step, reached = candidate - ahead, self._distances(candidate, pairs)
                bound = start + np.vdot(gradient, step) + self._curvature / 2 * np.vdot(step, step)
                if loss(reached) <= bound + 1e-6:  # Without the slack, rounding could double the curvature for ever.
                    break
                self._curvature *= 2
            self._previous, self.metric, self._momentum = self.metric, candidate, momentum
            before, now = now, reached

    def _distances(self, metric: np.ndarray, pairs: Pairs) -> np.ndarray:
        mapped = self._points @ metric
        lengths = np.vecdot(mapped, self._points)
        parts = np.split(pairs.ends, range(_PAIRS_AT_ONCE, len(pairs.ends), _PAIRS_AT_ONCE))
        products = np.concatenate([np.vecdot(mapped[part[:, 0]], self._points[part[:, 1]]) for part in parts])
        return lengths[pairs.ends[:, 0]] + lengths[pairs.ends[:, 1]] - 2 * products

    def _gradient(self, slopes: np.ndarray, pairs: Pairs) -> np.ndarray:
        """The sum of slope x (x - z)(x - z)^T, through the Laplacian of the graph of pairs."""
        points, (left, right) = self._points, pairs.ends.T
        degrees = np.bincount(left, slopes, len(points)) + np.bincount(right, slopes, len(points))
        edges = scipy.sparse.coo_array((slopes.astype(points.dtype), (left, right)), shape=(len(points),) * 2)
        half = points.T @ (points * (degrees[:, None] / 2).astype(points.dtype) - edges @ points)
        return half + half.T


def _nearest_semi_definite(matrix: np.ndarray) -> np.ndarray:
    values, vectors = scipy.linalg.eigh(matrix, driver="evd", check_finite=False)
    return (vectors * np.maximum(values, 0)) @ vectors.T
