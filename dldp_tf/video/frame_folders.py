"""A folder of pictures, read as a video."""

import configparser
import logging
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from dldp_tf.data.pictures import list_pictures, read_picture
from dldp_tf.errors import InputError
from dldp_tf.video.frames import Frame, Video
from dldp_tf.video.settings import VideoSettings

ASSUMED_RATE = 7.0  # for a folder that states none: low, because too high a guess would skip frames that matter

log = logging.getLogger(__name__)


class PictureFrame(Frame):
    def __init__(self, number: int, time: float, pixels: np.ndarray) -> None:
        super().__init__(number, time, (pixels.shape[1], pixels.shape[0]))
        self._pixels = pixels

    def grey(self, width: int, height: int) -> np.ndarray:
        return np.asarray(Image.fromarray(self.pixels).convert("L").resize((width, height), Image.Resampling.BOX))

    def _rgb(self, width: int, height: int) -> np.ndarray:
        return read_picture(self.pixels, (height, width))


class FrameFolder(Video):
    """Pictures in the natural order of their names (2 before 10), or a MOTChallenge sequence."""

    def __init__(self, path: Path, settings: VideoSettings) -> None:
        self.path = path
        self._turns = -settings.rotate // 90
        folder, stated_rate = _sequence_info(path)
        self.files = sorted(list_pictures(folder), key=_natural_order)
        parents = sorted({file.parent for file in self.files})
        if not parents:
            raise InputError(f"{folder} holds no pictures; expected a video file or a folder of frames.")
        if len(parents) > 1:
            raise InputError(
                f"{folder} has pictures in several folders ({parents[0]}, {parents[1]}); name one of them."
            )
        self.rate = settings.frame_rate or stated_rate or ASSUMED_RATE
        if not (settings.frame_rate or stated_rate):
            log.info(f"{path} states no frame rate; taking {ASSUMED_RATE:g} a second. Set it with --frame_rate.")
        self.frame_count = len(self.files)
        first = next(self.frames(), None)
        if first is None:
            raise InputError(f"{folder} holds no readable picture.")
        self.width, self.height = first.size

    def frames(self, start: int = 1, start_time: float | None = None, *, period: float = 0) -> Iterator[Frame]:
        self.damaged, given = 0, None
        for number in range(max(start, 1), len(self.files) + 1):
            file, time = self.files[number - 1], (number - 1) / self.rate
            if number < len(self.files) and not self._is_due(time, given.time if given else None, period):
                continue
            try:
                frame = PictureFrame(number, time, np.ascontiguousarray(np.rot90(read_picture(file), self._turns)))
            except InputError as error:
                log.warning(f"Skipped frame {number}: {error}")
                self.damaged += 1
                continue
            if given and frame.size != given.size:
                now, before = ("{}x{}".format(*one.size) for one in (frame, given))
                raise InputError(
                    f"{file} is {now}, but earlier frames are {before}; a folder of frames must come from one video."
                )
            yield frame
            given = frame

    def _frames_near(self, time: float) -> Iterator[Frame]:
        return self.frames(min(int(time * self.rate), len(self.files)))


def _natural_order(file: Path) -> list[str | int]:
    return [int(part) if position % 2 else part for position, part in enumerate(re.split(r"(\d+)", file.name))]


def _sequence_info(folder: Path) -> tuple[Path, float | None]:
    """The folder with the frames, and their rate, from a seqinfo.ini in or above `folder`."""
    for file in (folder / "seqinfo.ini", folder.absolute().parent / "seqinfo.ini"):
        if file.is_file():
            info = configparser.ConfigParser(interpolation=None)
            try:
                info.read(file, encoding="utf-8-sig")
                rate = info.getfloat("Sequence", "frameRate")
                if not 0 < rate < np.inf:
                    raise ValueError(f"frameRate is {rate}")
            except (configparser.Error, ValueError) as error:
                raise InputError(f"{file}: expected a [Sequence] with a frameRate above 0 ({error}).") from error
            pictures = folder / info.get("Sequence", "imDir", fallback="img1")
            return (pictures if pictures.is_dir() else folder), rate
    return folder, None
