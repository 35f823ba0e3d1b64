"""The bundled detector: a small int8 network, run on a pyramid of scales and, in large pictures, tile by tile."""

import functools
import itertools
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from dldp_tf.data.boxes import Detections, from_corners
from dldp_tf.detection.detector import LEAST_SCORE, Detector, View, resized
from dldp_tf.detection.interpreters import AnySizeInterpreters
from dldp_tf.errors import InputError
from dldp_tf.storage import read_json

BUNDLED_DETECTOR = Path(__file__).parent.parent / "bundled" / "detector"
MODEL_FILE, CARD_FILE = "detector.tflite", "detector_card.json"
FORMAT_VERSION = 1
CELL = 8  # pixels to a cell of the network's output

_BLOCK = 32  # the sides of the network's input are multiples of this
_TALLEST = 240  # pixels; the network knows people up to about here, and taller ones are left to a coarser level
_AMPLE = 64  # pixels; someone half as tall is still found
_LEVEL_STEP = 3
_LEAST_COARSE = 55  # pixels; at a coarser level, shorter people are left to a finer one
_TILE, _TILE_MARGIN = 1152, 96  # the longest side of a tile, and what it sees of its neighbours
_MOST_OVERLAP = 0.5
_GREY = 114


class FastDetector(Detector):
    min_score = 0.5

    def __init__(self, folder: Path, size: int) -> None:
        self._size = size
        checksum = read_json(folder / CARD_FILE, FORMAT_VERSION).get("checksum")
        if not (folder / MODEL_FILE).is_file():
            raise InputError(f"{folder} has no {MODEL_FILE}; copy the detector's folder again.")
        # A change of size costs a quarter of a run, so each recent size has interpreters of its own.
        self._network = functools.lru_cache(8)(lambda shape: AnySizeInterpreters(folder / MODEL_FILE, checksum))
        self._network(None)  # A damaged file fails now, before long work.

    def working_size(self, width: int, height: int, shortest: float = 0) -> tuple[int, int]:
        # Large frames are shrunk no further than HD ones: their extra pixels are there for distant people.
        scale = min(self._size / min(width, height, 1024), max(2, self._size / 256))
        # In a few steps only, as each new size costs time.
        scale = next((scale * part for part in (1 / 2, 2 / 3) if shortest * scale * part >= _AMPLE), scale)
        return max(1, round(width * scale)), max(1, round(height * scale))

    def _search(self, view: View) -> Detections:
        pixels, levels = resized(view.pixels, self.working_size(*view.size, view.shortest)), []
        scale = np.divide(view.size, pixels.shape[1::-1])
        for level in itertools.count():
            last = len(pixels) <= _TALLEST
            found = Detections.joined(self._in_tiles(pixels, view, scale)).inside(*pixels.shape[1::-1])
            longest = found.boxes[:, 2:].max(axis=1)
            levels.append(
                found[((longest <= _TALLEST) | last) & ((longest >= _LEAST_COARSE) | (level == 0))].placed(scale)
            )
            if last:
                break
            pixels, scale = np.asarray(Image.fromarray(pixels).reduce(_LEVEL_STEP)), scale * _LEVEL_STEP
        return _voted(Detections.joined(levels))

    def _in_tiles(self, pixels: np.ndarray, view: View, scale: np.ndarray) -> Iterator[Detections]:
        """Each cell belongs to one tile, so no person is found twice or cut."""
        for (top, bottom), (left, right) in itertools.product(*map(_spans, pixels.shape[:2])):
            above, before = min(top, _TILE_MARGIN), min(left, _TILE_MARGIN)
            tile = pixels[top - above : bottom + _TILE_MARGIN, left - before : right + _TILE_MARGIN]
            if view.wants(np.array([left - before, top - above, *tile.shape[1::-1]]) * np.tile(scale, 2)):
                padded = _padded(tile)
                cells = self._network(padded.shape)(padded)["cells"][0, above // CELL :, before // CELL :]
                own = cells[: math.ceil((bottom - top) / CELL), : math.ceil((right - left) / CELL)]
                yield self._decoded(own).placed((1, 1), (left, top))

    def _decoded(self, cells: np.ndarray) -> Detections:
        scores = 1 / (1 + np.exp(-cells[..., 0].astype(float)))
        rows, columns = np.nonzero(scores >= min(LEAST_SCORE, max(self.min_score, 0.02)))
        centres = np.column_stack([columns, rows, columns, rows]) + 0.5
        edges = CELL * (centres + np.exp(cells[rows, columns, 1:]) * [-1, -1, 1, 1])
        return Detections(from_corners(edges), scores[rows, columns])


def _spans(length: int) -> list[tuple[int, int]]:
    """Divides one side among tiles, margins not counted."""
    count = 1 if length <= _TILE else math.ceil(length / (_TILE - 2 * _TILE_MARGIN))
    step = _BLOCK * math.ceil(length / count / _BLOCK)
    return [(start, min(start + step, length)) for start in range(0, length, step)]


def _padded(tile: np.ndarray) -> np.ndarray:
    height, width = tile.shape[:2]
    padded = np.empty((1, height + -height % _BLOCK, width + -width % _BLOCK, 3), np.float32)
    padded[0, :height, :width], padded[0, height:], padded[0, :, width:] = tile, _GREY, _GREY
    return padded


def _voted(found: Detections) -> Detections:
    """One box for each person: the weighted mean of the cells that agree, which is steadier than the best of them."""
    groups = list(found.duplicates(_MOST_OVERLAP))
    weights = found.scores**4
    boxes = [weights[rows] @ found.boxes[rows] / weights[rows].sum() for rows in groups]
    return Detections(np.reshape(boxes, (-1, 4)), found.scores[[rows[0] for rows in groups]])
