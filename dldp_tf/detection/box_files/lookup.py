"""Detectors that look boxes up, by frame number or by picture name."""

import abc
import copy
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dldp_tf.data.boxes import Detections
from dldp_tf.detection.box_files.checks import refuse_corners, report_dropped, usual_min_score
from dldp_tf.detection.detector import Detector
from dldp_tf.errors import InputError

if TYPE_CHECKING:
    from dldp_tf.video.frames import Video


class BoxFile(Detector):
    """Boxes that were found beforehand. They can only be judged beside the pictures that they are meant for."""

    looks_up = True
    path: Path

    def names_video(self, video: Path) -> bool:
        """Whether it says which boxes are this video's. Frame numbers alone cannot tell two videos apart."""
        return False

    @abc.abstractmethod
    def for_video(self, video: "Video") -> "FramesBoxes":
        """This video's boxes, in the pixels that it is shown in. Refuses those that cannot be its own."""

    @abc.abstractmethod
    def check_scenes(self, scenes: Sequence[Path]) -> None:
        """Refuses boxes that cannot be these pictures' own."""


class FrameRows(NamedTuple):
    rows: np.ndarray  # [N, 6]: frame, x, y, width, height, score
    sizes_are_sure: bool  # the format or a header says that they are no corners
    shown_pixels: bool = False  # else those of anamorphic video may be its stored ones


