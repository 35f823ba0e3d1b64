"""Frames a query as a gallery's crops are framed: one whole person, close, with nothing round them."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from dldp_tf.data.boxes import Detections, corners, covered_share, cut_out
from dldp_tf.data.pictures import Picture, read_picture
from dldp_tf.detection.detector import Detector, resized
from dldp_tf.detection.loading import DetectorSettings, load_detector
from dldp_tf.errors import InputError
from dldp_tf.search.borders import within_borders

SomeCrops = Callable[[], Iterable[Picture]]  # a few of the gallery's, fetched only if they are needed

SOME_CROPS = 9

_GLANCE_SIZE = 160  # pixels at which a picture is first looked at, as a crop
_SCENE_SIZE = 512
_LARGEST_CROP = 300  # pixels; a smaller picture is taken for a crop, unless whole people stand clear in it
_MARGIN = 0.04  # of a box's height, above and below
_GREY = 128
_SURE = 0.7  # the detector's score

# A person's share of the picture's height.
_FILLS = 0.73
_STANDS_OUT = 0.5

# Heights over widths.
_WHOLE_BODY = 2.0
UPRIGHT = 1.6
_HALF_BODY = 1.3
_SQUAT = 0.7


class SeveralPeopleError(InputError):
    """The query is a scene, so the user has to say who is meant."""

    def __init__(self, boxes: np.ndarray) -> None:
        listed = "".join(f"\n  {n}. box {','.join(f'{side:.0f}' for side in box)}" for n, box in enumerate(boxes, 1))
        super().__init__(f"it shows {len(boxes)} people. Give a number as pick, or a box. From the left:{listed}")
        self.boxes = boxes


def frame_query(
    picture: Picture, gallery: SomeCrops = tuple, pick: int | None = None, box: Sequence[float] | None = None
) -> np.ndarray:
    """The person in a crop, a screenshot or a scene. An ordinary crop comes back unchanged.

    `pick` counts a scene's people from the left, from 1. A `box` is cut as given.
    """
    whole = read_picture(picture)
    if box is not None:
        if pick is not None:
            raise InputError("box and pick both say who is meant; give one of them.")
        return _with_lower_half(_cut(whole, box), gallery)
    left, top, width, height = within_borders(whole)
    pixels = whole[top : top + height, left : left + width]
    people = _people(pixels)
    people = people[np.argsort(people[:, 0], kind="stable")]
    if pick is not None and not 1 <= pick <= max(len(people), 1):
        raise InputError(
            f"pick is {pick}, but it shows {f'{len(people)} people' if len(people) > 1 else 'one person'}."
        )
    if len(people) > 1 and pick is None:
        raise SeveralPeopleError(people + np.array([left, top, 0, 0]))
    if len(people):
        pixels = cut_out(pixels, with_margin(people[(pick or 1) - 1]))
    elif width > height > _LARGEST_CROP:
        raise InputError("it looks like a scene, but nobody was found in it. Give the person's box.")
    return _with_lower_half(pixels, gallery)


def _cut(pixels: np.ndarray, box: Sequence[float]) -> np.ndarray:
    height, width, _ = pixels.shape
    named = ",".join(f"{side:g}" for side in box)
    if len(box) != 4 or not np.isfinite(box).all() or min(box[2:]) < 2:
        raise InputError(f'box is "{named}"; expected x,y,width,height in pixels, such as 120,40,35,90.')
    crop = cut_out(pixels, np.clip(box, -1e6, 1e6))
    if crop.shape[0] * crop.shape[1] < box[2] * box[3] / 2:
        raise InputError(f"box {named} lies mostly outside the {width}x{height} picture; expected x,y,width,height.")
    return crop


def _with_lower_half(pixels: np.ndarray, gallery: SomeCrops) -> np.ndarray:
    """Pads an upper body below, where stretching would put its shirt in the place of the trousers."""
    height, width, _ = pixels.shape
    if not _SQUAT <= height / width < _HALF_BODY:
        return pixels
    shapes = []
    for crop in gallery():
        with contextlib.suppress(InputError):  # The search names it in its turn.
            shapes.append(np.divide(*read_picture(crop).shape[:2]))
    if shapes and np.median(shapes) < _HALF_BODY:  # Some programs stretch whole people to squares.
        return pixels
    return np.pad(pixels, ((0, round(_WHOLE_BODY * width) - height), (0, 0), (0, 0)), constant_values=_GREY)


def _people(pixels: np.ndarray) -> np.ndarray:
    """The boxes [N, 4] of those who may be meant; none if the picture is framed well, or shows nobody."""
    height, width, _ = pixels.shape
    # On a square of known size, so that the detector sees the person at a height that suits it.
    across, down = (max(round(side * _GLANCE_SIZE / max(width, height)), 1) for side in (width, height))
    size = (across, down)
    square = np.full((_GLANCE_SIZE, _GLANCE_SIZE, 3), _GREY, np.uint8)
    square[: size[1], : size[0]] = resized(pixels, size)
    found = _detector(_GLANCE_SIZE).detect(square).inside(*size).placed(np.divide((width, height), size))
    subject = _subject(found, width, height)
    upright, small = height >= UPRIGHT * width, max(width, height) <= _LARGEST_CROP
    if subject is not None:
        box = found.boxes[subject]
        fills = box[3] >= _FILLS * height and (box[2] >= 0.5 * width or height >= 0.9 * _WHOLE_BODY * width)
        if fills or (small and box[3] < UPRIGHT * box[2] and height >= _SQUAT * width):
            return found.boxes[:0]
        # In a loose crop, a bystander is cut off by its side.
        others = corners(np.delete(found.boxes, subject, axis=0))
        cut_off = (others[:, 0] < 0.05 * width) | (others[:, 2] > 0.95 * width)
        if (small and height >= width) or (upright and cut_off.all()):
            return box[None]
    found = _detector(_SCENE_SIZE).detect(pixels)
    may_be_a_crop = subject is None and small and height >= _SQUAT * width
    return _whole_people(found, width, height) if may_be_a_crop else _without_parts(found)


def _without_parts(found: Detections) -> np.ndarray:
    """A doubtful box inside a sure one is that person's legs or bag."""
    sure = found.scores >= _SURE
    return found.boxes[sure | (covered_share(found.boxes, found.boxes[sure]) < 0.8).all(axis=1)]


