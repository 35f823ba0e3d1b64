"""What every detector offers."""

import abc

import numpy as np

from dldp_tf.detection.boxes import Detections

LEAST_SCORE = 0.1  # networks report no candidate below this


class Detector(abc.ABC):
    """Finds people. Safe to call from several threads.

    `place` says which picture the pixels are, for boxes from a file: a scene's path or name, or a frame's number.
    """

    min_score: float  # a candidate with this score counts as a person
    looks_up = False  # the boxes were found beforehand, so skipping frames saves nothing

    def detect(self, pixels: np.ndarray, place: str | int = "") -> Detections:
        """The people in an RGB picture, best first."""
        found = self.candidates(pixels, place)
        return found[found.scores >= self.min_score]

    def candidates(self, pixels: np.ndarray, place: str | int = "") -> Detections:
        """Doubtful boxes too, for tracking and for sweeping the threshold; best first."""
        found = self._find(pixels, place).inside(pixels.shape[1], pixels.shape[0])
        return found[np.argsort(-found.scores, kind="stable")]

    @abc.abstractmethod
    def _find(self, pixels: np.ndarray, place: str | int) -> Detections: ...
