"""Checks clients' pictures against the limits before any is decoded. A client sends bytes, never a name."""

import base64
import binascii
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image
from starlette.exceptions import HTTPException

from dldp_tf.errors import InputError
from dldp_tf.serving.settings import ServerSettings

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "PPM")
_TOO_LARGE = 413


def from_base64(text: Any) -> bytes:
    try:
        # Line breaks are what the `base64` command writes.
        return base64.b64decode(text.replace("\n", ""), validate=True)
    except (binascii.Error, ValueError, AttributeError):
        raise InputError("b64 must be a string in standard Base64.") from None


def check_count(count: int, limits: ServerSettings) -> None:
    if count > limits.max_batch:
        raise HTTPException(_TOO_LARGE, f"The request has {count} pictures; the limit is {limits.max_batch}.")


def check_pixels(pictures: Sequence[bytes | np.ndarray], limits: ServerSettings) -> None:
    pixels = 0
    for number, picture in enumerate(pictures):
        try:
            width, height = _size(picture)
        except Image.DecompressionBombError:
            width, height = limits.max_pixels, 2
        except (OSError, ValueError, RuntimeError):
            raise InputError(f"Picture {number} is not a picture in one of {', '.join(_FORMATS)}.") from None
        pixels += width * height
        if pixels > limits.max_pixels:
            raise HTTPException(_TOO_LARGE, f"The request's pictures pass the limit of {limits.max_pixels:,} pixels.")


def _size(picture: bytes | np.ndarray) -> tuple[int, ...]:
    return (
        Image.open(io.BytesIO(picture), formats=_FORMATS).size if isinstance(picture, bytes) else picture.shape[1::-1]
    )
