"""Where the people of a training scene are, by whichever annotation its data set has."""

import contextlib
import functools
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from PIL import Image

from dldp_tf.data.boxes import Detections, covered_share, from_corners, iou
from dldp_tf.detection.box_files import read_boxes
from dldp_tf.detection.detector import Detector
from dldp_tf.errors import InputError

MASK_ENDING = "_mask.png"
_SURE, _DOUBTFUL = 0.9, 0.4  # DETR's scores

_yolo_labels = functools.lru_cache(4)(read_boxes)


def read_mask(picture: Path, source: Path) -> np.ndarray | None:
    """Penn-Fudan's: each pixel holds the number of its person, or 0."""
    path = _beside(picture, source, MASK_ENDING)
    return np.asarray(Image.open(path)) if path else None


def read_people(picture: Path, source: Path, pixels: np.ndarray, coco_files: Sequence[Detector]) -> np.ndarray:
    """Boxes [N, 4], for a picture under the folder `source`."""
    if (mask := read_mask(picture, source)) is not None:
        extents = [Image.fromarray(mask == person).getbbox() for person in np.unique(mask[mask > 0])]
        return from_corners(np.array(extents, float).reshape(-1, 4))
    if path := _beside(picture, source, ".xml"):
        return _read_voc(path)
    for boxes in coco_files:
        with contextlib.suppress(InputError):  # not listed in this one
            return boxes.detect(pixels, str(picture)).boxes
    before, images, after = picture.absolute().as_posix().rpartition("/images/")
    if images and (labels := Path(before, "labels", after).parent).is_dir():
        return _yolo_labels(labels).detect(pixels, str(picture)).boxes
    raise InputError(f"{picture} has no annotation; expected VOC XML, YOLO labels, a mask or an entry in --coco_boxes.")


def completed(boxes: np.ndarray, found: Detections) -> tuple[np.ndarray, np.ndarray]:
    """The boxes with the people whom only a teacher found, and the teacher's doubts, on which nothing is learned."""
    found = found[(iou(found.boxes, boxes) < 0.45).all(axis=1) & (found.scores >= _DOUBTFUL)]
    covered = (covered_share(found.boxes, boxes) > 0.8).any(axis=1)
    sure = (found.scores >= _SURE) & ~covered
    return np.concatenate([boxes, found.boxes[sure]]), found.boxes[~sure]


def _beside(picture: Path, source: Path, ending: str) -> Path | None:
    """A file named after the picture, in its folder or in one next to that, within the source."""
    folders = [picture.parent, *([] if picture.parent == source else sorted(picture.parent.parent.glob("*/")))]
    return next((path for folder in folders if (path := folder / f"{picture.stem}{ending}").is_file()), None)


def _read_voc(path: Path) -> np.ndarray:
    try:
        people = [thing for thing in ElementTree.parse(path).iter("object") if thing.findtext("name") == "person"]
        rows = [[one.findtext(f"bndbox/{edge}", "") for edge in ("xmin", "ymin", "xmax", "ymax")] for one in people]
        return from_corners(np.array(rows, float).reshape(-1, 4))
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(f"{path} is not a VOC annotation ({error}).") from error
