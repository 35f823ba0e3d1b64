"""The bundled detector: a small int8 network, run on a pyramid of scales and, in large pictures, tile by tile."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dldp_tf.detection.boxes import Detections, from_corners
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
_LEVEL_STEP = 3
_LEAST_COARSE = 55  # pixels; at a coarser level, shorter people are left to a finer one
_TILE, _TILE_MARGIN = 1024, 96  # the longest side of a tile, and what it sees of its neighbours
_MOST_OVERLAP = 0.5


class FastDetector(Detector):
    min_score = 0.45

    def __init__(self, folder: Path, size: int) -> None:
        self._size = size
        checksum = read_json(folder / CARD_FILE, FORMAT_VERSION).get("checksum")
        if not (folder / MODEL_FILE).is_file():
            raise InputError(f"{folder} has no {MODEL_FILE}; copy the detector's folder again.")
        self._network = AnySizeInterpreters(folder / MODEL_FILE, checksum)

    def working_size(self, width: int, height: int) -> tuple[int, int]:
        # Large frames are shrunk no further than HD ones: their extra pixels are there for distant people.
        scale = min(self._size / min(width, height, 1024), max(2, self._size / 256))
        return max(1, round(width * scale)), max(1, round(height * scale))

    def _search(self, view: View) -> Detections:
        pixels, levels = resized(view.pixels, self.working_size(*view.size)), []
        for level in itertools.count():
            height, width = pixels.shape[:2]
            scale = np.divide(view.size, (width, height))
            found = Detections.joined(self._in_tiles(pixels, view, scale)).inside(width, height)
            last = height <= _TALLEST
            longest = found.boxes[:, 2:].max(axis=1)
            levels.append(
                found[((longest <= _TALLEST) | last) & (longest >= bool(level) * _LEAST_COARSE)].placed(scale)
            )
            if last:
                break
            pixels = resized(pixels, (math.ceil(width / _LEVEL_STEP), math.ceil(height / _LEVEL_STEP)))
        return _voted(Detections.joined(levels))

    def _in_tiles(self, pixels: np.ndarray, view: View, scale: np.ndarray) -> Iterator[Detections]:
        height, width = pixels.shape[:2]
        for (top, rows), (left, columns) in itertools.product(_spans(height), _spans(width)):
            tile = pixels[top : rows.stop + _TILE_MARGIN, left : columns.stop + _TILE_MARGIN]
            if view.wants(np.array([left, top, *tile.shape[1::-1]]) * np.tile(scale, 2)):
                own = [
                    slice((span.start - at) // CELL, -((at - span.stop) // CELL))
                    for at, span in ((top, rows), (left, columns))
                ]
                yield self._decoded(self._cells(tile)[own[0], own[1]]).placed((1, 1), (columns.start, rows.start))

    def _cells(self, tile: np.ndarray) -> np.ndarray:
        height, width = tile.shape[:2]
        padded = np.full((1, height + -height % _BLOCK, width + -width % _BLOCK, 3), 114, np.float32)
        padded[0, :height, :width] = tile
        return self._network(padded)["cells"][0]

    def _decoded(self, cells: np.ndarray) -> Detections:
        scores = 1 / (1 + np.exp(-cells[..., 0].astype(float)))
        rows, columns = np.nonzero(scores >= min(LEAST_SCORE, max(self.min_score, 0.02)))
        centres = np.column_stack([columns, rows, columns, rows]) + 0.5
        edges = CELL * (centres + np.exp(cells[rows, columns, 1:]) * [-1, -1, 1, 1])
        return Detections(from_corners(edges), scores[rows, columns])


def _spans(length: int) -> list[tuple[int, range]]:
    """Along one side: where each tile starts, and the pixels that are its own."""
    count = 1 if length <= _TILE else math.ceil(length / (_TILE - 2 * _TILE_MARGIN))
    step = _BLOCK * math.ceil(length / count / _BLOCK)
    return [(max(0, start - _TILE_MARGIN), range(start, min(start + step, length))) for start in range(0, length, step)]


def _voted(found: Detections) -> Detections:
    """One box for each person: the weighted mean of the cells that agree, which is steadier than the best of them."""
    groups = list(found.duplicates(_MOST_OVERLAP))
    boxes = [np.average(found.boxes[rows], axis=0, weights=found.scores[rows] ** 4) for rows in groups]
    return Detections(np.reshape(boxes, (-1, 4)), found.scores[[rows[0] for rows in groups]])
