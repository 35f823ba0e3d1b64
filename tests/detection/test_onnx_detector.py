import sys

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper, save

from dldp_tf import InputError
from dldp_tf.detection.loading import DetectorSettings, load_detector

# A picture of 400 x 200 lies in a frame of 64 x 64 at a scale of 0.16, under 16 rows of padding.
PICTURE = np.full((200, 400, 3), (255, 0, 0), np.uint8)
PERSON, DOG = [100, 50, 50, 100], [300, 100, 50, 50]


def by_anchor(classes=("dog", "person")):
    anchors = np.zeros((4 + len(classes), 84))
    anchors[:, 0] = [20, 32, 8, 16, *(0.9 * (name != "dog") for name in classes)]
    anchors[:, 1] = [20.2, 32, 8, 16, *(0.6 * (name != "dog") for name in classes)]
    anchors[:, 2] = [52, 36, 8, 8, *(0.8 * (name == "dog") for name in classes)]
    return anchors


AFTER_SUPPRESSION = np.pad([[16, 24, 24, 40, 0.9, 1], [48, 32, 56, 40, 0.8, 0]], [(0, 298), (0, 0)])


def detector_of(path, output, shape=(1, 3, 64, 64), facts=None, **settings):
    """Gives `output` times the input's greatest red, which is 1 only if the input is RGB, channels first, 0 to 1."""
    constants = {"table": output[None].astype(np.float32), "red": np.array([0])}
    nodes = [
        helper.make_node("Gather", ["images", "red"], ["reds"], axis=1),
        helper.make_node("ReduceMax", ["reds"], ["greatest"], keepdims=0),
        helper.make_node("Max", ["greatest", "floor"], ["factor"]),
        helper.make_node("Mul", ["table", "factor"], ["output0"]),
    ]
    constants["floor"] = np.float32(output.shape[-1] == 85)  # so that a layout that is refused shows on a black picture
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, s)]
        for name, s in (("images", shape), ("output0", None))
    ]
    graph = helper.make_graph(
        nodes, "yolo", *ends, [numpy_helper.from_array(np.asarray(v), k) for k, v in constants.items()]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, {"names": "{0: 'dog', 1: 'Person'}"} if facts is None else facts)
    save(model, path / "model.onnx")
    return load_detector(DetectorSettings(detector=str(path / "model.onnx"), **settings))


@pytest.mark.parametrize("output", [by_anchor(), AFTER_SUPPRESSION])
def test_both_layouts_give_the_person_in_the_pictures_pixels(tmp_path, output):
    detector = detector_of(tmp_path, output)
    found = detector.detect(PICTURE)
    assert found.boxes == pytest.approx(np.array([PERSON]))
    assert found.scores == pytest.approx([0.9])
    assert detector.working_size(400, 200) == (64, 32)
    assert detector.candidates(PICTURE[:32, :64], size=(400, 200)).boxes == pytest.approx(found.boxes)
    assert detector_of(tmp_path, output, person_class=0).detect(PICTURE).boxes == pytest.approx(np.array([DOG]))


def test_a_model_of_one_class_finds_people_whatever_it_calls_them(tmp_path):
    detector = detector_of(tmp_path, by_anchor(["item"]), facts={"names": "{0: 'item'}"})
    assert detector.detect(PICTURE).boxes == pytest.approx(np.array([PERSON]))


def test_a_model_of_any_size_is_padded_no_more_than_it_must_be(tmp_path):
    detector = detector_of(tmp_path, by_anchor(["person"]), ("n", 3, "h", "w"), {"imgsz": "[64, 64]"})
    assert detector.detect(PICTURE).boxes == pytest.approx(np.array([[100, 150, 50, 50]]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"shape": (1, 64, 64, 3)}, r"expected one input of floats \[1, 3"),
        ({"facts": {"names": "{0: 'dog', 1: 'cat'}"}}, "give --person_class"),
        ({"facts": {"task": "obb"}}, "upright boxes"),
        ({"person_class": 2}, "has 2 classes"),
        ({"output": np.full((252, 85), 0.3)}, "YOLOv5's layout"),
        ({"output": np.zeros(1000)}, r"gives \[1000\]"),
    ],
)
def test_a_model_that_would_be_misread_is_refused(tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        detector_of(tmp_path, **{"output": by_anchor()} | arguments)


def test_a_damaged_file_and_a_missing_extra_are_named(tmp_path, monkeypatch):
    (tmp_path / "model.ONNX").write_text("damaged")
    settings = DetectorSettings(detector=str(tmp_path / "model.ONNX"))
    with pytest.raises(InputError, match="does not work as an ONNX detector"):
        load_detector(settings)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match=r"pip install .*\[onnx\]"):
        load_detector(settings)
