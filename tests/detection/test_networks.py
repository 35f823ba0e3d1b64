import json

import numpy as np
import pytest
import safetensors.numpy

from dldp_tf import InputError
from dldp_tf.data.boxes import iou
from dldp_tf.data.rendered.scenes import street_frames
from dldp_tf.detection.detr import converted_folder, position_codes
from dldp_tf.detection.loading import DetectorSettings, load_detector
from dldp_tf.export.detector import class_of_people, convert_detr
from dldp_tf.models.hub import Pretrained


def test_detr_converts_on_first_use_and_finds_people_at_any_size(tmp_path, monkeypatch):
    monkeypatch.setenv("DLDP_CACHE", str(tmp_path))
    try:
        detector = load_detector(DetectorSettings(detector="detr"))
    except InputError as error:
        if "cannot download" not in str(error):
            raise
        pytest.skip(str(error))
    for size in [(1280, 720), (480, 400), (1280, 720)]:
        scene, truth = list(street_frames(people=3, frames=6, seed=1, size=size))[3]
        found = detector.detect(np.asarray(scene))
        assert len(found) == len(truth) == 3
        assert iou(np.array(list(truth.values())), found.boxes).max(axis=1).min() > 0.5
    distant = np.random.default_rng(0).integers(40, 80, (135, 240, 3), np.uint8).repeat(16, 0).repeat(16, 1)
    scene, truth = list(street_frames(people=3, frames=6, seed=1, size=(640, 360)))[3]
    distant[900:1260, 2000:2640] = scene
    overlaps = iou(np.array(list(truth.values())) + np.array([2000, 900, 0, 0]), detector.detect(distant).boxes)
    assert overlaps.shape == (3, 3) and overlaps.max(axis=1).min() > 0.5
    assert len(detector.detect(np.zeros((3, 900, 3), np.uint8))) == 0

    (converted_folder(None, "int8") / "backbone.tflite").write_bytes(b"damaged")
    with pytest.raises(InputError, match="delete that folder"):
        load_detector(DetectorSettings(detector="detr"))


def test_position_codes_follow_the_formula():
    codes = position_codes(3, 5, 256)
    for row, column, channel in np.random.default_rng(0).integers([3, 5, 256], size=(50, 3)):
        share = (row + 1) / 3 if channel < 128 else (column + 1) / 5
        angle = 2 * np.pi * share / 10000 ** (2 * (channel % 128 // 2) / 128)
        assert codes[row, column, channel] == pytest.approx(np.cos(angle) if channel % 2 else np.sin(angle), abs=1e-5)


def test_without_the_hub_the_message_says_what_to_do(tmp_path, monkeypatch):
    for name in ("DLDP_CACHE", "HF_HUB_CACHE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(InputError, match=r"cannot download.*model\.safetensors"):
        load_detector(DetectorSettings(detector="detr"))


def test_other_weights_are_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("DLDP_CACHE", str(tmp_path / "cache"))
    safetensors.numpy.save_file({"head.weight": np.zeros(3)}, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match="does not hold DETR's weights"):
        load_detector(DetectorSettings(detector=str(tmp_path)))


@pytest.mark.parametrize(
    ("labels", "classes", "given", "expected"),
    [
        ({}, 91, None, 1),
        ({"0": "LABEL_0"}, 1, None, 0),
        ({"0": "car", "1": "bus", "2": "Pedestrian"}, 3, None, 2),
        ({}, 5, 4, 4),
    ],
)
def test_detrs_class_of_people_comes_from_its_config(labels, classes, given, expected):
    assert class_of_people(Pretrained("own", None, {"id2label": labels}, (), ()), classes, given) == expected


@pytest.mark.parametrize(
    ("config", "message"),
    [({"dilation": True}, "has dilation = True"), ({"id2label": {"0": "a", "1": "b"}}, "give --person_class")],
)
def test_a_detr_that_would_be_misread_is_refused(tmp_path, config, message):
    weights = {"model.query_position_embeddings.weight": np.zeros(3), "class_labels_classifier.bias": np.zeros(3)}
    safetensors.numpy.save_file(weights, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match=message):
        convert_detr(str(tmp_path), "int8", tmp_path / "converted")


def save_object_detector(folder, dtype="uint8", shape=(1, None, None, 3)):
    """Reports the box around red pixels as a person, then a dog, then padding."""
    import tensorflow as tf

    @tf.function(input_signature=[tf.TensorSpec(shape, dtype, name="input_tensor")], autograph=False)
    def detect(input_tensor):
        image = tf.io.decode_png(input_tensor[0]) if dtype == "string" else input_tensor[0]
        red = tf.cast(tf.where(image[..., 0] > 127), tf.float32)
        size = tf.cast(tf.shape(image)[:2], tf.float32)
        box = tf.concat([tf.reduce_min(red, 0) / size, (tf.reduce_max(red, 0) + 1) / size], 0)
        return {
            "detection_boxes": tf.clip_by_value(tf.stack([box] * 3), 0, 1)[None],
            "detection_scores": tf.constant([[0.75, 0.9, 0.9]]),
            "detection_classes": tf.constant([[1.0, 18.0, 1.0]]),
            "num_detections": tf.constant([2.0]),
        }

    tf.saved_model.save(tf.Module(), str(folder), signatures=detect)


RED_PERSON = np.zeros((100, 200, 3), np.uint8)
RED_PERSON[20:80, 120:140, 0] = 255


def test_an_object_detection_saved_model_is_a_detector(tmp_path):
    save_object_detector(tmp_path / "saved_model")
    found = load_detector(DetectorSettings(detector=str(tmp_path))).detect(RED_PERSON)
    assert found.boxes == pytest.approx(np.array([[120, 20, 20, 60]]))
    assert found.scores.tolist() == [0.75]


@pytest.mark.parametrize(("dtype", "shape"), [("string", (None,)), ("float32", (1, 50, 50, 3))])
def test_saved_models_get_the_input_that_they_ask_for(tmp_path, dtype, shape):
    from dldp_tf.detection.saved_model_server import ObjectDetectionModel

    save_object_detector(tmp_path, dtype, shape)
    rows = ObjectDetectionModel(str(tmp_path)).find(RED_PERSON, 18)
    assert rows == pytest.approx(np.array([[0.2, 0.6, 0.8, 0.7, 0.9]]))


def test_a_broken_saved_model_is_refused_at_once(tmp_path):
    (tmp_path / "saved_model.pb").write_bytes(b"damaged")
    with pytest.raises(InputError, match="does not work as an Object Detection SavedModel"):
        load_detector(DetectorSettings(detector=str(tmp_path)))
