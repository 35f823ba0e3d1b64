"""Finds pictures and turns them into RGB pixels."""

import io
import os
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np
from PIL import Image, ImageOps

from dldp_tf.data import folders

EXTENSIONS = folders.EXTENSIONS


@runtime_checkable
class StoredPicture(Protocol):
    """A picture inside a larger file. `str()` of it is its name."""

    def pixels(self) -> np.ndarray: ...


Picture = str | os.PathLike[str] | bytes | np.ndarray | StoredPicture


def list_pictures(folder: Path) -> list[Path]:
    """Every picture under `folder`, sorted by its relative path as text."""
    return [folder / name for name in folders.picture_names(folder)]


def read_picture(picture: Picture, size: tuple[int, int] | None = None) -> np.ndarray:
    """Upright uint8 RGB [height, width, 3], resized to `size` (height, width) if given."""
    if isinstance(picture, str | os.PathLike | bytes):
        image = ImageOps.exif_transpose(Image.open(io.BytesIO(picture) if isinstance(picture, bytes) else picture))
    else:
        image = Image.fromarray(picture if isinstance(picture, np.ndarray) else picture.pixels())
    image = image.convert("RGB")
    return np.asarray(image.resize(size[::-1], Image.Resampling.BILINEAR) if size else image)
