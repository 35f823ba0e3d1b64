"""Picks the frames worth a look, and detects and embeds the people in them on every core."""

import dataclasses
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from dldp_tf.detection.boxes import Detections, cut_out
from dldp_tf.detection.detector import Detector
from dldp_tf.runtime.interpreters import usable_cores
from dldp_tf.runtime.model import Model
from dldp_tf.video.decoding import Frame
from dldp_tf.video.motion import camera_shift, changed_share, thumbnail_size

_LONGEST_REST = 30  # seconds of stillness after which the detector runs anyway


@dataclasses.dataclass(frozen=True, eq=False)
class People:
    """The candidates in one frame."""

    detections: Detections
    crops: list[np.ndarray]
    features: np.ndarray  # [N, K * D], unit length; zero for a doubtful box, which is not embedded


@dataclasses.dataclass(frozen=True, eq=False)
class Look:
    frame: int
    time: float
    people: People
    fresh: bool  # False: nothing moved, so `people` are those of the previous look
    shift: np.ndarray  # how far the camera moved the picture since the previous look, in pixels


def spaced(frames: Iterable[Frame], period: float) -> Iterator[Frame]:
    """The first frame, the last, and between them the one nearest to `period` seconds after each choice."""
    chosen = previous = None
    for frame in frames:
        if not chosen or not previous or frame.time + (frame.time - previous.time) / 2 >= chosen.time + period - 1e-6:
            chosen = frame
            yield frame
        previous = frame
    if previous and previous is not chosen:
        yield previous


def look_at(
    frames: Iterable[Frame], size: tuple[int, int], detector: Detector, model: Model, min_motion: float
) -> Iterator[Look]:
    """One look for each frame, in order. The detector runs only once `min_motion` of the picture has changed."""
    small = thumbnail_size(*size)
    cores = usable_cores()
    # Looks wait here while the detector works ahead. Still ones hold no pixels, so many of them may wait.
    waiting: deque[tuple[int, float, Future[People], bool, np.ndarray]] = deque()
    busy = 0
    reference, reference_time = None, 0.0
    pool = ThreadPoolExecutor(cores)
    try:
        for frame in frames:
            grey, shift = frame.grey(*small), np.zeros(2)
            fresh = (
                reference is None
                or frame.time - reference_time >= _LONGEST_REST
                or changed_share(reference, grey) >= min_motion
            )
            if fresh:
                if reference is not None:
                    shift = camera_shift(reference, grey) * size
                reference, reference_time = grey, frame.time
                people = pool.submit(_find_people, frame, detector, model)
            waiting.append((frame.number, frame.time, people, fresh, shift))
            busy += fresh
            while waiting and (busy > 2 * cores or waiting[0][2].done()):
                number, time, found, was_fresh, moved = waiting.popleft()
                busy -= was_fresh
                yield Look(number, time, found.result(), was_fresh, moved)
        for number, time, found, was_fresh, moved in waiting:
            yield Look(number, time, found.result(), was_fresh, moved)
    finally:
        pool.shutdown(cancel_futures=True)


def _find_people(frame: Frame, detector: Detector, model: Model) -> People:
    found = detector.candidates(frame.pixels, frame.number)
    crops = [cut_out(frame.pixels, box) for box in found.boxes]
    features = np.zeros((len(found), model.card.experts * model.card.dimensions), np.float32)
    sure = int((found.scores >= detector.min_score).sum())
    features[:sure] = model.embed(crops[:sure]).side_by_side()
    return People(found, crops, features)
