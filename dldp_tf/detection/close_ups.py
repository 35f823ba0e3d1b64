"""Tiles for a detector that sees a picture whole, and so loses distant people and most of a crowd."""

from collections.abc import Callable

import numpy as np

from dldp_tf.data.boxes import Detections, corners, covered_share, cut_out, iou
from dldp_tf.detection.detector import resized

_LEAST = 40  # pixels of height in the picture; nobody shorter could be told from another, so no tile is spent
_DISTANT = 44  # pixels of height in the whole look; DETR loses many who are shorter
_NEAR = 128  # likewise; a tile would show someone taller no better
_PLAIN = 3  # grey levels by which a bar may vary
_CROWD = 12  # people; DETR's queries run out at about this many
_TILE = 480  # pixels, as the detector sees it; DETR was trained on nothing smaller, and misplaces boxes there
_HEIGHTS_TO_A_TILE = (7, 5, 4, 3, 2.2)  # the widest that holds no crowd is taken


def with_close_ups(
    pixels: np.ndarray,
    whole: Detections,
    scale: float,
    hints: np.ndarray,
    find: Callable[[np.ndarray], Detections],
    min_score: float,
) -> Detections:
    """Adds what `find` sees in tiles round distant people and round the members of a crowd.

    `whole` was found at `scale` times the picture's size. `hints` are the boxes of a quicker detector, best first: they
    only say where to look. Tiles are small and taken one at a time, so memory does not grow with the picture.
    """
    size, sure = pixels.shape[1::-1], whole[whole.scores >= min_score]
    people = np.concatenate([hints, sure.boxes[~_same(sure.boxes, hints)]])
    people = people[people[:, 3] >= _LEAST]
    waiting = people[people[:, 3] * scale < (_NEAR if len(people) >= _CROWD else _DISTANT)]
    close, checked = [], np.zeros(len(whole), bool)
    while len(waiting):
        tile = _tile_round(waiting, people, size)
        zoom = _TILE / tile[2:].max()
        shown = without_bars(cut_out(pixels, tile)) + np.array([*tile[:2], 0, 0])
        width, height = (32 * np.round(shown[2:] * zoom / 32).clip(1)).astype(int).tolist()
        found = find(resized(cut_out(pixels, shown), (width, height))).placed(shown[2:] / (width, height), shown[:2])
        close.append(found[_clear_of_edges(found.boxes, tile, size)])
        checked |= _clear_of_edges(whole.boxes, tile, size)
        # Someone much smaller needs a closer tile of their own.
        seen = _clear_of_edges(waiting, tile, size) & (waiting[:, 3] * zoom >= _DISTANT)
        waiting = waiting[1:][~seen[1:]]
    if not close:
        return whole
    found, near = Detections.joined(close).without_duplicates(0.5), sure.boxes[sure.boxes[:, 3] * scale >= _NEAR]
    pieces = (covered_share(found.boxes, near) > 0.9).any(axis=1) & ~_same(found.boxes, hints)
    found = found[~pieces]
    # A tile's word counts for more than the whole look's, unless the quicker detector takes the latter's side.
    better = found.boxes[found.scores >= min_score]
    backed = _same(whole.boxes, hints[~_same(hints, better)])
    kept = whole[~_same(whole.boxes, better) & (backed | ~checked)]
    return Detections.joined([found, kept]).without_duplicates(0.6)


def without_bars(pixels: np.ndarray) -> np.ndarray:
    """The box of a picture less the plain bars round it.

    DETR takes a grey bar for the padding that it had in training, and then stretches its boxes away from the people.
    """
    spans = []
    for lines in (pixels.swapaxes(0, 1), pixels):
        samples = np.ascontiguousarray(lines[:, :: max(1, lines.shape[1] // 128), 1])
        varied = np.flatnonzero(np.ptp(samples, axis=1) > _PLAIN)
        has_bars = len(varied) > 0 and 32 <= varied[-1] - varied[0] < 0.98 * len(lines)
        spans.append((varied[0], varied[-1] + 1 - varied[0]) if has_bars else (0, len(lines)))
    return np.transpose(spans).ravel()


def _same(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Whether each box shows someone whom one of the others shows."""
    return iou(boxes, others).max(axis=1, initial=0) >= 0.4


def _tile_round(waiting: np.ndarray, people: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """A box that holds the first who is waiting, as many of the others as it can, and no crowd."""
    first = waiting[0]
    shifts = np.stack(np.meshgrid(*[(0.5, 0.1, 0.9)] * 2), axis=-1).reshape(-1, 2)
    for heights in _HEIGHTS_TO_A_TILE:
        sides = np.minimum(np.ceil(heights * first[2:].max()), size)
        starts = (first[:2] - shifts * (sides - first[2:])).round().clip(0, size - sides)
        tiles = np.hstack([starts, np.broadcast_to(sides, starts.shape)])
        roomy = (covered_share(people, tiles) > 0.5).sum(axis=0) < _CROWD
        if roomy.any():
            break
    return tiles[np.argmax(roomy * (covered_share(waiting, tiles) > 0.99).sum(axis=0))]


def _clear_of_edges(boxes: np.ndarray, tile: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """False for a box that the tile may have cut. The picture's own edges cut nobody further."""
    gaps = (corners(boxes) - corners(tile)) * [1, 1, -1, -1]
    return ((gaps > 0.01 * tile[2:].max()) | (corners(tile) == [0, 0, *size])).all(axis=1)
