"""Shows a match where it was found. An index keeps only crops, so this needs the source."""

import io
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw

from dldp_tf.data.pictures import read_picture
from dldp_tf.errors import InputError
from dldp_tf.ingest.inputs import is_unchanged
from dldp_tf.ingest.reading import open_source
from dldp_tf.ingest.records import Appearance, InputFile


def check_source(source: InputFile) -> None:
    """Refuses a file that is not the one that was indexed: its boxes would mark someone else."""
    if source.digest and not (source.path.exists() and is_unchanged(source)):
        raise InputError(f"{source.path} has been moved or changed since it was indexed, so only the crop is left.")


def frame_at(video: Path | InputFile, seconds: float) -> np.ndarray:
    """The RGB pixels that a player shows so many seconds into a video."""
    source = video if isinstance(video, InputFile) else InputFile(video, "video")
    opened = open_source(source)
    frame = next(opened.frames_between(seconds, seconds), None)
    if frame is None or seconds > max(frame.time + 1 / opened.rate, opened.duration or 0) + 1:
        length = f"; it lasts {opened.duration:.1f} s" if opened.duration else ""
        raise InputError(f"{source.path} has no frame at {seconds:g} s{length}.")
    return frame.pixels


def frame_of(seen: Appearance) -> np.ndarray:
    """The whole frame or scene, or the crop if the source is no more than that."""
    if seen.box is None:
        return read_picture(seen.crop)
    check_source(seen.source)
    if seen.frame is None:
        return read_picture(seen.source.path)
    return open_source(seen.source).frame(seen.frame, seen.time).pixels


def outlined(image: Image.Image, box: ArrayLike | None, longest_side: int) -> Image.Image:
    """Shrinks the image in place, and then draws the box, so that its line stays sharp."""
    full_width = image.width
    image.thumbnail((longest_side, longest_side))
    if box is not None:
        x, y, width, height = np.multiply(box, image.width / full_width).tolist()
        for margin, thickness, colour in ((4, 4, "black"), (3, 2, "gold")):
            outline = (x - margin, y - margin, x + width + margin, y + height + margin)
            ImageDraw.Draw(image).rectangle(outline, outline=colour, width=thickness)
    return image


def as_jpeg(image: Image.Image, quality: int = 85) -> bytes:
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=quality)
    return encoded.getvalue()


def framed(seen: Appearance, longest_side: int) -> bytes:
    """A JPEG of the whole frame or scene, with the person outlined."""
    return as_jpeg(outlined(Image.fromarray(frame_of(seen)), seen.box, longest_side))
