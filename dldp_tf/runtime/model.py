"""A loaded model: pictures in, embeddings out."""

import dataclasses
import logging
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dldp_tf.data.boxes import Detections, cut_out
from dldp_tf.data.pictures import Picture, list_pictures, read_picture
from dldp_tf.errors import InputError
from dldp_tf.runtime.card import LITERT_FILE, ModelCard, find_model
from dldp_tf.runtime.embeddings import Embeddings, unit_length
from dldp_tf.runtime.picture_network import PictureNetwork


class Model:
    """A selector and its experts. `load` makes one, and it is safe to call from several threads.

    >>> dldp_tf.load().card.experts
    8
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.card = ModelCard.read(folder)
        size = (self.card.height, self.card.width)
        self._network = PictureNetwork(folder / LITERT_FILE, size, self.card.litert_checksum)

    @property
    def model_id(self) -> str:
        return self.card.model_id

    def embed(
        self, images: Picture | Iterable[Picture], *, on_error: Callable[[int, InputError], None] | None = None
    ) -> Embeddings:
        """Embeds crops that show one person each.

        Args:
            images: One or several paths, encoded bytes, Pillow images or RGB arrays, of any size.
            on_error: Gets the position of an unreadable one, which is left out. Without it, that raises `InputError`.

        >>> dldp_tf.load().embed(["person.jpg", "other.jpg"]).embeddings.shape
        (2, 8, 128)
        """
        pictures = as_pictures(images)
        vectors = np.empty((len(pictures), self.card.experts, self.card.dimensions), np.float32)
        probabilities = np.empty(vectors.shape[:2], np.float32)
        kept = 0
        for position, outcome in enumerate(self._network.outcomes(pictures)):
            if not isinstance(outcome, InputError):
                vectors[kept] = unit_length(outcome["embeddings"][0])
                probabilities[kept] = outcome["domain_probabilities"][0]
                kept += 1
            elif on_error:
                on_error(position, outcome)
            else:
                raise outcome
        return Embeddings(vectors[:kept], probabilities[:kept], self.model_id)

    def embed_boxes(self, frame: Picture, boxes: Detections | ArrayLike, bgr: bool = False) -> Embeddings:
        """Embeds the people in one frame, a row for each box.

        Args:
            frame: A picture, as `embed` takes it.
            boxes: `Detections`, or [N, 4] as x, y, width, height in pixels. They are clipped to the frame.
            bgr: The frame's channels are in OpenCV's order.

        >>> len(dldp_tf.load().embed_boxes("scene.jpg", [[120, 40, 35, 90], [-5, 60, 40, 100]]))
        2
        """
        if bgr and not isinstance(frame, np.ndarray):
            raise InputError("bgr is for an array; a file or a Pillow image names its own channels.")
        pixels = read_picture(frame)[..., :: -1 if bgr else 1]
        rows = boxes.boxes if isinstance(boxes, Detections) else np.asarray(boxes, float)
        if rows.size and (rows.ndim > 2 or rows.shape[-1:] != (4,) or not np.isfinite(rows).all()):
            raise InputError(f"boxes has shape {rows.shape}; expected finite numbers [N, 4]: x, y, width, height.")
        crops = [cut_out(pixels, box) for box in rows.reshape(-1, 4)]
        if empty := [number for number, crop in enumerate(crops) if not crop.size]:
            raise InputError(f"box {empty[0]} has no pixel in the {pixels.shape[1]}x{pixels.shape[0]} frame.")
        return self.embed(crops)

    def embed_folder(
        self, folder: Path | str, *, on_error: Callable[[Path, InputError], None] | None = None
    ) -> Embeddings:
        """Embeds every picture under a folder; `paths` are relative to it and sorted.

        Args:
            folder: Searched at every depth. If nothing in it can be read, that raises `InputError`.
            on_error: Gets the path of an unreadable picture, which is left out. Without it, a warning names it.

        >>> str(dldp_tf.load().embed_folder("crops").paths[0])
        '0001/0001_c1_001.jpg'
        """
        paths = list_pictures(Path(folder))
        if not paths:
            raise InputError(f"{folder} holds no pictures.")
        errors: dict[int, InputError] = {}
        embeddings = self.embed(paths, on_error=errors.__setitem__)
        if not len(embeddings):
            raise InputError(f"nothing in {folder} could be read; {errors[0]}")
        for position, error in errors.items():
            (on_error or _warn)(paths[position], error)
        names = [path.relative_to(folder).as_posix() for position, path in enumerate(paths) if position not in errors]
        return dataclasses.replace(embeddings, paths=np.array(names))


def as_pictures(images: Picture | Iterable[Picture]) -> list[Any]:
    single = images.ndim < 4 if isinstance(images, np.ndarray) else isinstance(images, str | bytes)
    return [images] if single or not isinstance(images, Iterable) else list(images)


def _warn(path: Path, error: InputError) -> None:
    logging.getLogger(__name__).warning("Skipped: %s", error)


def load(path: str | os.PathLike[str] | None = None) -> Model:
    """Loads a model. It needs neither TensorFlow nor a download.

    Args:
        path: A model folder, or a bundled model's name: "default" or "accurate".

    >>> dldp_tf.load("accurate").card.dimensions
    128
    """
    return Model(find_model(path))
