"""DETR, converted to LiteRT on first use and kept in the user's cache."""

import contextlib
import functools
import hashlib
import importlib.util
import logging
import math
import os
from pathlib import Path

import numpy as np

from dldp_tf.data.boxes import Detections
from dldp_tf.detection.close_ups import with_close_ups, without_bars
from dldp_tf.detection.detector import LEAST_SCORE, Detector, View, resized
from dldp_tf.detection.helper_process import HelperProcess
from dldp_tf.detection.interpreters import AnySizeInterpreters
from dldp_tf.errors import InputError, missing_module

HUB_NAME = "facebook/detr-resnet-50"
BACKBONE_FILE = "backbone.tflite"
TRANSFORMER_FILE = "transformer.tflite"

_CONVERSION = 1  # raise it when the converted files or the pinned revision change, so that old ones are not used
_CELL = 32  # pixels to a token
_LONGEST_SHAPE = 2  # a picture's long side is seen at no more than this many times `size`
_HINT_SCORE = 0.4  # a false hint costs one tile, and a missing one a person

log = logging.getLogger(__name__)


class Detr(Detector):
    """`scout` is a quick detector, which points out where DETR should look closer."""

    min_score = 0.8

    def __init__(
        self,
        weights_folder: Path | None,
        size: int,
        precision: str,
        person_class: int | None = None,
        scout: Detector | None = None,
    ) -> None:
        self._size, self._scout = size, scout
        folder = converted_folder(weights_folder, precision, person_class)
        try:
            self._backbone = AnySizeInterpreters(folder / BACKBONE_FILE)
            self._transformer = AnySizeInterpreters(folder / TRANSFORMER_FILE)
        except (InputError, FileNotFoundError) as error:
            raise InputError(f"the detector in {folder} is damaged; delete that folder and run again.") from error

    def resize(self, pixels: np.ndarray) -> np.ndarray:
        """The picture as the network sees it."""
        shape = pixels.shape[:2]
        scale = self._size * min(1 / min(shape), _LONGEST_SHAPE / max(shape))
        height, width = (_CELL * max(1, round(side * scale / _CELL)) for side in shape)
        return resized(pixels, (width, height))

    def queries(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each query's probability of being a person, and its box as centre and size in shares of the picture."""
        features = self._backbone(pixels[None].astype(np.float32))["features"][0]
        tokens = np.concatenate([features, position_codes(*features.shape)], axis=-1)
        outputs = self._transformer(tokens.reshape(1, -1, tokens.shape[-1]))
        return outputs["scores"], outputs["boxes"]

    def _search(self, view: View) -> Detections:
        x, y, width, height = without_bars(view.pixels)
        pixels = view.pixels[y : y + height, x : x + width]
        small = self.resize(pixels)
        scale = np.divide((width, height), small.shape[1::-1])
        found = self._look(small).placed(scale)
        if self._scout:
            hints = self._scout.candidates(pixels, wanted=view.wanted if pixels.shape == view.pixels.shape else None)
            hints = hints[hints.scores >= _HINT_SCORE]
            found = with_close_ups(pixels, found, 1 / scale[1], hints.boxes, self._look, self.min_score)
        return found.placed((1, 1), (x, y))

    def _look(self, pixels: np.ndarray) -> Detections:
        scores, boxes = self.queries(pixels)
        boxes[:, :2] -= boxes[:, 2:] / 2
        found = Detections(boxes * np.tile(pixels.shape[1::-1], 2), scores.astype(float))
        return found[found.scores >= min(LEAST_SCORE, self.min_score)].without_duplicates(0.6)


@functools.lru_cache(maxsize=8)
def position_codes(rows: int, columns: int, channels: int) -> np.ndarray:
    """DETR's sine code [rows, columns, channels]: half of the channels for the row, then half for the column."""
    half = channels // 2

    def code(count: int) -> np.ndarray:
        angles = np.outer(np.arange(1, count + 1) * math.tau / (count + 1e-6), 1e4 ** -(np.arange(0, half, 2) / half))
        return np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(count, half)

    return np.concatenate(np.broadcast_arrays(code(rows)[:, None], code(columns)[None]), axis=-1, dtype=np.float32)


def converted_folder(weights_folder: Path | None, precision: str, person_class: int | None = None) -> Path:
    """The cached LiteRT files for these weights, made now if need be."""
    source, label = HUB_NAME, "resnet-50"
    if weights_folder:
        source = str(weights_folder.resolve())
        with (weights_folder / "model.safetensors").open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
        digest.update(b"configs" + b"".join(path.read_bytes() for path in sorted(weights_folder.glob("*config.json"))))
        label = digest.hexdigest()[:16]
    if person_class is not None:
        label += f"-class{person_class}"
    cache = os.environ.get("DLDP_CACHE") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "dldp-tf")
    folder = Path(cache).expanduser().absolute() / f"detr-{label}-{precision}-v{_CONVERSION}"
    if not folder.is_dir():
        if importlib.util.find_spec("tensorflow") is None:
            raise InputError(f"give --detector=fast, or prepare DETR, for which {missing_module('tensorflow')}")
        import filelock

        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            held = filelock.FileLock(folder.parent / ".lock").acquire()
        except OSError as error:
            raise InputError(
                f"cannot write to {folder.parent} ({error.strerror}); set DLDP_CACHE to another folder."
            ) from error
        with held:
            if not folder.is_dir():
                log.info(f"Preparing the detector from {source}. This happens once and takes about a minute.")
                arguments = (source, precision, folder, *([] if person_class is None else [person_class]))
                with contextlib.closing(HelperProcess("dldp_tf.export.detector", *arguments)) as helper:
                    try:
                        helper.wait()
                    except InputError as error:
                        raise InputError(f"{error} --detector=fast needs no download or preparing.") from error
    return folder
