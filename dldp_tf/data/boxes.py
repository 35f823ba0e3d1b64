"""Boxes are [x, y, width, height] in pixels, from the top left corner of the upright picture."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike


@dataclasses.dataclass(frozen=True, eq=False)
class Detections:
    """The boxes found in one picture. Index it like an array, with a slice, a mask or a list of rows.

    Attributes:
        boxes: [N, 4], each x, y, width and height in pixels.
        scores: [N]; higher is surer.

    >>> found = Detections.from_rows([[10, 20, 30, 80, 0.9], [12, 20, 30, 80, 0.6], [200, 20, 30, 80, 0.3]])
    >>> len(found[found.scores > 0.5])
    2
    >>> found.without_duplicates(0.5).scores.tolist()
    [0.9, 0.3]
    """

    boxes: np.ndarray
    scores: np.ndarray

    @classmethod
    def from_rows(cls, rows: ArrayLike) -> Self:
        """From rows of x, y, width, height, score."""
        table = np.asarray(rows, float).reshape(-1, 5)
        return cls(table[:, :4], table[:, 4])

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        return cls.from_rows(np.vstack([np.empty((0, 5)), *(np.column_stack([p.boxes, p.scores]) for p in parts)]))

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(self.boxes[rows], self.scores[rows])

    def best_first(self) -> Self:
        return self[np.argsort(-self.scores, kind="stable")]

    def placed(self, scale: ArrayLike, origin: ArrayLike = (0, 0)) -> Self:
        """From a scaled part of a picture to the picture. Both arguments are x, y."""
        return type(self)(self.boxes * np.tile(scale, 2) + np.append(origin, (0, 0)), self.scores)

    def inside(self, width: int, height: int) -> Self:
        """Cuts the boxes to a picture and drops those with less than a pixel in it."""
        boxes = from_corners(corners(self.boxes).clip(0, [width, height] * 2))
        return type(self)(boxes, self.scores)[(boxes[:, 2:] >= 1).all(axis=1)]

    def without_duplicates(self, most_overlap: float) -> Self:
        """Non-maximum suppression. The result is sorted, best first."""
        return self[[group[0] for group in self.duplicates(most_overlap)]]

    def duplicates(self, most_overlap: float) -> Iterator[np.ndarray]:
        """The rows of the best box and of those that overlap it by more; then likewise among the rest."""
        rows = np.argsort(-self.scores, kind="stable")
        (left, top, right, bottom), areas = corners(self.boxes).T, self.boxes[:, 2:].prod(axis=1)
        while len(rows):  # One row of `iou` at a time: the whole table would not fit for a crowd in 4K.
            best = rows[0]
            across = np.minimum(right[rows], right[best]) - np.maximum(left[rows], left[best])
            down = np.minimum(bottom[rows], bottom[best]) - np.maximum(top[rows], top[best])
            shared = np.maximum(across, 0) * down
            same = shared > most_overlap * (areas[rows] + areas[best] - shared)
            same[0] = True
            yield rows[same]
            rows = rows[~same]


def corners(boxes: np.ndarray) -> np.ndarray:
    """[..., 4] as left, top, right, bottom."""
    return np.concatenate([boxes[..., :2], boxes[..., :2] + boxes[..., 2:]], axis=-1)


def from_corners(points: np.ndarray) -> np.ndarray:
    return np.concatenate([points[..., :2], points[..., 2:] - points[..., :2]], axis=-1)


def intersection(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Shared areas [first, second]."""
    a, b = corners(first)[:, None], corners(second)[None]
    return (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(axis=-1)


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union [first, second]."""
    shared = intersection(first, second)
    return shared / np.maximum(first[:, 2:].prod(axis=1)[:, None] + second[:, 2:].prod(axis=1) - shared, 1e-9)


def covered_share(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """How much of each first box lies in each second one [first, second]."""
    return intersection(first, second) / np.maximum(first[:, 2:].prod(axis=1, keepdims=True), 1e-9)


def cut_out(pixels: np.ndarray, box: ArrayLike) -> np.ndarray:
    """A copy of the part of a picture under a box; empty if the box lies outside."""
    left, top, right, bottom = np.floor(corners(np.asarray(box, float)) + 0.5).clip(0).astype(int)
    return pixels[top:bottom, left:right].copy()
