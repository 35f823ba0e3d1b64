"""A loaded model: pictures in, embeddings out."""

import dataclasses
import itertools
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from dldp_tf.data.pictures import Picture, list_pictures, read_picture
from dldp_tf.errors import InputError
from dldp_tf.progress import progress
from dldp_tf.runtime.card import LITERT_FILE, ModelCard, find_model
from dldp_tf.runtime.embeddings import Embeddings, unit_length
from dldp_tf.runtime.interpreters import Interpreters, usable_cores

_PICTURES_PER_CORE = 128  # queued at once: bounds memory and the wait after an error or Ctrl-C
_PICTURES_PER_TASK = 16  # decoded before any is embedded, so that the weights stay in the cache


class Model:
    """A selector and its experts. Safe to call from several threads."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.card = ModelCard.read(folder)
        self._network = Interpreters(folder / LITERT_FILE, self.card.litert_checksum)
        self._workers = ThreadPoolExecutor(usable_cores())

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
        chunk = _PICTURES_PER_CORE * usable_cores()
        with progress(label="embedding", unit="pictures", total=len(pictures)) as bar:
            for start in range(0, len(pictures), chunk):
                queued = pictures[start : start + chunk]
                size = min(_PICTURES_PER_TASK, -(-len(queued) // usable_cores()))
                tasks = [queued[first : first + size] for first in range(0, len(queued), size)]
                results = itertools.chain.from_iterable(self._workers.map(self._embed_some, tasks))
                for position, result in enumerate(results, start):
                    if not isinstance(result, InputError):
                        vectors[kept], probabilities[kept] = result
                        kept += 1
                    elif on_error:
                        on_error(position, result)
                    else:
                        raise result
                    bar.update()
        return Embeddings(vectors[:kept], probabilities[:kept], self.model_id)

    def embed_folder(self, folder: Path | str) -> Embeddings:
        """Embeds every picture under a folder; `paths` are relative to it and sorted."""
        paths = list_pictures(Path(folder))
        if not paths:
            raise InputError(f"{folder} holds no pictures.")
        names = np.array([path.relative_to(folder).as_posix() for path in paths])
        return dataclasses.replace(self.embed(paths), paths=names)

    def _embed_some(self, pictures: list[Picture]) -> list[tuple[np.ndarray, np.ndarray] | InputError]:
        decoded = [self._read(picture) for picture in pictures]
        return [pixels if isinstance(pixels, InputError) else self._forward(pixels) for pixels in decoded]

    def _read(self, picture: Picture) -> np.ndarray | InputError:
        try:
            return read_picture(picture, (self.card.height, self.card.width))
        except InputError as error:
            return error

    def _forward(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outputs = self._network(pixels[None].astype(np.float32))
        return unit_length(outputs["embeddings"][0]), outputs["domain_probabilities"][0]


def load(path: str | os.PathLike[str] | None = None) -> Model:
    """Loads a model folder, or a bundled model by its name: "default" or "accurate"."""
    return Model(find_model(path))
