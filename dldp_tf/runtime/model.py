"""A loaded model: pictures in, embeddings out."""

import dataclasses
import logging
import os
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from dldp_tf.data.pictures import Picture, list_pictures
from dldp_tf.errors import InputError
from dldp_tf.runtime.card import LITERT_FILE, ModelCard, find_model
from dldp_tf.runtime.embeddings import Embeddings, unit_length
from dldp_tf.runtime.picture_network import PictureNetwork


class Model:
    """A selector and its experts. Safe to call from several threads."""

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
        """Embeds crops: paths, encoded bytes or RGB arrays, of any size.

        An unreadable one raises `InputError`; with `on_error` it is reported by position and left out instead.
        """
        single = images.ndim < 4 if isinstance(images, np.ndarray) else isinstance(images, str | bytes)
        pictures: list = [images] if single or not isinstance(images, Iterable) else list(images)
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

    def embed_folder(
        self, folder: Path | str, *, on_error: Callable[[Path, InputError], None] | None = None
    ) -> Embeddings:
        """Embeds every picture under a folder; `paths` are relative to it and sorted.

        An unreadable one is left out, and named in a warning or to `on_error`. If all are, it raises `InputError`.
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


def _warn(path: Path, error: InputError) -> None:
    logging.getLogger(__name__).warning("Skipped: %s", error)


def load(path: str | os.PathLike[str] | None = None) -> Model:
    """Loads a model folder, or a bundled model by its name: "default" or "accurate"."""
    return Model(find_model(path))
