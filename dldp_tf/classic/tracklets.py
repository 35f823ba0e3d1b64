"""The frame features of many tracklets, and the ways to pool and compare them."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
import scipy.sparse

from dldp_tf.errors import InputError

_BLOCK_FRAMES = 2048


def numbered(labels: Iterable[Any]) -> np.ndarray:
    """Labels as numbers from 0, in order of first appearance."""
    numbers: dict[Any, int] = {}
    return np.array([numbers.setdefault(label, len(numbers)) for label in labels], dtype=np.int64)


def group_sums(rows: np.ndarray, groups: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The weighted sum [G, ...] of the rows of each group, for groups numbered from 0."""
    weights = np.ones(len(rows), rows.dtype) if weights is None else weights.astype(rows.dtype)
    return scipy.sparse.csr_array((weights, (groups, np.arange(len(rows))))) @ rows


def group_means(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return group_sums(rows, groups, 1 / np.bincount(groups)[groups])


def squared_lengths(rows: np.ndarray) -> np.ndarray:
    return np.einsum("nd,nd->n", rows, rows)


def squared_distances(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    distances = -2 * left @ right.T
    distances += squared_lengths(left)[:, None]
    distances += squared_lengths(right)
    return np.maximum(distances, 0, out=distances)


def runs_of(lengths: np.ndarray) -> list[slice]:
    """Runs of whole tracklets with about two thousand frames each, which bound the memory of work on frames."""
    firsts = np.unique(np.cumsum(lengths) // _BLOCK_FRAMES, return_index=True)[1]
    return [slice(start, stop) for start, stop in itertools.pairwise([*firsts, len(lengths)])]


@dataclasses.dataclass(frozen=True, eq=False)
class Tracklets:
    """T tracklets, one after another. Who they show is not here, so what learns from this cannot know it."""

    frames: np.ndarray  # [F, D] float32, each tracklet in time order
    lengths: np.ndarray  # [T]
    cameras: np.ndarray  # [T], numbered from 0

    def __post_init__(self) -> None:
        if self.frames.ndim != 2 or len(self.frames) != self.lengths.sum() or len(self.lengths) != len(self.cameras):
            raise InputError(
                f"frames has shape {self.frames.shape}, with {len(self.lengths)} lengths that add up to "
                f"{self.lengths.sum()} and {len(self.cameras)} cameras; expected a row a frame and a camera a tracklet."
            )
        if not len(self.lengths) or self.lengths.min() < 1:
            raise InputError("expected at least one tracklet, and at least one frame in each.")
        if len(bad := np.flatnonzero(~np.isfinite(self.frames.sum(axis=1)))):
            raise InputError(f"frame {bad[0]} holds NaN or infinity; expected finite features.")

    @classmethod
    def of(cls, tracklets: Sequence[np.ndarray], cameras: Sequence[Any]) -> Self:
        """From one array [frames, D] and one camera name for each tracklet."""
        frames = np.concatenate(tracklets, dtype=np.float32) if len(tracklets) else np.empty((0, 0), np.float32)
        return cls(frames, np.array([len(tracklet) for tracklet in tracklets], np.int64), numbered(cameras))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Joins runs of tracklets whose cameras are numbered alike."""
        return cls(
            *(np.concatenate([getattr(part, field.name) for part in parts]) for field in dataclasses.fields(cls))
        )

    def __len__(self) -> int:
        return len(self.lengths)

    @functools.cached_property
    def bounds(self) -> np.ndarray:
        """Tracklet t has the frames from `bounds[t]` up to `bounds[t + 1]`."""
        return np.concatenate([[0], np.cumsum(self.lengths)])

    @functools.cached_property
    def owners(self) -> np.ndarray:
        """The tracklet [F] of each frame."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def __getitem__(self, chosen: slice | np.ndarray) -> Self:
        """A run of tracklets, without copying, or those with the given numbers."""
        lengths, starts = self.lengths[chosen], self.bounds[:-1][chosen]
        if isinstance(chosen, slice):
            frames = self.frames[starts[0] : starts[0] + lengths.sum()]
        else:
            frames = self.frames[np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())]
        return type(self)(frames, lengths, self.cameras[chosen])

    def blocks(self) -> Iterator[tuple[slice, Self]]:
        return ((run, self[run]) for run in runs_of(self.lengths))

    def sample(self, frames: int, seed: int) -> Self:
        """Random whole tracklets with about that many frames, or all of them."""
        if len(self.frames) <= frames:
            return self
        order = np.random.default_rng(seed).permutation(len(self))
        return self[np.sort(order[: np.searchsorted(np.cumsum(self.lengths[order]), frames) + 1])]

    def with_frames(self, frames: np.ndarray) -> Self:
        return dataclasses.replace(self, frames=frames)

    def with_vectors(self, vectors: np.ndarray) -> Self:
        """Each tracklet as the single frame given in `vectors` [T, D]."""
        return type(self)(vectors, np.ones(len(self), np.int64), self.cameras)

    def pool(self, pooling: str = "mean") -> np.ndarray:
        """One vector a tracklet [T, D]: the mean, min or max of each value over its frames."""
        if pooling == "mean":
            return group_means(self.frames, self.owners)
        return {"min": np.minimum, "max": np.maximum}[pooling].reduceat(self.frames, self.bounds[:-1])

    def spreads(self) -> np.ndarray:
        """The mean squared distance [T] of each tracklet's frames from their mean."""
        return np.maximum(group_means(squared_lengths(self.frames), self.owners) - squared_lengths(self.pool()), 0)


def mean_set_distances(left: Tracklets, right: Tracklets) -> np.ndarray:
    """The mean squared distance [L, R] over all pairs of frames, which needs no pair to be listed."""
    return squared_distances(left.pool(), right.pool()) + left.spreads()[:, None] + right.spreads()


def min_set_distances(left: Tracklets, right: Tracklets) -> np.ndarray:
    """The squared distance [L, R] of the closest pair of frames."""
    distances = np.empty((len(left), len(right)), np.float32)
    for (rows, some), (columns, others) in itertools.product(left.blocks(), right.blocks()):
        closest = np.minimum.reduceat(squared_distances(some.frames, others.frames), others.bounds[:-1], axis=1)
        distances[rows, columns] = np.minimum.reduceat(closest, some.bounds[:-1], axis=0)
    return distances
