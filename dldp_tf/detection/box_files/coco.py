"""COCO JSON."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from dldp_tf.data.boxes import Detections
from dldp_tf.detection.box_files.checks import class_text, people_among, refuse_corners, refuse_shares, report_dropped
from dldp_tf.errors import InputError


def read_coco(path: Path, person_class: int | None) -> dict[str, Detections]:
    """The people in each listed picture, by its name."""
    try:
        return _people(path, json.loads(path.read_bytes()), person_class)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        causes = {KeyError: f"{error} is missing", RecursionError: "it is nested too deeply"}
        cause = causes.get(type(error), error)
        raise InputError(f"{path}: {cause}; expected COCO JSON with images and annotations.") from error


def _people(path: Path, content: Any, person_class: int | None) -> dict[str, Detections]:
    if isinstance(content, list):
        raise ValueError("a bare list of results names no pictures")
    images = {str(image["id"]): image for image in content["images"]}
    if len(images) < len(content["images"]):
        raise ValueError("two images have one id")
    names = {class_text(category["id"]): str(category["name"]) for category in content.get("categories") or []}
    boxes = content["annotations"]
    classes = [class_text(box.get("category_id", "")) for box in boxes]
    people = people_among(path, classes if len(names) != 1 else names, names, person_class)
    rows: dict[str, list] = {str(image["file_name"]): [] for image in images.values()}
    sizes, dropped = [], Counter[str]()
    for box, name in zip(boxes, classes, strict=True):
        if name not in people and (len(names) != 1 or name in names):
            dropped[f"of class {names.get(name, name)}"] += 1
        elif class_text(box.get("iscrowd") or 0).lower() not in ("0", "false"):
            dropped["marked as crowds"] += 1
        else:
            if not (image := images.get(str(box["image_id"]))):
                raise ValueError(f"a box is for image {box['image_id']}, which is not listed")
            x, y, width, height = map(float, box["bbox"])
            score = 1 if box.get("score") in (None, "") else float(box["score"])
            if not np.isfinite([x, y, width, height, score]).all() or min(width, height) < 0:
                raise ValueError(f"a box of {image['file_name']} is {box['bbox']} with score {score}")
            rows[str(image["file_name"])].append([x, y, width, height, score])
            sizes.append([x, y, width, height, *(float(image.get(side) or np.inf) for side in ("width", "height"))])
    table = np.array(sizes).reshape(-1, 6)
    refuse_shares(path, table[:, :4])
    refuse_corners(path, table[:, :4], table[:, 4:])
    report_dropped(path, len(boxes), dropped)
    return {name: Detections.from_rows(found) for name, found in rows.items()}
