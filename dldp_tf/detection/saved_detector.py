"""A TensorFlow Object Detection SavedModel, run by `saved_model_server` in its own process."""

import json
import threading
import weakref
from pathlib import Path

import numpy as np

from dldp_tf.data.boxes import Detections, from_corners
from dldp_tf.detection.detector import LEAST_SCORE, Detector
from dldp_tf.detection.helper_process import HelperProcess


class SavedDetector(Detector):
    min_score = 0.5

    def __init__(self, folder: Path, person_class: int | None) -> None:
        person_class = 1 if person_class is None else person_class  # as in COCO's label map
        self._helper = HelperProcess("dldp_tf.detection.saved_model_server", folder.absolute(), person_class)
        weakref.finalize(self, self._helper.close)
        self._turn = threading.Lock()
        self._find(np.zeros((320, 320, 3), np.uint8), "")  # A model that does not fit fails now, before long work.

    def _find(self, pixels: np.ndarray, place: str | int) -> Detections:
        height, width = pixels.shape[:2]
        with self._turn:
            try:
                self._helper.requests.write(f"{height} {width}\n".encode() + pixels.tobytes())
                self._helper.requests.flush()
                rows = np.array(json.loads(self._helper.replies.readline())).reshape(-1, 5)
            except (BrokenPipeError, json.JSONDecodeError):
                self._helper.wait()
                raise
        found = Detections(from_corners(rows[:, [1, 0, 3, 2]] * [width, height, width, height]), rows[:, 4])
        return found[found.scores >= min(LEAST_SCORE, self.min_score)]
