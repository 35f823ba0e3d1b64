"""Finds pictures and turns them into RGB pixels."""

import io
import os
import struct
import warnings
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np
from PIL import Image, ImageOps

from dldp_tf.data.folders import EXTENSIONS, picture_names
from dldp_tf.errors import InputError

__all__ = ["EXTENSIONS", "MAX_PIXELS", "Picture", "StoredPicture", "list_pictures", "read_picture"]

MAX_PIXELS = 80_000_000

# Pillow knows many more, and hands some of them to other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF")
_WIDE_MODES = {"I", "I;16", "I;16L", "I;16B", "I;16N", "F"}
_OVERSHOOT = 0.25  # of a float array's range; resampling leaves some values outside it

# Whatever Pillow would warn about is past MAX_PIXELS, and refused.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@runtime_checkable
class StoredPicture(Protocol):
    """A picture inside a larger file. `str()` of it is its name."""

    def pixels(self) -> np.ndarray: ...


Picture = str | os.PathLike[str] | bytes | np.ndarray | Image.Image | StoredPicture


def list_pictures(folder: Path) -> list[Path]:
    """Every picture under `folder`, sorted by its relative path as text."""
    return [folder / name for name in picture_names(folder)]


def read_picture(picture: Picture, size: tuple[int, int] | None = None) -> np.ndarray:
    """Upright uint8 RGB [height, width, 3], resized to `size` (height, width) if given. Alpha is dropped."""
    try:
        if isinstance(picture, str | os.PathLike | bytes | bytearray):
            image = _decoded(picture, size)
        elif isinstance(picture, Image.Image):
            _check_size(*picture.size)
            image = _as_rgb(ImageOps.exif_transpose(picture))
        else:
            image = _from_array(picture.pixels() if hasattr(picture, "pixels") else np.asarray(picture))
    except Image.UnidentifiedImageError:
        reason = f"it is empty, damaged, or in none of the formats {', '.join(_FORMATS)}"
    except Image.DecompressionBombError:
        reason = f"it is past the limit of {MAX_PIXELS:,} pixels; shrink it"
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error) as error:
        reason = getattr(error, "strerror", None) or str(error).rstrip(".")
    else:
        if size and image.size != size[::-1]:
            image = image.resize(size[::-1], Image.Resampling.BILINEAR)
        return np.asarray(image)
    name = picture if isinstance(picture, str | os.PathLike | StoredPicture) else "the picture"
    raise InputError(f"cannot read {name}: {reason}.")


def _decoded(source: str | os.PathLike[str] | bytes | bytearray, size: tuple[int, int] | None) -> Image.Image:
    file = io.BytesIO(source) if isinstance(source, bytes | bytearray) else source
    with Image.open(file, formats=_FORMATS) as image:
        _check_size(*image.size)
        if size and min(image.size) >= 8 * max(size):
            image.draft(None, (4 * max(size),) * 2)  # A JPEG photograph decodes many times faster at part of its size.
        ImageOps.exif_transpose(image, in_place=True)  # This also loads it.
        return _as_rgb(image)


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "RGB":
        return image
    if image.mode in _WIDE_MODES:  # Pillow would clip these at 255.
        pixels = np.asarray(image)
        return _from_array(pixels if image.mode == "F" else pixels.clip(0, 65535).astype(np.uint16))
    return (image.convert("RGBA") if "transparency" in image.info else image).convert("RGB")


def _from_array(pixels: np.ndarray) -> Image.Image:
    channels = pixels.shape[2] if pixels.ndim == 3 else 1
    if pixels.ndim not in (2, 3) or channels > 4 or not pixels.size or pixels.dtype.kind not in "uif":
        raise InputError(
            f"it is an array of {pixels.dtype} with shape {pixels.shape}; expected numbers [height, width, 3]"
        )
    _check_size(pixels.shape[1], pixels.shape[0])
    if pixels.ndim == 3:
        pixels = pixels[..., :3] if channels >= 3 else pixels[..., 0]
    image = Image.fromarray(pixels if pixels.dtype == np.uint8 else _as_bytes(pixels))
    return image if image.mode == "RGB" else image.convert("RGB")


def _as_bytes(pixels: np.ndarray) -> np.ndarray:
    """Scales by the range that the values are in. In the next wider range, they would make a black picture."""
    low, high = float(pixels.min()), float(pixels.max())
    if pixels.dtype.kind == "f":
        white = 1 if high <= 1 + _OVERSHOOT else 255
        slack = _OVERSHOOT * (1 if white == 1 else min(high, 255))
        # Values that were normalised for another network reach well below zero.
        fits = low >= -slack and high <= white + slack
    else:
        white = 65535 if pixels.dtype == np.uint16 and high > 255 else 255
        fits = low >= 0 and high <= white
    if not fits:
        raise InputError(f"its values run from {low:g} to {high:g}; expected 0 to 255, or floats from 0 to 1")
    return np.rint(pixels.astype(np.float32) * (255 / white)).clip(0, 255).astype(np.uint8)


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"its {width}x{height} pixels are past the limit of {MAX_PIXELS:,}; shrink it")