def _whole_people(found: Detections, width: int, height: int) -> np.ndarray:
    """Those who make a small picture a scene. In a crop whose subject was missed, bystanders are faint or cut off."""
    whole = (found.scores >= _SURE) & (found.boxes[:, 3] >= UPRIGHT * found.boxes[:, 2])
    if (tall := found.boxes[:, 3] >= _FILLS * height).any():
        return found.boxes[whole & tall & (width > height)]  # Too wide for a crop, with its person at one side.
    clear = ((corners(found.boxes) - [0, 0, width, height]) * [1, 1, -1, -1] > 0.03 * width).all(axis=1)
    return found.boxes[whole & clear]


def _subject(found: Detections, width: int, height: int) -> int | None:
    """Of those who stand out by their height, the one nearest the middle."""
    offsets = np.abs(found.boxes[:, 0] + found.boxes[:, 2] / 2 - width / 2) / width
    rows = np.flatnonzero((found.boxes[:, 3] >= _STANDS_OUT * height) & (offsets < 0.25))
    return int(rows[offsets[rows].argmin()]) if len(rows) else None


def with_margin(box: np.ndarray) -> np.ndarray:
    height = box[3] * (1 + 2 * _MARGIN)
    size = np.array([max(box[2], height / 2.2), height])
    return np.concatenate([box[:2] + (box[2:] - size) / 2, size])


@functools.cache
def _detector(size: int) -> Detector:
    """The bundled one, whatever detects in the gallery: a query must need no download."""
    return load_detector(DetectorSettings(detector="fast", detector_size=size))
