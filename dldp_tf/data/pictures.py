"""Finds pictures and turns them into RGB pixels."""

import contextlib
import io
import os
import stat
import struct
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, Protocol, cast, runtime_checkable

import numpy as np
from PIL import ExifTags, Image, ImageFile

from dldp_tf.data.folders import EXTENSIONS, picture_names
from dldp_tf.errors import InputError

__all__ = [
    "EXTENSIONS",
    "MAX_PIXELS",
    "Picture",
    "PictureTooLarge",
    "StoredPicture",
    "list_pictures",
    "picture_size",
    "read_picture",
]

MAX_PIXELS = 80_000_000
MAX_SIDE = 65_535  # as in JPEG; each row takes memory, however short it is

# Pillow knows many more, and hands some of them to other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF")
_WIDE_MODES = {"I", "I;16", "I;16L", "I;16B", "I;16N", "F"}
_SENSOR_WHITES = (2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
_UPRIGHTING = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}  # by EXIF orientation
_OVERSHOOT = 0.25  # of a float array's range; resampling leaves some values outside it

# Whatever Pillow would warn about is past MAX_PIXELS, and refused.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class PictureTooLarge(InputError):
    """Past `MAX_PIXELS` or `MAX_SIDE`."""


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
    with _explained(picture):
        if isinstance(picture, str | os.PathLike | bytes | bytearray):
            image = _decoded(picture, size)
        elif isinstance(picture, Image.Image):
            _check_size(*picture.size)
            picture.load()
            image = _upright(_as_rgb(picture), _uprighting(picture))
        else:
            image = _from_array(picture.pixels() if hasattr(picture, "pixels") else np.asarray(picture))
    if size and image.size != size[::-1]:
        image = image.resize(size[::-1], Image.Resampling.BILINEAR)
    return np.asarray(image)


def picture_size(picture: str | os.PathLike[str] | bytes) -> tuple[int, int]:
    """Width and height from the header alone, so perhaps not upright. It refuses as `read_picture` does."""
    with _explained(picture), _stream(picture) as file:
        return _opened(file).size


@contextlib.contextmanager
def _explained(picture: Picture) -> Iterator[None]:
    """Turns what the decoders raise into an `InputError` that names the picture."""
    kind = InputError
    try:
        yield
        return
    except Image.UnidentifiedImageError:
        reason = f"it is empty, damaged, or in none of the formats {', '.join(_FORMATS)}, HEIC"
    except Image.DecompressionBombError:
        kind, reason = PictureTooLarge, f"it is past the limit of {MAX_PIXELS:,} pixels; shrink it"
    except PictureTooLarge as error:
        kind, reason = PictureTooLarge, str(error)
    except (OSError, ValueError, TypeError, LookupError, SyntaxError, EOFError, RuntimeError, struct.error) as error:
        reason = getattr(error, "strerror", None) or str(error).strip().rstrip(".")
    name = picture if isinstance(picture, str | os.PathLike | StoredPicture) else "the picture"
    raise kind(f"cannot read {name}: {reason}.")


def _stream(source: str | os.PathLike[str] | bytes | bytearray) -> BinaryIO:
    if isinstance(source, bytes | bytearray):
        return io.BytesIO(source)
    if not stat.S_ISREG(Path(source).stat().st_mode):  # A pipe or a device may never end.
        raise InputError("it is not a regular file")
    return Path(source).open("rb")


def _opened(file: BinaryIO) -> ImageFile.ImageFile:
    try:
        image = Image.open(file, formats=_FORMATS)
    except Image.UnidentifiedImageError as unknown:
        import pi_heif  # Only a picture that Pillow does not know waits for it.

        file.seek(0)
        try:
            image = pi_heif.HeifImageFile(file)
        except SyntaxError:
            raise unknown from None
    _check_size(*image.size)
    return image


def _decoded(source: str | os.PathLike[str] | bytes | bytearray, size: tuple[int, int] | None) -> Image.Image:
    with _stream(source) as file:
        image = _opened(file)
        if size and min(image.size) >= 8 * max(size):
            image.draft(None, (4 * max(size),) * 2)  # A JPEG photograph decodes many times faster at part of its size.
        # Pillow keeps just the upper 8 of a colour's 16 bits, and a 12-bit camera leaves little in those.
        if image.mode in ("RGB", "RGBA") and image.format in ("PNG", "TIFF") and ";16" in str(image.tile[:1]):
            uprighting = _uprighting(image)
            if np.asarray(image)[..., :3].max() < 64:
                return _upright(_from_array(_deep_colours(source, image.format)), uprighting)
        image.load()
        return _upright(_as_rgb(image), _uprighting(image))


def _deep_colours(source: str | os.PathLike[str] | bytes | bytearray, format: str) -> np.ndarray:
    import av

    with _stream(source) as file:
        decoder = cast(av.VideoCodecContext, av.CodecContext.create(format.lower(), "r"))
        (frame,) = decoder.decode(av.Packet(file.read()))
    return frame.to_ndarray(format="rgb48le")


def _uprighting(image: Image.Image) -> Image.Transpose | None:
    """Pillow's `exif_transpose` also writes all tags back, and fails on one of the wrong type."""
    try:
        return _UPRIGHTING.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, TypeError, LookupError, struct.error):  # Viewers show it as it is stored.
        return None


def _upright(image: Image.Image, uprighting: Image.Transpose | None) -> Image.Image:
    return image if uprighting is None else image.transpose(uprighting)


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
        white = 255
        if pixels.dtype == np.uint16:  # Cameras store their 10, 12 or 14 bits unscaled; 257 widens 8 bits to 16.
            white = min(white for white in _SENSOR_WHITES if white >= high) if (pixels % 257).any() else 65535
        fits = low >= 0 and high <= white
    if not fits:
        raise InputError(f"its values run from {low:g} to {high:g}; expected 0 to 255, or floats from 0 to 1")
    return np.rint(pixels.astype(np.float32) * (255 / white)).clip(0, 255).astype(np.uint8)


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise PictureTooLarge(
            f"its {width}x{height} pixels are past the limit of {MAX_PIXELS:,}, or {MAX_SIDE:,} on a side; shrink it"
        )
