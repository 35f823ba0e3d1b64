import numpy as np
import pytest

from dldp_tf.data.boxes import Detections, cut_out, iou


def test_iou_equals_counting_pixels():
    boxes = np.random.default_rng(0).integers(1, 15, (20, 4))
    masks = np.zeros((20, 30, 30), bool)
    for mask, (x, y, width, height) in zip(masks, boxes, strict=True):
        mask[y : y + height, x : x + width] = True
    counted = [[(a & b).sum() / (a | b).sum() for b in masks] for a in masks]
    assert iou(boxes, boxes) == pytest.approx(np.array(counted))


def test_boxes_are_cut_to_the_picture():
    found = Detections.from_rows([[-5, -5, 10, 20, 1], [95, 0, 10, 10, 1], [200, 0, 10, 10, 1], [5, 5, 0, 9, 1]])
    assert found.inside(100, 50).boxes.tolist() == [[0, 0, 5, 15], [95, 0, 5, 10]]
    pixels = np.arange(50 * 100).reshape(50, 100)
    assert np.array_equal(cut_out(pixels, found.boxes[0]), pixels[:15, :5])
    assert cut_out(pixels, [1.5, 2.5, 1, 1]).shape == (1, 1)


def test_the_best_of_near_equal_boxes_is_kept():
    found = Detections.from_rows([[0, 0, 10, 20, 0.5], [1, 0, 10, 20, 0.9], [8, 0, 10, 20, 0.7]])
    assert found.without_duplicates(0.6).scores.tolist() == [0.9, 0.7]
    assert len(Detections.from_rows([]).without_duplicates(0.6)) == 0
