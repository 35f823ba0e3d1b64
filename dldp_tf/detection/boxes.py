"""Boxes are [x, y, width, height] in pixels, from the top left corner of the upright picture."""

import dataclasses
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike


@dataclasses.dataclass(frozen=True, eq=False)
class Detections:
    boxes: np.ndarray  # [N, 4]
    scores: np.ndarray  # [N]

    @classmethod
    def from_rows(cls, rows: ArrayLike) -> Self:
        """From rows of x, y, width, height, score."""
        table = np.asarray(rows, float).reshape(-1, 5)
        return cls(table[:, :4], table[:, 4])

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(self.boxes[rows], self.scores[rows])

    def inside(self, width: int, height: int) -> Self:
        """Cuts the boxes to a picture and drops those with less than a pixel in it."""
        boxes = from_corners(corners(self.boxes).clip(0, [width, height] * 2))
        return type(self)(boxes, self.scores)[(boxes[:, 2:] >= 1).all(axis=1)]

    def without_duplicates(self, most_overlap: float) -> Self:
        """Non-maximum suppression. The result is sorted, best first."""
        overlaps = iou(self.boxes, self.boxes)
        kept: list[int] = []
        for row in np.argsort(-self.scores, kind="stable").tolist():
            if not (overlaps[row, kept] > most_overlap).any():
                kept.append(row)
        return self[kept]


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


def cut_out(pixels: np.ndarray, box: ArrayLike) -> np.ndarray:
    """A copy of the part of a picture under a box; empty if the box lies outside."""
    left, top, right, bottom = np.floor(corners(np.asarray(box, float)) + 0.5).clip(0).astype(int)
    return pixels[top:bottom, left:right].copy()