class FramesBoxes(BoxFile):
    """Boxes by frame number."""

    def __init__(self, path: Path, table: FrameRows) -> None:
        self.path, self._sizes_are_sure, self._shown_pixels = path, table.sizes_are_sure, table.shown_pixels
        self._rows = table.rows[np.argsort(table.rows[:, 0], kind="stable")]
        self._frames = self._rows[:, 0].astype(np.int64)
        steps = np.diff(np.unique(self._frames))
        self._step = int(np.sort(steps)[(len(steps) - 1) // 2]) if len(steps) else 1
        self.min_score = usual_min_score(self._rows[:, 5])

    def listed(self, frame: int) -> bool:
        """A frame without boxes is empty, unless it lies between the steps of a file that skips frames."""
        after = int(np.searchsorted(self._frames, frame, side="right"))
        if self._step == 1 or (after and self._frames[after - 1] == frame):
            return True
        until_next = self._frames[after] - frame if after < len(self._frames) else self._step
        return bool((frame - self._frames[max(after - 1, 0)]) % self._step == 0 and until_next >= self._step)

    def for_video(self, video: "Video") -> "FramesBoxes":
        size, boxes = np.array([video.width, video.height]), self._rows[:, 1:5]
        if not self._sizes_are_sure:
            refuse_corners(self.path, boxes, size)
        self.check_length(video)
        outside = ((boxes[:, :2] >= size) | (boxes[:, :2] + boxes[:, 2:] <= 0)).any(axis=1)
        # The size may change later on, so the first frame must show it too.
        if 2 * outside.sum() > len(boxes) and outside[self._frames == self._frames[0]].any():
            raise InputError(
                f"{self.path}: most boxes lie outside the {video.width}x{video.height} frames of {video.path}; "
                "they belong to another video, or to another size of this one."
            )
        causes = {
            "past the video's end": int((self._frames > (video.frame_count or np.inf)).sum()),
            "outside the frame": int(outside.sum()),
            f"below --min_score={self.min_score:g}": int((self._rows[:, 5] < self.min_score).sum()),
        }
        report_dropped(self.path, len(boxes), causes)
        fitted = copy.copy(self)
        # Tools that ignore the aspect ratio of anamorphic video give boxes in its stored pixels.
        if not self._shown_pixels and (boxes[:, :2] + boxes[:, 2:] / 2 <= size / video.stretch).all():
            fitted._rows = self._rows * [1, *video.stretch, *video.stretch, 1]
        return fitted

    def check_length(self, video: "Video") -> None:
        """With some slack, as a stated length may be inexact."""
        if video.frame_count and self._frames.max(initial=0) > 1.1 * video.frame_count + 5:
            raise InputError(
                f"{self.path} has boxes up to frame {self._frames[-1]:,}, but {video.path} ends at frame "
                f"{video.frame_count:,}; they belong to another video, or to another frame rate."
            )

    def check_scenes(self, scenes: Sequence[Path]) -> None:
        raise self._not_for_scenes()

    def _find(self, pixels: np.ndarray, place: str | int) -> Detections:
        if isinstance(place, str):
            raise self._not_for_scenes()
        first, end = np.searchsorted(self._frames, [place, place + 1])
        return Detections.from_rows(self._rows[first:end, 1:])

    def _not_for_scenes(self) -> InputError:
        return InputError(
            f"{self.path} gives boxes by frame number, so it suits video; scenes need COCO JSON or YOLO labels."
        )


class PictureNames:
    """Finds a picture among the names that a file lists. Their folders count as far as they are given."""

    def __init__(self, path: Path, names: Iterable[str]) -> None:
        self._path = path
        self._by_stem: dict[str, dict[str, PurePosixPath]] = defaultdict(dict)
        for name in names:
            listed = PurePosixPath(PureWindowsPath(name).as_posix())
            self._by_stem[listed.stem][name] = listed

    def find(self, picture: Path) -> str | None:
        fits = {name: _fit(listed, picture) for name, listed in self._by_stem.get(picture.stem, {}).items()}
        best = [name for name, fit in fits.items() if fit[0] and fit == max(fits.values())]
        return best[0] if len(best) == 1 else None

    def check(self, pictures: Sequence[Path]) -> None:
        owners: dict[str, Path] = {}
        for picture in pictures:
            if (name := self.find(picture)) and owners.setdefault(name, picture) != picture:
                raise InputError(
                    f'{self._path}: the boxes for "{name}" fit both {owners[name]} and {picture}. List each picture '
                    "with its folder, or give each folder its own boxes with {folder} in --detector."
                )
        if not owners and self._by_stem:
            example = next(iter(next(iter(self._by_stem.values()))))
            raise InputError(
                f'{self._path} does not list {pictures[0]}, or any other of the pictures; it has "{example}".'
            )


def _fit(listed: PurePosixPath, picture: Path) -> tuple[int, bool]:
    """How many parts agree from the end (0 if a folder differs), and whether the extension does."""
    folders = zip(listed.parent.parts[::-1], picture.parent.parts[::-1], strict=False)
    agree = [ours == theirs or (ours, theirs) == ("labels", "images") for ours, theirs in folders]  # as YOLO pairs them
    shared = [*agree, False].index(False)
    # A path from another machine has another beginning.
    elsewhere = shared and (listed.is_absolute() or ".." in listed.parts or listed.parts[0].endswith(":"))
    return (shared + 1 if all(agree) or elsewhere else 0), listed.suffix == picture.suffix


class ScenesBoxes(BoxFile):
    """Boxes by picture name."""

    def __init__(self, path: Path, scenes: dict[str, Detections]) -> None:
        self.path, self._scenes, self._names = path, scenes, PictureNames(path, scenes)
        self._scores = np.concatenate([[], *(found.scores for found in scenes.values())])
        self.min_score = usual_min_score(self._scores)

    def for_video(self, video: "Video") -> FramesBoxes:
        if not video.files:
            raise self._not_for_video()
        return frames_boxes(self, video, [self._names.find(file.absolute()) for file in video.files], self._scenes)

    def check_scenes(self, scenes: Sequence[Path]) -> None:
        self._names.check(scenes)
        low = int((self._scores < self.min_score).sum())
        report_dropped(self.path, len(self._scores), {f"below --min_score={self.min_score:g}": low})

    def _find(self, pixels: np.ndarray, place: str | int) -> Detections:
        if not isinstance(place, str):
            raise self._not_for_video()
        if not (name := self._names.find(Path(place))):
            raise InputError(f"{self.path} does not list {place}; give the boxes that belong to these pictures.")
        return self._scenes[name]

    def names_video(self, video: Path) -> bool:
        return video.is_dir()

    def _not_for_video(self) -> InputError:
        return InputError(
            f"{self.path} gives boxes by picture name, so it suits scenes; video needs MOT text or YOLO labels."
        )


def frames_boxes(
    file: BoxFile, video: "Video", names: Sequence[str | None], boxes: dict[str, Detections], scale: Sequence = (1,) * 4
) -> FramesBoxes:
    """Named boxes as a video's: `names` has one for each frame, or None."""
    if boxes and not any(names):
        raise InputError(f'{file.path} has no boxes for {video.path}; it lists names such as "{next(iter(boxes))}".')
    rows = [
        np.column_stack([np.full(len(boxes[name]), frame), boxes[name].boxes * scale, boxes[name].scores])
        for frame, name in enumerate(names, 1)
        if name
    ]
    frames = FramesBoxes(file.path, FrameRows(np.vstack([np.empty((0, 6)), *rows]), True, shown_pixels=True))
    frames.min_score = file.min_score
    return frames.for_video(video)
