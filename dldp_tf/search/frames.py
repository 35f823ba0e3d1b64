"""Shows a match where it was found."""

import io

from PIL import Image, ImageDraw

from dldp_tf.data.pictures import read_picture
from dldp_tf.errors import InputError
from dldp_tf.ingest.inputs import is_unchanged
from dldp_tf.ingest.records import Appearance


def framed(seen: Appearance, longest_side: int) -> bytes:
    """A JPEG of the whole frame or scene, with the person outlined. Only crops are stored, so it needs the source."""
    source = seen.source
    if source.kind == "crop":
        pixels = read_picture(seen.crop)
    elif source.digest and not (source.path.exists() and is_unchanged(source)):
        raise InputError(f"{source.path} has been moved or changed since it was indexed, so only the crop is left.")
    elif seen.frame is None:
        pixels = read_picture(source.path)
    else:
        from dldp_tf.video.decoding import open_video  # Only video waits for PyAV.

        pixels = open_video(source.path, source.frame_rate).frame(seen.frame, seen.time).pixels
    image = Image.fromarray(pixels)
    image.thumbnail((longest_side, longest_side))
    if seen.box:
        x, y, width, height = (side * image.width / pixels.shape[1] for side in seen.box)
        for margin, thickness, colour in ((4, 4, "black"), (3, 2, "gold")):
            outline = (x - margin, y - margin, x + width + margin, y + height + margin)
            ImageDraw.Draw(image).rectangle(outline, outline=colour, width=thickness)
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=85)
    return encoded.getvalue()
