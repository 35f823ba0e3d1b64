"""Picks the frames worth a look, and detects and embeds the people in them on every core."""

import dataclasses
import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from dldp_tf.detection.boxes import Detections, corners, cut_out
from dldp_tf.detection.detector import Detector
from dldp_tf.runtime.interpreters import usable_cores
from dldp_tf.runtime.model import Model
from dldp_tf.video.frames import Frame
from dldp_tf.video.motion import MotionGate

_LONGEST_REST = 30  # seconds after which the detector searches the whole frame, whatever has moved


@dataclasses.dataclass(frozen=True, eq=False)
class People:
    """The candidates in one frame, best first."""

    detections: Detections
    crops: list[np.ndarray]  # of the sure boxes
    features: np.ndarray  # [N, K * D], unit length; zero for a doubtful box, which is not embedded


@dataclasses.dataclass(frozen=True, eq=False)
class Look:
    frame: int
    time: float
    size: tuple[int, int]  # of the frame
    fresh: bool  # False: nothing moved, so `people` are those of the previous look
    shift: np.ndarray  # how far the camera moved the picture since the previous look, in pixels
    changed: np.ndarray  # a coarse mask [rows, columns] of what differs from the previous fresh look
    people: People

    def changed_share(self, box: np.ndarray) -> float:
        return float(_cells_under(box, self.changed, self.size).mean())


def look_at(frames: Iterable[Frame], detector: Detector, model: Model, min_motion: float) -> Iterator[Look]:
    """One look for each frame, in order. The detector runs only once `min_motion` of the picture has changed."""
    ahead = 2 * usable_cores()
    # Looks wait here while the detector works ahead. Still ones hold no pixels, so many of them may wait.
    waiting: deque[tuple[Future[People], Callable[[People], Look], bool]] = deque()
    # The oldest of these is always finished, so what is searched does not depend on which thread was faster.
    latest: deque[tuple[Future[People], np.ndarray]] = deque(maxlen=ahead + 1)
    gate, busy, searched_all = MotionGate(min_motion), 0, -np.inf
    pool = ThreadPoolExecutor(usable_cores())
    try:
        for frame in frames:
            overdue = frame.time - searched_all >= _LONGEST_REST
            motion = gate.compare(frame, force=overdue)
            if motion.first:
                latest.clear()
            if motion.passed:
                wanted = None
                if overdue or not min_motion or len(latest) <= ahead:
                    searched_all = frame.time
                else:
                    wanted = np.any([motion.changed, *(changed for _, changed in latest)], axis=0)
                    found = latest[0][0].result().detections
                    for box in found.boxes[found.scores >= detector.min_score / 2]:
                        _cells_under(box, wanted, frame.size)[:] = True
                people = pool.submit(_find_people, frame, wanted, detector, model)
                latest.append((people, motion.changed))
            facts = frame.number, frame.time, frame.size, motion.passed, motion.shift, motion.changed
            waiting.append((people, functools.partial(Look, *facts), motion.passed))
            busy += motion.passed
            while waiting and (busy > ahead or waiting[0][0].done()):
                pending, look, fresh = waiting.popleft()
                busy -= fresh
                yield look(pending.result())
        for pending, look, _ in waiting:
            yield look(pending.result())
    finally:
        pool.shutdown(cancel_futures=True)


def people_in(frame: Frame, found: Detections, min_score: float, model: Model) -> People:
    crops = [cut_out(frame.pixels, box) for box in found.boxes[found.scores >= min_score]]
    features = np.zeros((len(found), model.card.experts * model.card.dimensions), np.float32)
    features[: len(crops)] = model.embed(crops).side_by_side()
    return People(found, crops, features)


def _find_people(frame: Frame, wanted: np.ndarray | None, detector: Detector, model: Model) -> People:
    pixels = frame.resized(*detector.working_size(*frame.size))
    found = detector.candidates(pixels, frame.number, size=frame.size, wanted=wanted)
    return people_in(frame, found, detector.min_score, model)


def _cells_under(box: np.ndarray, mask: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """A view of the part of a mask that a box touches."""
    left, top, right, bottom = (corners(box) * np.tile(np.divide(mask.shape[::-1], size), 2)).astype(int)
    return mask[top : bottom + 1, left : right + 1]
