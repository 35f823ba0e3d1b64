"""Reports: each is one HTML file that loads nothing and runs no script."""

import base64
import functools
import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image

from dldp_tf.data.pictures import Picture, read_picture
from dldp_tf.data.spreadsheets import csv_text, write_csv
from dldp_tf.storage import write_text

if TYPE_CHECKING:
    from jinja2 import Environment
    from matplotlib.figure import Figure

__all__ = ["csv_text", "data_uri", "figure_uri", "render", "thumbnail", "write_csv", "write_report"]


def render(template: str | Path, **values: Any) -> str:
    """Fills a template, named by its path in the package or given as a file, and escapes every value.

    A report extends "templates/base.html", which takes a `title` and has the blocks `style` and `body`.
    """
    if isinstance(template, Path):
        return _environment().from_string(template.read_text(encoding="utf-8")).render(values)
    return _environment().get_template(template).render(values)


def write_report(path: Path, template: str | Path, **values: Any) -> None:
    write_text(path, render(template, **values))


def data_uri(content: bytes, media_type: str = "image/jpeg") -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def thumbnail(picture: Picture, height: int = 128) -> str:
    """A picture as a data URI, shrunk to at most `height`."""
    image = Image.fromarray(read_picture(picture))
    image.thumbnail((4 * height, height))
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=85)
    return data_uri(encoded.getvalue())


def figure_uri(figure: "Figure") -> str:
    encoded = io.BytesIO()
    figure.savefig(encoded, format="svg", bbox_inches="tight", metadata={"Date": None})
    return data_uri(encoded.getvalue(), "image/svg+xml")


@functools.cache
def _environment() -> "Environment":
    import jinja2  # Only commands that write a report wait for it.

    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
