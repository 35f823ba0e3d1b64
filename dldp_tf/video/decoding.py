"""Video files and folders of frames, read as a stream."""

import abc
import configparser
import contextlib
import functools
import logging
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from PIL import Image

from dldp_tf.data.pictures import list_pictures, read_picture
from dldp_tf.errors import InputError

ASSUMED_RATE = 7.0  # for a folder that states none: low, because too high a guess would skip frames that matter

_INDEXED_FORMATS = ("mov", "matroska")  # they state their length, and their clocks never restart
_NOT_FOOTAGE = ("tty", "hls", "dash", "concat")  # text and playlists, which FFmpeg would also play

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Frame:
    """Most frames are never looked at, so their pixels are made on demand."""

    number: int  # from 1
    time: float  # seconds since the first frame
    _pixels: Callable[[], np.ndarray]
    _grey: Callable[[int, int], np.ndarray] | None = None

    @functools.cached_property
    def pixels(self) -> np.ndarray:
        """Upright uint8 RGB [height, width, 3]."""
        return self._pixels()

    def grey(self, width: int, height: int) -> np.ndarray:
        """A shrunken upright uint8 [height, width]."""
        if self._grey:
            return self._grey(width, height)
        return np.asarray(Image.fromarray(self.pixels).convert("L").resize((width, height), Image.Resampling.BOX))


class Video(abc.ABC):
    path: Path
    width: int
    height: int
    rate: float  # frames a second, on average
    frame_count: int | None  # as the file states it, which may be inexact
    damaged = 0  # packets or pictures that the latest pass skipped or patched up

    @property
    def duration(self) -> float | None:
        return self.frame_count / self.rate if self.frame_count else None

    @abc.abstractmethod
    def frames(self, start: int = 1, start_time: float | None = None) -> Iterator[Frame]:
        """Streams from frame `start` on. Its `time`, if known from an earlier pass, lets a file seek to it."""

    def frame(self, number: int, time: float | None = None) -> Frame:
        found = next(self.frames(number, time), None)
        if found is None or found.number != number:
            raise InputError(f"{self.path} has no readable frame {number}; frames count from 1.")
        return found


def open_video(path: Path | str, frame_rate: float | None = None) -> Video:
    """A video file or a folder of frames. `frame_rate` overrules the rate and timestamps that it states."""
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist; expected a video file or a folder of frames.")
    return FrameFolder(path, frame_rate) if path.is_dir() else VideoFile(path, frame_rate)


class FrameFolder(Video):
    """Pictures in the natural order of their names (2 before 10), or a MOTChallenge sequence."""

    def __init__(self, path: Path, frame_rate: float | None) -> None:
        self.path = path
        folder, stated_rate = _sequence_info(path)
        self._files = sorted(list_pictures(folder), key=_natural_order)
        parents = sorted({file.parent for file in self._files})
        if not parents:
            raise InputError(f"{folder} holds no pictures; expected a video file or a folder of frames.")
        if len(parents) > 1:
            raise InputError(
                f"{folder} has pictures in several folders ({parents[0]}, {parents[1]}); name one of them."
            )
        self.rate = frame_rate or stated_rate or ASSUMED_RATE
        if not (frame_rate or stated_rate):
            log.info(f"{path} states no frame rate; taking {ASSUMED_RATE:g} a second. Set it with --frame_rate.")
        self.frame_count = len(self._files)
        first = next(self.frames(), None)
        if first is None:
            raise InputError(f"{folder} holds no readable picture.")
        self.height, self.width = first.pixels.shape[:2]

    def frames(self, start: int = 1, start_time: float | None = None) -> Iterator[Frame]:
        self.damaged, shape = 0, None
        for number in range(max(start, 1), len(self._files) + 1):
            file = self._files[number - 1]
            try:
                pixels = read_picture(file)
            except InputError as error:
                log.warning(f"Skipped frame {number}: {error}")
                self.damaged += 1
                continue
            shape = shape or pixels.shape
            if pixels.shape != shape:
                raise InputError(
                    f"{file} is {pixels.shape[1]}x{pixels.shape[0]}, but earlier frames are {shape[1]}x{shape[0]}; "
                    "a folder of frames must come from one video."
                )
            yield Frame(number, (number - 1) / self.rate, functools.partial(np.asarray, pixels))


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


def _open_container(path: Path) -> InputContainer:
    # A file's name or content must not send FFmpeg to the network.
    options = {"protocol_whitelist": "file", "pattern_type": "none"}
    opener: Callable[..., InputContainer] = functools.partial(av.open, container_options=options)
    try:
        return opener(f"file:{path.absolute()}")
    except UnicodeDecodeError:  # A title that is not UTF-8. PyAV 19 accepts it, and no longer has this argument.
        return opener(f"file:{path.absolute()}", metadata_errors="replace")


