"""Boxes that another program found: MOTChallenge text, COCO JSON and PRW's DPM detections."""

import json
import math
from collections import defaultdict
from pathlib import Path, PurePosixPath, PureWindowsPath

import numpy as np

from dldp_tf.detection.boxes import Detections, from_corners
from dldp_tf.detection.detector import Detector
from dldp_tf.errors import InputError

_MOT_PEOPLE = (-1, 1, 2, 7)  # no class, pedestrian, on a vehicle, not walking


class FramesBoxes(Detector):
    """Boxes by frame number. A frame that the file leaves out is empty."""

    looks_up = True

    def __init__(self, path: Path, rows: np.ndarray) -> None:
        self._path = path
        self._rows = rows[np.argsort(rows[:, 0], kind="stable")]
        self._frames = self._rows[:, 0].copy()
        self.min_score = _usual_min_score(rows[:, 5])

    def _find(self, pixels: np.ndarray, place: str | int) -> Detections:
        if isinstance(place, str):
            raise InputError(f"{self._path} gives boxes by frame number, so it suits video; scenes need COCO JSON.")
        first, end = np.searchsorted(self._frames, [place, place + 1])
        return Detections.from_rows(self._rows[first:end, 1:])


class ScenesBoxes(Detector):
    """Boxes by picture name. Folders in a name count only where they tell two pictures apart."""

    looks_up = True

    def __init__(self, path: Path, scenes: dict[str, Detections]) -> None:
        self._path = path
        self._by_stem: dict[str, dict[PurePosixPath, Detections]] = defaultdict(dict)
        for name, found in scenes.items():
            listed = PurePosixPath(PureWindowsPath(name).as_posix())
            self._by_stem[listed.stem][listed] = found
        self.min_score = _usual_min_score(np.concatenate([[], *(found.scores for found in scenes.values())]))

    def _find(self, pixels: np.ndarray, place: str | int) -> Detections:
        if not isinstance(place, str):
            raise InputError(f"{self._path} gives boxes by picture name, so it suits scenes; video needs MOT text.")
        wanted = Path(place)
        named = self._by_stem.get(wanted.stem, {})
        fits = [name for name in named if len(named) == 1 or wanted.parts[-len(name.parts) :] == name.parts]
        if not fits:
            raise InputError(f"{self._path} does not list {place}; give the boxes file that belongs to these pictures.")
        return named[max(fits, key=lambda name: len(name.parts))]


def read_boxes(path: Path) -> Detector:
    suffix = path.suffix.lower()
    if suffix == ".json":
        return ScenesBoxes(path, _read_coco(path))
    if suffix == ".mat":
        return ScenesBoxes(path, _read_dpm(path))
    if suffix in (".txt", ".csv"):
        return FramesBoxes(path, _read_mot(path))
    raise InputError(f"{path} is not a file of boxes; expected MOT text (.txt), COCO .json or PRW's dpm_test.mat.")


def _usual_min_score(scores: np.ndarray) -> float:
    """One half for probabilities. Other scales (DPM's, ACF's) have no known threshold, so every box counts."""
    return 0.5 if ((scores >= 0) & (scores <= 1)).all() and scores.any() else -math.inf


def _read_mot(path: Path) -> np.ndarray:
    """Rows of frame, x, y, width, height, score."""
    rows = []
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                frame, _, x, y, width, height, *rest = map(float, line.replace(",", " ").split())
                row = [frame, x - 1, y - 1, width, height, rest[0] if rest else 1]
                if not (all(map(math.isfinite, row)) and frame.is_integer() and frame >= 1 and min(width, height) >= 0):
                    raise ValueError
            except ValueError:
                raise InputError(
                    f"{path}, line {number}: found {line.strip()[:60]!r}; "
                    "expected UTF-8 text with frame (from 1), id, left, top, width, height and score."
                ) from None
            # Only ground truth from MOT16 on has nine columns: the last three are a flag, a class and visibility.
            if len(rest) != 3 or rest[1] in _MOT_PEOPLE:
                rows.append(row)
    return np.array(rows).reshape(-1, 6)


def _read_coco(path: Path) -> dict[str, Detections]:
    try:
        content = json.loads(path.read_bytes())
        if isinstance(content, list):
            raise ValueError("a bare list of results names no pictures")
        names = {image["id"]: str(image["file_name"]) for image in content["images"]}
        categories = {category["id"]: category["name"].lower() for category in content.get("categories", [])}
        people = {number for number, name in categories.items() if name in ("person", "pedestrian", "people")}
        if len(categories) > 1 and not people:
            raise ValueError('no category is called "person"')
        rows: dict[str, list] = {name: [] for name in names.values()}
        for box in content["annotations"]:
            if (len(categories) < 2 or box["category_id"] in people) and not box.get("iscrowd"):
                x, y, width, height = box["bbox"]
                rows[names[box["image_id"]]].append([x, y, width, height, box.get("score", 1)])
        if not all(np.isfinite(np.array(found, float)).all() for found in rows.values()):
            raise ValueError("a box or score is not a number")
        return {name: Detections.from_rows(found) for name, found in rows.items()}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{path}: {cause}; expected COCO JSON with images and annotations.") from error


def _read_dpm(path: Path) -> dict[str, Detections]:
    """One cell of (left, top, right, bottom, score) rows for each frame in PRW's list of that split."""
    list_name = "frame_train.mat" if "train" in path.stem else "frame_test.mat"
    # Beside the boxes, or where the PRW authors' own code keeps the data set.
    lists = [folder / list_name for folder in (path.parent, path.absolute().parent.parent / "PRW")]
    frame_list = next((candidate for candidate in lists if candidate.is_file()), None)
    if frame_list is None:
        raise InputError(f"{path} does not name its frames; put it in PRW's folder, beside {list_name}.")
    names, cells = _only_variable(frame_list), _only_variable(path)
    if len(names) != len(cells) or any(cell.size and (cell.ndim != 2 or cell.shape[1] < 5) for cell in cells):
        raise InputError(
            f"{path}: expected a table of boxes and scores for each of {frame_list}'s {len(names)} frames."
        )
    tables = [cell[:, :5].astype(float) if cell.size else np.empty((0, 5)) for cell in cells]
    # MATLAB counts from 1, but so do PRW's annotations, which are used as they are.
    return {
        f"{name.item()}.jpg": Detections(from_corners(table[:, :4]), table[:, 4])
        for name, table in zip(names, tables, strict=True)
    }


def _only_variable(path: Path) -> np.ndarray:
    from scipy.io import loadmat, matlab

    try:
        (cells,) = (value for name, value in loadmat(path).items() if not name.startswith("__"))
    except (ValueError, NotImplementedError, matlab.MatReadError) as error:
        raise InputError(f"{path} is not a MATLAB 5 file with one cell array ({error}).") from error
    return cells.ravel()
