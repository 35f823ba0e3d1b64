"""What every detector offers."""

import dataclasses

import numpy as np
from PIL import Image

from dldp_tf.data.boxes import Detections, corners

LEAST_SCORE = 0.1  # networks report no candidate below this
PERSON_NAMES = ("person", "people", "pedestrian", "human")  # of a class, in lower case


@dataclasses.dataclass(frozen=True, eq=False)
class View:
    """A picture to search, with what the caller knows about it. The fields are `Detector.candidates`' arguments."""

    pixels: np.ndarray
    place: str | int
    size: tuple[int, int]
    wanted: np.ndarray | None = None
    shortest: float = 0

    def wants(self, box: np.ndarray) -> bool:
        """Whether anything under a box needs a look."""
        if self.wanted is None:
            return True
        cells = corners(box) / np.tile(self.size, 2) * np.tile(self.wanted.shape[::-1], 2)
        (left, top), (right, bottom) = cells[:2].clip(0).astype(int), np.ceil(cells[2:]).astype(int)
        return bool(self.wanted[top:bottom, left:right].any())


class Detector:
    """Finds people. `load_detector` makes one, and it is safe to call from several threads.

    For a detector of your own, set `min_score` and write `_find`:

    >>> class Everything(Detector):
    ...     min_score = 0.5
    ...     def _find(self, pixels, place):
    ...         return Detections.from_rows([0, 0, pixels.shape[1], pixels.shape[0], 1.0])
    >>> Everything().detect(np.zeros((128, 64, 3), np.uint8)).boxes.tolist()
    [[0.0, 0.0, 64.0, 128.0]]

    Attributes:
        min_score: a candidate with this score counts as a person.
        looks_per_second: the rate of frames at which it is used on video, unless the user gives one.
        looks_up: the boxes were found beforehand, so skipping frames saves nothing.
    """

    min_score: float
    looks_per_second = 2.5
    looks_up = False

    def detect(self, pixels: np.ndarray, place: str | int = "") -> Detections:
        """The people in a picture, best first.

        Args:
            pixels: uint8 RGB [height, width, 3].
            place: which picture it is, for boxes from a file: a scene's path or name, or a frame's number from 1.
        """
        found = self.candidates(pixels, place)
        return found[found.scores >= self.min_score]

    def candidates(
        self,
        pixels: np.ndarray,
        place: str | int = "",
        *,
        size: tuple[int, int] | None = None,
        wanted: np.ndarray | None = None,
        shortest: float = 0,
    ) -> Detections:
        """As `detect`, with doubtful boxes too, for tracking and for sweeping the threshold.

        Args:
            pixels: the picture, or a copy at its `working_size`.
            place: as for `detect`.
            size: for such a copy, the picture's own width and height. Boxes are in the picture's own pixels.
            wanted: a coarse mask [rows, columns] over the picture. Parts where it is False may be passed over.
            shortest: the height in pixels under which nobody is expected. If it is great, less detail may be used.
        """
        view = View(pixels, place, size or (pixels.shape[1], pixels.shape[0]), wanted, shortest)
        return self._search(view).inside(*view.size).best_first()

    def working_size(self, width: int, height: int, shortest: float = 0) -> tuple[int, int]:
        """The most detail that it uses of a picture of this size, so that a decoder can do the scaling."""
        return width, height

    def listed(self, frame: int) -> bool:
        """False for a frame that a file of boxes passes over, as one with boxes on every fifth frame does."""
        return True

    def _find(self, pixels: np.ndarray, place: str | int) -> Detections:
        """Candidates in any order. A detector that scales or tiles writes `_search` instead."""
        raise NotImplementedError

    def _search(self, view: View) -> Detections:
        return self._find(view.pixels, view.place)


def resized(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """At this width and height."""
    if pixels.shape[1::-1] == size:
        return pixels
    return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR, reducing_gap=2))
