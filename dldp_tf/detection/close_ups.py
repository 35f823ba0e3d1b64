"""Tiles for a detector that sees a picture whole, and so loses distant people and most of a crowd."""

from collections.abc import Callable

import numpy as np

from dldp_tf.detection.boxes import Detections, corners, covered_share, cut_out, iou
from dldp_tf.detection.detector import resized

_DISTANT = 44  # pixels of height in the whole look; DETR loses many who are shorter
_CROWD = 12  # people; DETR's queries run out at about this many
_TILE = 320  # pixels, as the detector sees it
_HEIGHTS_TO_A_TILE = (5, 4, 3, 2.2)  # the widest that holds no crowd is taken
_SAME = 0.4  # IoU


def with_close_ups(
    pixels: np.ndarray,
    whole: Detections,
    scale: float,
    hints: np.ndarray,
    find: Callable[[np.ndarray], Detections],
    min_score: float,
) -> Detections:
    """Adds what `find` sees in tiles round the people whom it missed in the whole picture.

    `whole` was found at `scale` times the picture's size. `hints` are the boxes of a quicker detector, best first: they
    only say where to look. Tiles are small and taken one at a time, so memory does not grow with the picture.
    """
    sure = whole[whole.scores >= min_score]
    crowded = max(len(hints), len(sure)) >= _CROWD
    missed = (iou(hints, sure.boxes) < _SAME).all(axis=1)
    waiting = hints[(missed & (hints[:, 3] * scale < _DISTANT)) | (crowded & missed)]
    close = []
    while len(waiting):
        tile = _tile_round(waiting, hints, pixels.shape[1::-1])
        side = tile[2:].max()
        size = tuple((32 * np.ceil(tile[2:] / side * _TILE / 32)).astype(int).tolist())
        found = find(resized(cut_out(pixels, tile), size)).placed(tile[2:] / size, tile[:2])
        close.append(found[_clear_of_edges(found.boxes, tile, pixels.shape[1::-1])])
        # Someone much smaller needs a closer tile of their own.
        seen = _clear_of_edges(waiting, tile, pixels.shape[1::-1]) & (waiting[:, 3] * _TILE / side >= _DISTANT)
        waiting = waiting[1:][~seen[1:]]
    if not close:
        return whole
    found = Detections.joined(close).without_duplicates(0.5)
    # A tile can show a piece of someone near. Otherwise its box is the better one.
    pieces = (covered_share(found.boxes, sure.boxes) > 0.9) & (2 * found.boxes[:, 3:] < sure.boxes[:, 3])
    found = found[~pieces.any(axis=1) | (iou(found.boxes, hints) >= _SAME).any(axis=1)]
    better = found.boxes[found.scores >= min_score]
    return Detections.joined([found, whole[(iou(whole.boxes, better) < _SAME).all(axis=1)]]).without_duplicates(0.6)


def _tile_round(waiting: np.ndarray, hints: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """A box that holds the first who is waiting, as many of the others as it can, and no crowd."""
    first = waiting[0]
    shifts = np.stack(np.meshgrid(*[(0.5, 0.1, 0.9)] * 2), axis=-1).reshape(-1, 2)
    for heights in _HEIGHTS_TO_A_TILE:
        sides = np.minimum(np.ceil(heights * first[2:].max()), size)
        starts = (first[:2] - shifts * (sides - first[2:])).round().clip(0, size - sides)
        tiles = np.hstack([starts, np.broadcast_to(sides, starts.shape)])
        roomy = (covered_share(hints, tiles) > 0.5).sum(axis=0) < _CROWD
        if roomy.any():
            break
    return tiles[np.argmax(roomy * (covered_share(waiting, tiles) > 0.99).sum(axis=0))]


def _clear_of_edges(boxes: np.ndarray, tile: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """False for a box that the tile may have cut. The picture's own edges cut nobody further."""
    gaps = (corners(boxes) - corners(tile)) * [1, 1, -1, -1]
    return ((gaps > 0.01 * tile[2:].max()) | (corners(tile) == [0, 0, *size])).all(axis=1)
