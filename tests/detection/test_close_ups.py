import numpy as np
import pytest
from scipy import ndimage

from dldp_tf.data.boxes import Detections, iou
from dldp_tf.detection.close_ups import with_close_ups, without_bars
from dldp_tf.detection.detector import resized


def short_sighted(pixels):
    """Like DETR, it finds no more than 14 people, and none who is small. People are white."""
    blobs = ndimage.find_objects(ndimage.label(pixels[..., 0] > 127)[0])
    rows = [[x.start, y.start, x.stop - x.start, y.stop - y.start, 0.9] for y, x in blobs if y.stop - y.start >= 40]
    return Detections.from_rows(rows[:14])


def search(size, boxes, hints=None):
    pixels, tiles = np.random.default_rng(0).integers(60, size=(size[1], size[0], 3), dtype=np.uint8), []
    for x, y, width, height in boxes:
        pixels[y : y + height, x : x + width] = 255
    scale = 512 / size[1]
    whole = short_sighted(resized(pixels, (round(size[0] * scale), 512))).placed((1 / scale, 1 / scale))

    def find(tile):
        tiles.append(tile.shape)
        return short_sighted(tile)

    return with_close_ups(pixels, whole, scale, np.array(boxes if hints is None else hints, float), find, 0.8), tiles


@pytest.mark.parametrize(("size", "seed"), [((768, 576), 0), ((768, 576), 1), ((3840, 2160), 2)])
def test_everyone_in_a_crowd_or_far_off_is_found_once_in_small_tiles(size, seed):
    random = np.random.default_rng(seed)
    places = random.permutation([(x, y) for x in range(0, size[0] - 40, 45) for y in range(0, size[1] - 90, 95)])[:50]
    boxes = np.column_stack([places, random.integers((20, 55), (35, 88), (50, 2))])
    found, tiles = search(size, boxes)
    assert len(found) == 50
    assert iou(boxes, found.boxes).max(axis=1).min() > 0.8
    assert max(map(max, tiles)) <= 480


def test_a_plain_scene_costs_no_tile_and_a_false_hint_adds_nobody():
    boxes = [[100, 100, 60, 180], [400, 200, 50, 150]]
    found, tiles = search((768, 576), boxes)
    assert (len(found), tiles) == (2, [])
    found, tiles = search((768, 576), boxes, [*boxes, [600, 50, 16, 45]])
    assert (len(found), len(tiles)) == (2, 1)


def test_plain_bars_are_left_out():
    pixels = np.full((300, 400, 3), 128, np.uint8)
    assert without_bars(pixels).tolist() == [0, 0, 400, 300]
    pixels[40:, 50:350] = np.random.default_rng(0).integers(256, size=(260, 300, 3))
    assert without_bars(pixels).tolist() == [50, 40, 300, 260]
