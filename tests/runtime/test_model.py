import os
import shutil
import sys

import numpy as np
import pytest
from PIL import Image

import dldp_tf
from dldp_tf.data.rendered import render_dataset
from dldp_tf.runtime import interpreters


@pytest.fixture(scope="module")
def crops(tmp_path_factory):
    table = render_dataset(tmp_path_factory.mktemp("crops"), people=3, cameras=1, pictures_per_camera=2, seed=0)
    return sorted(table.parent.rglob("*.jpg"))


def test_paths_bytes_and_arrays_agree_alone_and_in_a_batch(model, crops):
    expected = model.embed(crops).embeddings
    arrays = np.stack([Image.open(path) for path in crops])
    for pictures in (map(str, crops), [path.read_bytes() for path in crops], arrays, arrays / 255):
        np.testing.assert_array_equal(model.embed(pictures).embeddings, expected)
    for picture in (crops[0], str(crops[0]), crops[0].read_bytes(), arrays[0], Image.open(crops[0])):
        np.testing.assert_array_equal(model.embed(picture).embeddings, expected[:1])
    np.testing.assert_allclose(np.linalg.norm(expected, axis=-1), 1, atol=1e-5)
    assert model.embed([]).embeddings.shape == (0, model.card.experts, model.card.dimensions)


def test_an_unreadable_picture_raises_or_is_reported(model, crops):
    pictures, positions = [crops[0], b"no picture", crops[1]], []
    with pytest.raises(dldp_tf.InputError):
        model.embed(pictures)
    kept = model.embed(pictures, on_error=lambda position, error: positions.append(position))
    assert positions == [1]
    np.testing.assert_array_equal(kept.embeddings, model.embed(crops[:2]).embeddings)


def test_order_and_positions_hold_across_many_tasks(model, crops):
    order, positions = np.random.default_rng(0).integers(len(crops) + 1, size=400), []
    pictures = [[*crops, b"no picture"][row] for row in order]
    found = model.embed(pictures, on_error=lambda position, error: positions.append(position))
    assert positions == list(np.flatnonzero(order == len(crops)))
    np.testing.assert_array_equal(found.embeddings, model.embed(crops).embeddings[order[order < len(crops)]])


def test_loading_another_model_leaves_standard_error_to_the_other_threads(model, monkeypatch):
    seen, real = [], interpreters.Interpreter

    def watched(**options):
        seen.append((sys.stderr, os.fstat(2).st_ino))
        return real(**options)

    monkeypatch.setattr(interpreters, "Interpreter", watched)
    dldp_tf.load(model.folder)
    assert seen == [(sys.stderr, os.fstat(2).st_ino)]


def test_embed_writes_sorted_relative_paths(dldp, model, crops, tmp_path):
    folder = crops[0].parent.parent
    assert dldp("embed", images=folder, output=tmp_path / "e.npz").status == 0
    stored = np.load(tmp_path / "e.npz")
    assert stored["paths"].tolist() == [f"{path.parent.name}/{path.name}" for path in crops]
    np.testing.assert_array_equal(stored["embeddings"], model.embed(crops).embeddings)
    assert stored["model_id"] == model.model_id


def test_embed_does_not_overwrite_another_kind_of_file(dldp, crops):
    before = crops[0].read_bytes()
    assert ".npz" in dldp("embed", images=crops[0].parent, output=crops[0]).err
    assert crops[0].read_bytes() == before


def test_a_damaged_or_missing_model_is_named(model, tmp_path):
    with pytest.raises(dldp_tf.InputError, match="not a model folder"):
        dldp_tf.load(tmp_path)
    shutil.copy(model.folder / "model_card.json", tmp_path)
    (tmp_path / "model.tflite").write_bytes(b"cut short")
    with pytest.raises(dldp_tf.InputError, match=r"model\.tflite is damaged"):
        dldp_tf.load(tmp_path)


def test_boxes_are_clipped_to_the_frame_in_either_channel_order(model):
    frame = np.random.default_rng(0).integers(0, 255, (120, 160, 3), np.uint8) // np.uint8([1, 2, 8])
    boxes = [[10, 20, 30, 80], [-15, 60, 40, 100]]
    expected = model.embed([frame[20:100, 10:40], frame[60:, :25]]).embeddings
    np.testing.assert_array_equal(model.embed_boxes(frame, boxes).embeddings, expected)
    np.testing.assert_array_equal(model.embed_boxes(frame[..., ::-1], boxes, bgr=True).embeddings, expected)
    assert len(model.embed_boxes(frame, [])) == 0
    with pytest.raises(dldp_tf.InputError, match="box 1 has no pixel"):
        model.embed_boxes(frame, [boxes[0], [200, 0, 10, 10]])
