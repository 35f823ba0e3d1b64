"""What every kind of video offers."""

import abc
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from dldp_tf.errors import InputError


class Frame(abc.ABC):
    """One picture of a video, as a player shows it. Most are never looked at, so pixels are made on demand.

    Attributes:
        number: Its place in the video, from 1.
        time: Seconds since the first frame.
        size: Width and height, which may change within a video.

    >>> frame = dldp_tf.open_video("camera.mp4").frame(11)
    >>> frame.time, frame.pixels.shape
    (1.0, (270, 480, 3))
    """

    def __init__(self, number: int, time: float, size: tuple[int, int]) -> None:
        self.number, self.time, self.size = number, time, size
        self._pixels: np.ndarray | None = None

    @property
    def pixels(self) -> np.ndarray:
        """uint8 RGB [height, width, 3]."""
        if self._pixels is None:  # Until Python 3.12, cached_property makes all threads wait for one another.
            self._pixels = self._rgb(*self.size)
        return self._pixels

    def resized(self, width: int, height: int) -> np.ndarray:
        """`pixels` at another size, for less work than resizing them."""
        return self.pixels if (width, height) == self.size else self._rgb(width, height)

    @abc.abstractmethod
    def grey(self, width: int, height: int) -> np.ndarray:
        """A shrunken uint8 [height, width]."""

    @abc.abstractmethod
    def _rgb(self, width: int, height: int) -> np.ndarray: ...


class Video(abc.ABC):
    """A stream of frames; see `open_video`.

    Attributes:
        width, height: Of the first frame.
        rate: Frames a second, on average.
        frame_count: As the file states it, which may be inexact. If it states none, None until it has been read.
        files: The frames, if it is a folder of them.
        stretch: Shown pixels for each stored one, across and down; (1, 1) unless the video is anamorphic.
        damaged: How many packets or pictures the latest pass skipped or patched up.
        cut_short: None or, if the latest pass found that the end is missing, a phrase that says so.

    >>> video = dldp_tf.open_video("camera.mp4")
    >>> video.width, video.height, video.rate
    (480, 270, 10.0)
    """

    path: Path
    width: int
    height: int
    rate: float
    frame_count: int | None
    files: Sequence[Path] = ()
    stretch = (1.0, 1.0)
    damaged = 0
    cut_short: str | None = None

    @property
    def duration(self) -> float | None:
        return self.frame_count / self.rate if self.frame_count else None

    @abc.abstractmethod
    def frames(self, start: int = 1, start_time: float | None = None, *, period: float = 0) -> Iterator[Frame]:
        """Streams frames in order.

        Args:
            start: The number of the first one.
            start_time: Its `time`, if known from an earlier pass; it lets a file seek.
            period: Gives just one frame for each so many seconds, and the last. That spares decoding some others.
        """

    def frame(self, number: int, time: float | None = None) -> Frame:
        """One frame, by its number from 1. Its `time`, if known, lets a file seek to it."""
        found = next(self.frames(number, time), None)
        if found is None or found.number != number:
            raise InputError(f"{self.path} has no readable frame {number}; frames count from 1.")
        return found

    def frames_between(self, first_time: float, last_time: float) -> Iterator[Frame]:
        """From the frame on show at `first_time` to the one at `last_time`, in seconds.

        A file that can seek does so, and then estimates `number` from its average rate.
        """
        shown = None
        for frame in self._frames_near(first_time):
            if frame.time <= first_time + 1e-4:
                shown = frame
                continue
            if shown:
                yield shown
            if frame.time > last_time + 1e-4:
                return
            shown = frame
        if shown:
            yield shown

    def _frames_near(self, time: float) -> Iterator[Frame]:
        """All frames from some moment up to `time` on."""
        return self.frames()

    def _is_due(self, time: float, previous: float | None, period: float) -> bool:
        """Whether a multiple of `period` lies between two frames, to the nearest frame.

        The multiples depend on no earlier choice, so a resumed pass and a decoder that works ahead agree on them.
        """
        if previous is None or not period:
            return True
        before, now = (math.floor((moment + 0.49 / self.rate) / period) for moment in (previous, time))
        return now > before
