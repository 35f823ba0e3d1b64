"""Turns a decoder's picture into what a player shows: in RGB, in its true shape, and the right way up."""

import dataclasses
import math
import threading
from typing import Any, Self

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from dldp_tf.video.frames import Frame

# Matrix coefficients and ranges, as ITU-T H.273 and FFmpeg number them.
_YCGCO = 8
_CONVERTIBLE = {1, 2, 4, 5, 6, 7, 9}
_WIDE_GAMUT = {10, 14}
_FULL_RANGE = 2

_scalers = threading.local()


@dataclasses.dataclass(frozen=True)
class Display:
    """Applied in this order."""

    aspect: float  # a stored pixel's width over its height
    mirrored: bool
    turns: int  # quarter turns, anticlockwise

    @classmethod
    def of(cls, decoded: av.VideoFrame, aspect: float, rotate: int) -> Self:
        """From a frame's display matrix, followed by `rotate` degrees clockwise."""
        tag = decoded.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(bytes(tag), np.int32, 5).tolist() if tag else (1, 0, 0, 0, 1)
        mirrored = a * d < b * c
        angle = math.degrees(math.atan2(-b, -a) if mirrored else math.atan2(b, a))
        return cls(aspect, mirrored, -round((angle + rotate) / 90) % 4)

    @property
    def stretch(self) -> tuple[float, float]:
        """Across and down the shown picture. Nothing shrinks, so no detail is lost."""
        return self.turned(max(self.aspect, 1), max(1 / self.aspect, 1))

    def size(self, decoded: av.VideoFrame) -> tuple[int, int]:
        (width, height), (across, down) = self.turned(decoded.width, decoded.height), self.stretch
        return round(width * across), round(height * down)

    def turned(self, across: Any, down: Any) -> tuple[Any, Any]:
        return (down, across) if self.turns % 2 else (across, down)

    def upright(self, pixels: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(np.rot90(pixels[:, ::-1] if self.mirrored else pixels, self.turns))


class DecodedFrame(Frame):
    def __init__(self, number: int, time: float, decoded: av.VideoFrame, display: Display) -> None:
        super().__init__(number, time, display.size(decoded))
        self._decoded, self._display = decoded, display

    def grey(self, width: int, height: int) -> np.ndarray:
        return self._display.upright(self._scaled(width, height, "gray", "AREA"))

    def _rgb(self, width: int, height: int) -> np.ndarray:
        if self._decoded.colorspace != _YCGCO:
            return self._display.upright(self._scaled(width, height, "rgb24", "BILINEAR"))
        luma, green, orange = self._scaled(width, height, "yuv444p", "BILINEAR").astype(np.float32)
        green, orange = green - 128, orange - 128
        rgb = np.dstack([luma - green + orange, luma + green, luma - green - orange])
        if self._decoded.color_range != _FULL_RANGE:
            rgb = (rgb - 16) * (255 / 219)
        return self._display.upright(np.rint(rgb).clip(0, 255).astype(np.uint8))

    def _scaled(self, width: int, height: int, layout: str, interpolation: str) -> np.ndarray:
        """Scales and converts in one step."""
        matrix = None
        if self._decoded.colorspace not in _CONVERTIBLE and not self._decoded.format.is_rgb:
            matrix = "BT2020" if self._decoded.colorspace in _WIDE_GAMUT else "ITU709"  # the nearest that FFmpeg has
        # Setting a scaler up costs more than using it, so each thread keeps one for each job.
        scaler = vars(_scalers).setdefault(f"{layout} {(width, height) == self.size}", VideoReformatter())
        stored = self._display.turned(width, height)
        return scaler.reformat(self._decoded, *stored, layout, matrix, matrix, interpolation, threads=1).to_ndarray()
