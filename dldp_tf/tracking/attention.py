"""Learns from earlier looks where the detector must search, and for how small a person."""

import dataclasses
import math
from collections import deque
from collections.abc import Callable

import numpy as np

from dldp_tf.data.boxes import Detections, corners

_LONGEST_REST = 30  # seconds after which the whole frame is searched, whatever has moved
_DETAIL_SECONDS = 2  # and after which it is searched in full detail, however tall people have been
_MEMORY_SECONDS = 600  # for so long, a short person makes another one likely
_SLIMNESS = 2.5  # a standing person's height over their width


@dataclasses.dataclass(frozen=True, eq=False)
class Search:
    """As `Detector.candidates` takes them."""

    wanted: np.ndarray | None = None
    shortest: float = 0


class Lookout:
    """The detector works up to `lag` looks ahead. Only older ones count, so no race decides what is searched."""

    def __init__(self, min_score: float, lag: int) -> None:
        self._min_score = min_score
        self._latest: deque[tuple[Callable[[], Detections], np.ndarray]] = deque(maxlen=lag + 1)
        self._searched_all = self._searched_closely = -math.inf
        self._shortest: deque[tuple[float, float]] = deque()  # times and heights, both rising

    def is_overdue(self, time: float) -> bool:
        return time - self._searched_all >= _LONGEST_REST

    def plan(self, time: float, size: tuple[int, int], changed: np.ndarray) -> Search:
        if len(self._latest) != self._latest.maxlen or self.is_overdue(time):
            self._searched_all = self._searched_closely = time
            return Search()
        found = self._latest[0][0]()
        wanted = np.any([changed, *(earlier for _, earlier in self._latest)], axis=0)
        for box in found.boxes[found.scores >= self._min_score / 2]:
            cells_under(box, wanted, size)[:] = True
        # The box of someone half hidden is short, but as wide as they are.
        heights = (found.boxes[found.scores >= self._min_score, 2:] * [_SLIMNESS, 1]).max(axis=1)
        shortest = self._note(time, float(heights.min(initial=math.inf)))
        if time - self._searched_closely >= _DETAIL_SECONDS or shortest == math.inf:
            self._searched_closely, shortest = time, 0
        return Search(wanted, shortest)

    def expect(self, found: Callable[[], Detections], changed: np.ndarray) -> None:
        """After each plan: how to get what that search finds, once it has finished."""
        self._latest.append((found, changed))

    def _note(self, time: float, height: float) -> float:
        """Returns the least height in memory."""
        while self._shortest and self._shortest[-1][1] >= height:
            self._shortest.pop()
        self._shortest.append((time, height))
        while self._shortest[0][0] < time - _MEMORY_SECONDS:
            self._shortest.popleft()
        return self._shortest[0][1]


def cells_under(box: np.ndarray, mask: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """A view of the part of a coarse mask that a box touches, in a frame of this size."""
    left, top, right, bottom = (corners(box) * np.tile(np.divide(mask.shape[::-1], size), 2)).astype(int)
    return mask[top : bottom + 1, left : right + 1]
