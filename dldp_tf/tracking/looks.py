"""Picks the frames worth a look, and detects and embeds the people in them on every core."""

import dataclasses
import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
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
    size: tuple[int, int]  # of the frame
    fresh: bool  # False: nothing moved, so `people` are those of the previous look
    shift: np.ndarray  # how far the camera moved the picture since the previous look, in pixels
    people: People


def look_at(frames: Iterable[Frame], detector: Detector, model: Model, min_motion: float) -> Iterator[Look]:
    """One look for each frame, in order. The detector runs only once `min_motion` of the picture has changed."""
    cores = usable_cores()
    # Looks wait here while the detector works ahead. Still ones hold no pixels, so many of them may wait.
    waiting: deque[tuple[Future[People], Callable[[People], Look], bool]] = deque()
    busy = 0
    reference, reference_time, size = None, 0.0, None
    pool = ThreadPoolExecutor(cores)
    try:
        for frame in frames:
            if frame.size != size:
                reference, size = None, frame.size
            grey, shift = frame.grey(*thumbnail_size(*size)), np.zeros(2)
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
            waiting.append((people, functools.partial(Look, frame.number, frame.time, size, fresh, shift), fresh))
            busy += fresh
            while waiting and (busy > 2 * cores or waiting[0][0].done()):
                found, look, was_fresh = waiting.popleft()
                busy -= was_fresh
                yield look(found.result())
        for found, look, _ in waiting:
            yield look(found.result())
    finally:
        pool.shutdown(cancel_futures=True)


def _find_people(frame: Frame, detector: Detector, model: Model) -> People:
    found = detector.candidates(frame.pixels, frame.number)
    crops = [cut_out(frame.pixels, box) for box in found.boxes]
    features = np.zeros((len(found), model.card.experts * model.card.dimensions), np.float32)
    sure = int((found.scores >= detector.min_score).sum())
    features[:sure] = model.embed(crops[:sure]).side_by_side()
    return People(found, crops, features)
