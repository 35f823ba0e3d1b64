"""A folder of YOLO labels: a text file for each picture or frame that shows something."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dldp_tf.data.boxes import Detections
from dldp_tf.data.folders import picture_names
from dldp_tf.detection.box_files.checks import class_text, people_among, report_dropped, usual_min_score
from dldp_tf.detection.box_files.lookup import BoxFile, FramesBoxes, PictureNames, frames_boxes
from dldp_tf.errors import InputError

if TYPE_CHECKING:
    from dldp_tf.video.frames import Video

_CLASS_LISTS = ("classes.txt", "obj.names", "labels.txt")
_NOT_LABELS = re.compile(r"(classes|labels|train|val|valid|test|readme.*)\.txt", re.IGNORECASE)
_LAST_FRAME = 10_000_000

_log = logging.getLogger(__name__)


class YoloLabels(BoxFile):
    """Boxes in shares of the picture. As YOLO has it, a picture without a file shows nobody."""

    def __init__(self, path: Path, person_class: int | None) -> None:
        self.path = path
        files = [name for name in picture_names(path, {".txt"}) if not _NOT_LABELS.fullmatch(Path(name).name)]
        labels = {name: list(_rows(path / name)) for name in files}
        classes = Counter(name for rows in labels.values() for name, _ in rows)
        names = _class_names(path)
        people = people_among(path, classes, names, person_class)
        others = {f"of class {names.get(name, name)}": count for name, count in classes.items() if name not in people}
        report_dropped(path, classes.total(), others)
        self._labels = {
            file: Detections.from_rows([row for name, row in rows if name in people]) for file, rows in labels.items()
        }
        self._scores = np.concatenate([[], *(found.scores for found in self._labels.values())])
        self._names = PictureNames(path, files)
        self.min_score = usual_min_score(self._scores)

    def for_video(self, video: "Video") -> FramesBoxes:
        names = [self._names.find(file.absolute()) for file in video.files]
        if not any(names):
            names = self._numbered(video.path)
        return frames_boxes(self, video, names, self._labels, [video.width, video.height] * 2)

    def names_video(self, video: Path) -> bool:
        return bool(self._frames_named(re.escape(video.stem) + "_"))

    def check_scenes(self, scenes: Sequence[Path]) -> None:
        self._names.check(scenes)
        if unlabelled := sum(not self._names.find(scene) for scene in scenes):
            _log.info(
                "%s has no labels for %d of %d pictures, so they show nobody.", self.path, unlabelled, len(scenes)
            )
        low = int((self._scores < self.min_score).sum())
        report_dropped(self.path, len(self._scores), {f"below --min_score={self.min_score:g}": low})

    def _find(self, pixels: np.ndarray, place: str | int) -> Detections:
        if not isinstance(place, str):
            raise TypeError("a video's frames are looked up through for_video")
        found = self._labels.get(self._names.find(Path(place)) or "", Detections.from_rows([]))
        return Detections(found.boxes * (pixels.shape[1::-1] * 2), found.scores)

    def _numbered(self, video: Path) -> list[str | None]:
        """Each frame's file. Ultralytics writes VIDEO_1.txt and on; CVAT writes frame_000000.txt and on."""
        frames, first = self._frames_named(re.escape(video.stem) + "_"), 1
        if not frames and (frames := self._frames_named(r"frame_(?=\d{6}\.)")):
            first = 0
        frames = frames or self._frames_named("(?:frame_?)?")
        last = max(frames, default=0)
        if last > _LAST_FRAME:
            raise InputError(f"{self.path}: {frames[last]} is not named after a frame of {video}.")
        return [frames.get(number) for number in range(min(first, *frames, 1), last + 1)]

    def _frames_named(self, prefix: str) -> dict[int, str]:
        frames: dict[int, str] = {}
        for name in self._labels:
            found = re.fullmatch(rf"{prefix}(\d+)\.txt", Path(name).name, re.IGNORECASE)
            if found and (other := frames.setdefault(int(found[1]), name)) != name:
                raise InputError(f"{self.path}: {other} and {name} are for one frame; name the folder of one video.")
        return frames


def _rows(file: Path) -> Iterator[tuple[str, list[float]]]:
    """Each line's class, and its left, top, width, height and score."""
    text = file.read_text(encoding="utf-8-sig", errors="replace") if file.is_file() else ""
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        cells = re.split(r"[,;]?\s+|;", line) if re.search(r"[\s;]", line) else line.split(",")
        if not any(cells) or line.startswith("#"):
            continue
        try:
            x, y, width, height, *rest = (float(cell.replace(",", ".")) for cell in cells[1:] if cell)
            if len(rest) > 2 or not all(-0.5 <= share <= 1.5 for share in (x, y, width, height)):
                raise ValueError
        except ValueError:
            raise InputError(
                f"{file}, line {number}: found {line[:60]!r}; expected a YOLO label: class, centre x, "
                "centre y, width, height (from 0 to 1) and score. For a MOT file for each video, write "
                f"--detector={file.parent}/{{name}}.txt."
            ) from None
        score = rest[0] if rest and 0 < rest[0] <= 1 else 1  # A larger number is a track's.
        yield class_text(cells[0]), [x - width / 2, y - height / 2, width, height, score]


def _class_names(folder: Path) -> dict[str, str]:
    for file in (place / name for place in (folder, folder.absolute().parent) for name in _CLASS_LISTS):
        if file.is_file():
            names = file.read_text(encoding="utf-8-sig", errors="replace").strip().splitlines()
            return {str(number): name.strip() for number, name in enumerate(names)}
    return {}
