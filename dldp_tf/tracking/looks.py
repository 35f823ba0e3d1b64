"""Picks the frames worth a look, and detects and embeds the people in them on every core."""

import dataclasses
import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from dldp_tf.data.boxes import Detections, cut_out
from dldp_tf.detection.detector import Detector
from dldp_tf.runtime.interpreters import usable_cores
from dldp_tf.runtime.model import Model
from dldp_tf.tracking.attention import Lookout, Search, cells_under
from dldp_tf.video.frames import Frame
from dldp_tf.video.motion import MotionGate

_DECODED_AHEAD = 3  # looks


@dataclasses.dataclass(frozen=True, eq=False)
class Candidates:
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
    people: Candidates

    def changed_share(self, box: np.ndarray) -> float:
        return float(cells_under(box, self.changed, self.size).mean())


def look_at(frames: Iterable[Frame], detector: Detector, model: Model, min_motion: float) -> Iterator[Look]:
    """One look for each frame, in order. The detector runs only once `min_motion` of the picture has changed."""
    ahead = 2 * usable_cores()
    # Looks wait here while the detector works ahead. Still ones hold no pixels, so many of them may wait.
    waiting: deque[tuple[Future[Candidates], Callable[[Candidates], Look], bool]] = deque()
    gate, attention, busy = MotionGate(min_motion), Lookout(detector.min_score, ahead), 0
    pool = ThreadPoolExecutor(usable_cores())
    try:
        for frame in _decoded_ahead(iter(frames)):
            motion = gate.compare(frame, force=attention.is_overdue(frame.time))
            if motion.first:
                attention = Lookout(detector.min_score, ahead)
            if motion.passed:
                search = attention.plan(frame.time, frame.size, motion.changed) if min_motion else Search()
                people = pool.submit(_find_people, frame, search, detector, model)
                attention.expect(functools.partial(_detections, people), motion.changed)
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


def _decoded_ahead(frames: Iterator[Frame]) -> Iterator[Frame]:
    """Keeps the decoder at work while the caller tracks."""
    frame = next(frames, None)  # Reaching the first may take long, and only this thread can be interrupted.
    decoder = ThreadPoolExecutor(1)
    try:
        coming = deque(decoder.submit(next, frames, None) for _ in range(_DECODED_AHEAD))
        while frame:
            yield frame
            frame = coming.popleft().result()
            coming.append(decoder.submit(next, frames, None))
    finally:
        decoder.shutdown(cancel_futures=True)


def people_in(frame: Frame, found: Detections, min_score: float, model: Model) -> Candidates:
    crops = [cut_out(frame.pixels, box) for box in found.boxes[found.scores >= min_score]]
    features = np.zeros((len(found), model.card.experts * model.card.dimensions), np.float32)
    features[: len(crops)] = model.embed(crops).side_by_side()
    return Candidates(found, crops, features)


def _find_people(frame: Frame, search: Search, detector: Detector, model: Model) -> Candidates:
    pixels = frame.resized(*detector.working_size(*frame.size, search.shortest))
    found = detector.candidates(pixels, frame.number, size=frame.size, wanted=search.wanted, shortest=search.shortest)
    return people_in(frame, found, detector.min_score, model)


def _detections(people: Future[Candidates]) -> Detections:
    return people.result().detections
