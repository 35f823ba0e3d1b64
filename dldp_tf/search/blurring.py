"""Blurs everyone but one person. Detected people are blurred, and so is all that moves, as detectors miss some."""

import bisect
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from dldp_tf.data.boxes import Detections, corners
from dldp_tf.detection.detector import Detector
from dldp_tf.search.bystanders import HEAD, LOST, Look, bystanders, others_among

if TYPE_CHECKING:
    from dldp_tf.video.decoding import Frame

_LOOKS_A_SECOND = 5
_LINGER = 0.5  # seconds for which a box stays blurred, before and after, to bridge a missed detection
_DOUBT = 0.5  # of the detector's threshold: a doubtful person is blurred too
_MARGIN = 0.08  # around a box, in body heights
_CELLS_A_BODY = 10  # a face is about one cell
_LEAST_CELLS_A_FRAME = 40
_MOTION_SIZE = (240, 135)
_MOTION_LEVELS = 14  # of 255
_MOST_BACKGROUND_FRAMES = 48


@dataclass(frozen=True)
class Survey:
    """Who is where in a stretch of video, and what the place looks like when empty."""

    times: list[float]
    people: list[Detections]  # at each time; 1 is the score from which the detector is sure
    background: np.ndarray  # grey, shrunken


def people_in(pixels: np.ndarray, place: str | int, detector: Detector) -> Detections:
    """Doubtful ones too, with a score of 1 for those that count as people."""
    found = detector.candidates(pixels, place)
    found = found[found.scores >= min(detector.min_score, _DOUBT * detector.min_score)]
    return Detections(found.boxes, (found.scores >= detector.min_score).astype(float))


def survey(frames: Iterable["Frame"], detector: Detector) -> Survey:
    period = 0 if detector.looks_up else 1 / _LOOKS_A_SECOND
    times: list[float] = []
    people, greys, stride = [], [], 1
    for frame in frames:
        if times and frame.time < times[-1] + period - 1e-3:
            continue
        if len(times) % stride == 0:
            greys.append(_grey(Image.fromarray(frame.pixels)))
        if len(greys) > _MOST_BACKGROUND_FRAMES:
            greys, stride = greys[::2], 2 * stride
        times.append(frame.time)
        people.append(people_in(frame.pixels, frame.number, detector))
    return Survey(times, people, np.median(greys, axis=0) if greys else np.zeros(_MOTION_SIZE[::-1]))


def others_in(frames: Iterable["Frame"], around: Survey, subjects: Sequence[np.ndarray | None]) -> list[Detections]:
    """Everyone but the subject at each of the survey's times, from its frames and the subject's box at those times."""

    def motion() -> Iterator[np.ndarray]:
        remaining = iter(frames)
        for time in around.times:
            image = Image.fromarray(next(frame for frame in remaining if frame.time >= time).pixels)
            yield np.asarray(_moving(image, around).resize(image.size, Image.Resampling.NEAREST))

    return bystanders([Look(*look) for look in zip(around.times, subjects, around.people, strict=True)], motion())


def blurred_frame(
    image: Image.Image, time: float, subject: np.ndarray | None, around: Survey, others: Sequence[Detections]
) -> Image.Image:
    """`others` holds everyone but the subject, for each of the survey's times."""
    nearby = others[bisect.bisect_left(around.times, time - _LINGER) : bisect.bisect(around.times, time + _LINGER)]
    before, after = bisect.bisect(around.times, time + 1e-4) - 1, bisect.bisect_left(around.times, time - 1e-4)
    mask = _moving(image, around).convert("L").filter(ImageFilter.BoxBlur(2)).point(lambda level: 255 * (level > 25))
    return _blurred(
        image, mask.resize(image.size, Image.Resampling.NEAREST), subject, nearby, others[max(before, 0) : after + 1]
    )


def blurred_still(image: Image.Image, subject: np.ndarray, people: Detections) -> Image.Image:
    others = [others_among(people, subject)]
    return _blurred(image, Image.new("L", image.size), subject, others, others)


def _blurred(
    image: Image.Image,
    mask: Image.Image,
    subject: np.ndarray | None,
    nearby: Sequence[Detections],
    present: Sequence[Detections],
) -> Image.Image:
    """Blurs under the mask and the `nearby` boxes. In the subject's box, only those `present` now are blurred."""
    boxes = np.concatenate([np.empty((0, 4)), *(people.boxes for people in nearby)])
    _fill(mask, corners(boxes) + _MARGIN * boxes[:, 3:] * [-1, -1, 1, 1], 255)
    if subject is not None:
        _fill(mask, corners(subject[None]), 0)
        for people in present:
            # Whoever stands lower in the picture is in front. Of someone behind, the face may still show.
            hidden = people.boxes[people.scores == 1]
            hidden[hidden[:, 1] + hidden[:, 3] < subject[1] + subject[3], 3] *= HEAD
            _fill(mask, corners(hidden), 255)
            for _, top, _, bottom in corners(people.boxes[people.scores == LOST]):
                _fill(mask, np.array([[subject[0], top - _MARGIN * subject[3], subject[0] + subject[2], bottom]]), 255)
    cell = math.ceil(max(image.height / _LEAST_CELLS_A_FRAME, *boxes[:, 3] / _CELLS_A_BODY, 6))
    coarse = image.reduce(cell).filter(ImageFilter.BoxBlur(0.5))
    covered = (0, 0, image.width / cell, image.height / cell)
    return Image.composite(coarse.resize(image.size, Image.Resampling.BILINEAR, covered), image, mask)


def _fill(mask: Image.Image, rectangles: np.ndarray, level: int) -> None:
    draw = ImageDraw.Draw(mask)
    for rectangle in rectangles.tolist():
        draw.rectangle(rectangle, fill=level)


def _moving(image: Image.Image, around: Survey) -> Image.Image:
    return Image.fromarray(np.abs(_grey(image) - around.background) > _MOTION_LEVELS)


def _grey(image: Image.Image) -> np.ndarray:
    return np.asarray(image.convert("L").resize(_MOTION_SIZE, Image.Resampling.BOX), np.float32)
