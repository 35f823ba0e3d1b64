"""People as boxes in whole scenes."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from dldp_tf.data.pictures import read_picture


@dataclass(frozen=True, slots=True)
class SceneCrop:
    scene: Path
    box: tuple[float, ...]  # x, y, width, height; it may reach past the scene's edge

    @classmethod
    def at(cls, scene: Path, box: Iterable[float]) -> Self:
        # As floats: MATLAB stores small boxes as uint8, in which x + width overflows.
        return cls(scene, tuple(map(float, box)))

    def __str__(self) -> str:
        return f"{self.scene}@{','.join(f'{value:g}' for value in self.box)}"

    def pixels(self) -> np.ndarray:
        return under_box(_scene(self.scene, self.scene.stat().st_mtime_ns), self.box)


def under_box(pixels: np.ndarray, box: Iterable[float]) -> np.ndarray:
    """The part of a picture under an annotated box, and never less than a pixel."""
    x, y, width, height = box
    left, top = np.clip([round(x), round(y)], 0, [pixels.shape[1] - 1, pixels.shape[0] - 1])
    return pixels[top : max(round(y + height), top + 1), left : max(round(x + width), left + 1)]


@functools.lru_cache(maxsize=8)
def _scene(path: Path, modified: int) -> np.ndarray:
    """Cached, since the boxes of one scene are read one after another."""
    return read_picture(path)
