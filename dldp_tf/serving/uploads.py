"""Checks what clients send against the limits before any of it is parsed or decoded. They send bytes, never a name."""

import base64
import binascii
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import numpy as np
from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException

from dldp_tf.data.pictures import PictureTooLarge, picture_size
from dldp_tf.errors import InputError
from dldp_tf.serving.settings import ServerSettings

_SPARE_VALUES = 10_000  # for ids and cameras
_VALUES_A_PICTURE = 10
_TOO_LARGE = 413
_URL_SAFE = bytes.maketrans(b"-_", b"+/")


def from_base64(text: Any) -> bytes:
    """Either alphabet, with or without line breaks and padding."""
    try:
        letters = text.encode("ascii").translate(_URL_SAFE, b" \t\r\n").rstrip(b"=")
        return base64.b64decode(letters + b"=" * (-len(letters) % 4), validate=True)
    except (binascii.Error, ValueError, AttributeError):
        raise InputError("b64 must be a string in Base64.") from None


def check_values(body: bytes, limits: ServerSettings) -> None:
    """Two bytes of JSON can cost a kilobyte once parsed and validated, so the values are counted first."""
    most = _SPARE_VALUES + _VALUES_A_PICTURE * limits.max_batch
    if len(body) > most and sum(map(body.count, b",[{")) > most:
        raise HTTPException(
            _TOO_LARGE, f"The request has over {most:,} JSON values; the limit is {limits.max_batch} pictures."
        )


def counting_route(limits: ServerSettings) -> type[APIRoute]:
    """Routes that call `check_values` before FastAPI parses the body."""

    class Route(APIRoute):
        def get_route_handler(self) -> Callable[[Request], Any]:
            handle: Callable[[Request], Awaitable[Response]] = super().get_route_handler()

            async def checked(request: Request) -> Response:
                check_values(await request.body(), limits)
                return await handle(request)

            return checked

    return Route


def check_count(count: int, limits: ServerSettings) -> None:
    if count > limits.max_batch:
        raise HTTPException(_TOO_LARGE, f"The request has {count} pictures; the limit is {limits.max_batch}.")


def check_pixels(
    pictures: Sequence[bytes | np.ndarray], limits: ServerSettings, names: Sequence[str] | None = None
) -> None:
    """Reads only the files' headers."""
    pixels = 0
    for number, picture in enumerate(pictures):
        name = names[number] if names else f"Picture {number}"
        try:
            width, height = picture_size(picture) if isinstance(picture, bytes) else picture.shape[1::-1]
        except InputError as error:
            raise HTTPException(_TOO_LARGE if isinstance(error, PictureTooLarge) else 400, f"{name}: {error}") from None
        pixels += width * height
        if pixels > limits.max_pixels:
            limit = f"{limits.max_pixels:,} pixels"
            raise HTTPException(_TOO_LARGE, f"With {name}, the request passes the limit of {limit}.")
