import doctest
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from dldp_tf import InputError
from dldp_tf.data import boxes
from dldp_tf.data.boxes import iou
from dldp_tf.data.rendered.scenes import street_frames
from dldp_tf.detection import detector, fast, loading
from dldp_tf.detection.loading import DetectorSettings, load_detector
from dldp_tf.storage import packaged


def street(size):
    scene, truth = list(street_frames(people=3, frames=6, seed=1, size=size))[3]
    return np.asarray(scene), np.array(list(truth.values()), float)


def fast_detector(**settings):
    return load_detector(DetectorSettings(detector="fast", **settings))


def assert_found(found, truth):
    assert len(found) == len(truth)
    assert iou(truth, found.boxes).max(axis=1).min() > 0.5


@pytest.mark.parametrize("size", [(480, 270), (500, 403), (1280, 720)])
def test_people_are_found_at_any_size(size):
    pixels, truth = street(size)
    assert_found(fast_detector().detect(pixels), truth)


def test_someone_who_fills_the_picture_is_found_whole():
    pixels, truth = street((1280, 720))
    x, y, width, height = truth[truth[:, 3].argmax()].astype(int)
    near = pixels[y - 10 : y + height + 10, x - 30 : x + width + 30].repeat(3, axis=0).repeat(3, axis=1)
    assert_found(fast_detector().detect(near), 3 * np.array([[30, 10, width, height]]))


def in_4k():
    pixels, truth = street((960, 540))
    frame = np.full((2160, 3840, 3), 128, np.uint8)
    frame[700:1240, 800:1760] = pixels
    return frame, truth + np.array([800, 700, 0, 0])


def test_tiles_give_what_the_whole_frame_gives(monkeypatch):
    frame, truth = in_4k()
    tiled = fast_detector().detect(frame)
    assert_found(tiled, truth)
    monkeypatch.setattr(fast, "_TILE", 4000)
    assert iou(tiled.boxes, fast_detector().detect(frame).boxes).max(axis=1).min() > 0.9


def test_a_shrunk_copy_and_a_mask_of_wanted_parts_are_understood():
    (frame, truth), finder = in_4k(), fast_detector()
    small, wanted = detector.resized(frame, finder.working_size(3840, 2160)), np.zeros((9, 16), bool)
    assert len(finder.candidates(small, size=(3840, 2160), wanted=wanted)) == 0
    wanted[3:5, 4:7] = True
    found = finder.candidates(small, size=(3840, 2160), wanted=wanted)
    assert_found(found[found.scores >= finder.min_score], truth)


def test_where_everyone_is_tall_less_detail_is_used():
    (pixels, truth), finder = street((1920, 1080)), fast_detector()
    sizes = [finder.working_size(1920, 1080, shortest) for shortest in (0, 150, 200, 900)]
    assert sizes == [(960, 540), (960, 540), (640, 360), (480, 270)]
    found = finder.candidates(pixels, shortest=250)
    assert_found(found[found.scores >= finder.min_score], truth)


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (5000, 2)])
def test_odd_shapes_hold_nobody(shape):
    assert len(fast_detector().detect(np.zeros((*shape, 3), np.uint8))) == 0


def test_a_damaged_copy_is_refused(tmp_path):
    folder = shutil.copytree(fast.BUNDLED_DETECTOR, tmp_path / "copy")
    (folder / fast.MODEL_FILE).write_bytes((folder / fast.MODEL_FILE).read_bytes()[:-1])
    with pytest.raises(InputError, match="is damaged"):
        load_detector(DetectorSettings(detector=str(folder)))


def test_it_needs_neither_tensorflow_nor_the_hub():
    program = (
        "import sys; from dldp_tf.detection.loading import *; load_detector(DetectorSettings(detector='fast'));"
        "sys.exit(bool({'tensorflow', 'huggingface_hub'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_bundled_detector_is_small_and_was_made_by_its_recipe():
    assert (fast.BUNDLED_DETECTOR / fast.MODEL_FILE).stat().st_size <= 5e6
    flags = json.loads((fast.BUNDLED_DETECTOR / fast.CARD_FILE).read_text())["flags"]
    for line in (packaged("flags") / "detector.cfg").read_text().splitlines():
        if line.startswith("--"):
            name, value = line[2:].split("=")
            assert ",".join(map(str, np.ravel(flags[name]))) == value


@pytest.mark.parametrize("module", [boxes, detector, loading])
def test_the_examples_in_the_docstrings_hold(module):
    results = doctest.testmod(module)
    assert results.attempted and not results.failed


@pytest.mark.parametrize(
    ("name", "flag"),
    [
        ("fast", "--detector_precision=int8"),
        ("fast", "--noclose_ups"),
        ("fast", "--person_class=1"),
        ("detr", "--person_class=1"),
        ("model.onnx", "--detector_size=512"),
        ("{name}.txt", "--detector_size=512"),
    ],
)
def test_a_flag_that_the_detector_would_not_obey_is_refused(dldp, tmp_path, monkeypatch, name, flag):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.onnx").touch()
    outcome = dldp("track", flag, detector=name, video="clip.mp4", output="tracks.txt")
    assert outcome.status == 2
    assert "does not apply: the detector is" in outcome.err
