"""What all formats of boxes leave unsaid: which class is the person, which score is sure, and what the numbers mean."""

import logging
import math
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from dldp_tf.errors import InputError

_PERSON_NAMES = {"person", "persons", "people", "pedestrian", "pedestrians", "human"}
_NO_CLASS = "-1"

_log = logging.getLogger(__name__)


def people_among(path: Path, used: Collection[str], names: Mapping[str, str], person_class: int | None) -> set[str]:
    """The classes that are people. `used` are those that have boxes, and `names` what the file calls them."""
    classes = set(used) - {_NO_CLASS}
    shown = ", ".join(f"{n} {names[n]!r}" if n in names else n for n in sorted({*classes, *names})[:10])
    if person_class is not None:
        if used and str(person_class) not in {*classes, *names}:
            has = f"has the classes {shown}" if shown else "gives no classes"
            raise InputError(f"person_class is {person_class}, but {path} {has}.")
        return {str(person_class)}
    named = {number for number in {*classes, *names} if names.get(number, number).strip().lower() in _PERSON_NAMES}
    if named or len({*classes, *names}) < 2:
        return {_NO_CLASS, *(named or classes)}
    # YOLO counts from 0, MOTChallenge and COCO from 1, and each puts the person first.
    if not names and (first := classes & {"0"} or classes & {"1"}):
        return {_NO_CLASS, *first}
    raise InputError(f'{path}: of the classes {shown}, none is called "person"; name it with --person_class.')


def class_text(value: object) -> str:
    """One spelling for 1, 1.0 and "1"."""
    try:
        return f"{float(str(value).replace(',', '.')):.15g}"
    except ValueError:
        return str(value).strip() or _NO_CLASS


def usual_min_score(scores: np.ndarray) -> float:
    """One half for probabilities that reach it. Other scales, such as DPM's, have no known threshold."""
    return 0.5 if ((scores >= 0) & (scores <= 1)).all() and (scores >= 0.5).any() else -math.inf


def refuse_shares(path: Path, boxes: np.ndarray) -> None:
    if len(boxes) and np.abs(boxes).max() < 2:
        raise InputError(
            f"{path}: its coordinates run from 0 to 1; expected pixels. "
            "Multiply them by the picture's size, or give a folder of YOLO labels."
        )


def refuse_corners(path: Path, boxes: np.ndarray, sizes: np.ndarray) -> None:
    """`sizes` are the pictures' widths and heights; infinite where unknown."""
    starts, ends = boxes[:, :2], boxes[:, 2:]
    if not len(boxes) or not (ends > starts).all():
        return
    stick_out = (starts + ends > 1.1 * sizes).any(axis=1).mean() > 0.25 and (ends <= 1.1 * sizes).all()
    # A far corner moves with the near one; a size does not.
    follow = len(boxes) >= 10 and (2 * (ends - starts).std(axis=0) + 2 < starts.std(axis=0)).any()
    if stick_out or follow:
        raise InputError(
            f"{path}: its boxes seem to be corners (left, top, right, bottom); expected left, top, width, height."
        )


def report_dropped(path: Path, total: int, causes: Mapping[str, int]) -> None:
    if dropped := sum(causes.values()):
        details = ", ".join(f"{count:,} {cause}" for cause, count in causes.items() if count)
        _log.warning("%s: dropped %s of %s boxes (%s).", path, f"{dropped:,}", f"{total:,}", details)