class VideoFile(Video):
    def __init__(self, path: Path, frame_rate: float | None) -> None:
        self.path = path
        self._ignore_clock = frame_rate is not None
        with self._open() as (container, stream):
            stated_rate = float(stream.average_rate or stream.guessed_rate or 25)
            self.rate = frame_rate or stated_rate
            self._format, self._tick = container.format.name, stream.time_base or 1
            self._indexed = self._format.startswith(_INDEXED_FORMATS) and not self._ignore_clock
            seconds = stream.duration * self._tick if stream.duration else (container.duration or 0) / av.time_base
            self._stated_seconds = float(seconds)
            self.frame_count = stream.frames or round(seconds * stated_rate) or None
            first = next(filter(None, self._decode(container, stream)), None)
            if first is None:
                raise InputError(f"{path} has no frame that can be decoded.")
            self._origin = self._stamp(first) or 0.0
            self._turns = round(first.rotation / 90) % 4
            self.width, self.height = self._turned(first.width, first.height)

    def frames(self, start: int = 1, start_time: float | None = None) -> Iterator[Frame]:
        self.damaged = 0
        if start > 1 and start_time and self._indexed:
            sought = self._frames_from(start, start_time)
            first = next(sought, None)
            if first and abs(first.time - start_time) < 1e-4:
                yield first
                yield from sought
                return
        yield from (frame for frame in self._frames_from(1, 0.0) if frame.number >= start)

    def _frames_from(self, number: int, start_time: float) -> Iterator[Frame]:
        step, origin, time = 1 / self.rate, self._origin, None
        shrinker = VideoReformatter()
        with self._open() as (container, stream):
            if start_time:
                container.seek(int((origin + start_time) / self._tick), stream=stream)
            for decoded in self._decode(container, stream):
                stamp = self._stamp(decoded) if decoded else None
                if time is None and start_time and (stamp is None or stamp - origin < start_time - 1e-4):
                    continue
                if decoded:
                    if self._ignore_clock or (stamp is None and time is None):
                        time = (number - 1) * step
                    elif time is None:
                        time = (stamp or 0) - origin
                    else:
                        if stamp is not None and stamp - origin < time - 1:  # joined recordings restart the clock
                            origin = stamp - time - step
                        time = stamp - origin if stamp is not None and stamp - origin > time else time + step
                    pixels = functools.partial(self._pixels, decoded)
                    yield Frame(number, time, pixels, functools.partial(self._grey, shrinker, decoded))
                number += 1
        if self.damaged:
            log.warning(f"{self.path}: {self.damaged} damaged packets were skipped or patched up.")
        # With some slack, as the sound may run longer than the pictures.
        if self._indexed and time is not None and origin + time + step < 0.9 * self._stated_seconds - 0.5:
            self.damaged += 1
            log.warning(f"{self.path} ends at {time:.1f} s of {self._stated_seconds:.1f}; was it cut short?")

    def _stamp(self, decoded: av.VideoFrame) -> float | None:
        # AVI stores only decoding times. Display times guessed from them are out of order.
        ticks = decoded.dts if self._format == "avi" else decoded.pts
        return None if ticks is None else float(ticks * self._tick)

    def _decode(self, container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame | None]:
        """Frames in display order, with None in place of one that was lost."""
        try:
            for packet in container.demux(stream):
                try:
                    decoded = packet.decode()
                except av.FFmpegError:
                    self.damaged += 1
                    yield None
                    continue
                self.damaged += packet.is_corrupt or any(frame.is_corrupt for frame in decoded)
                yield from decoded
        except av.FFmpegError as error:
            self.damaged += 1
            log.warning(f"{self.path} cannot be read to its end ({error.strerror}).")

    @contextlib.contextmanager
    def _open(self) -> Iterator[tuple[InputContainer, av.VideoStream]]:
        try:
            container = _open_container(self.path)
        except av.FFmpegError as error:
            raise InputError(
                f"{self.path} cannot be opened as video ({error.strerror}); is it complete, and in a common format?"
            ) from error
        with container:
            stream = container.streams.best("video")
            if (
                not isinstance(stream, av.VideoStream)
                or not stream.codec_context
                or container.format.name in _NOT_FOOTAGE
            ):
                raise InputError(f"{self.path} holds no video; expected a video file or a folder of frames.")
            stream.thread_type = "AUTO"
            yield container, stream

    def _turned(self, width: int, height: int) -> tuple[int, int]:
        return (height, width) if self._turns % 2 else (width, height)

    def _pixels(self, decoded: av.VideoFrame) -> np.ndarray:
        # The size is stated because a stream may change it on the way.
        rgb = VideoReformatter().reformat(decoded, *self._turned(self.width, self.height), "rgb24", threads=1)
        return np.ascontiguousarray(np.rot90(rgb.to_ndarray(), self._turns))

    def _grey(self, shrinker: VideoReformatter, decoded: av.VideoFrame, width: int, height: int) -> np.ndarray:
        grey = shrinker.reformat(decoded, *self._turned(width, height), "gray", interpolation="AREA", threads=1)
        return np.rot90(grey.to_ndarray(), self._turns)
