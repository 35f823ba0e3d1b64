import json

import numpy as np
import pytest
from scipy.io import savemat

from dldp_tf import InputError
from dldp_tf.detection.loading import DetectorSettings, load_detector

PIXELS = np.zeros((100, 200, 3), np.uint8)


def detector_of(path, content=None, **settings):
    if content is not None:
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8", newline="")
    return load_detector(DetectorSettings(detector=str(path), **settings))


def test_mot_text_counts_from_one(tmp_path):
    text = "\ufeff3,-1,11,21,30,60,0.4,-1,-1,-1\r\n1,-1,1,1,5,9,0.9,-1,-1,-1\r\n\r\n3, -1, 51, 1, 10, 20, 0.8\r\n"
    detector = detector_of(tmp_path / "det.txt", text)
    assert detector.detect(PIXELS, 3).boxes.tolist() == [[50, 0, 10, 20]]
    assert detector.candidates(PIXELS, 3).scores.tolist() == [0.8, 0.4]
    assert len(detector.detect(PIXELS, 2)) == 0
    assert len(detector_of(tmp_path / "det.txt", min_score=0.3).detect(PIXELS, 3)) == 2
    with pytest.raises(InputError, match="suits video"):
        detector.detect(PIXELS, "scene.jpg")


def test_ground_truth_drops_cars_and_ignored_boxes(tmp_path):
    detector = detector_of(tmp_path / "gt.txt", "1,1,1,1,5,9,1,1,0.9\n1,2,9,1,5,9,1,3,1\n1,3,19,1,5,9,0,1,1\n")
    assert detector.detect(PIXELS, 1).boxes.tolist() == [[0, 0, 5, 9]]


@pytest.mark.parametrize("line", ["frame,id,x,y,w,h", "0,1,1,1,5,9", "2,1,nan,1,5,9", "2,1,1,1", "2,1,1,1,-5,9"])
def test_a_bad_line_is_named(tmp_path, line):
    with pytest.raises(InputError, match=r"det\.txt, line 2"):
        detector_of(tmp_path / "det.txt", f"1,1,1,1,5,9\n{line}\n")


def test_coco_boxes_are_found_by_picture_name(tmp_path):
    names = ["north\\1.jpg", "south/1.jpg", "south/2.jpg"]
    coco = {
        "images": [{"id": number, "file_name": name} for number, name in enumerate(names)],
        "categories": [{"id": 0, "name": "Person"}, {"id": 1, "name": "car"}],
        "annotations": [
            {"image_id": 0, "category_id": 0, "bbox": [1, 2, 3, 4]},
            {"image_id": 1, "category_id": 0, "bbox": [5, 6, 7, 8], "score": 0.7},
            {"image_id": 1, "category_id": 1, "bbox": [9, 9, 9, 9]},
            {"image_id": 2, "category_id": 0, "bbox": [9, 9, 9, 9], "iscrowd": 1},
        ],
    }
    detector = detector_of(tmp_path / "boxes.json", coco)
    assert detector.detect(PIXELS, "/data/north/1.jpg").boxes.tolist() == [[1, 2, 3, 4]]
    assert detector.detect(PIXELS, "/data/south/1.jpg").boxes.tolist() == [[5, 6, 7, 8]]
    assert len(detector.detect(PIXELS, "2.jpg")) == 0
    for unknown in ("3.jpg", "east/1.jpg"):
        with pytest.raises(InputError, match="does not list"):
            detector.detect(PIXELS, unknown)


@pytest.mark.parametrize(("content", "cause"), [([], "bare list"), ({"images": []}, "annotations"), ("{", "Expecting")])
def test_other_json_is_refused(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        detector_of(tmp_path / "boxes.json", content)


def cells(*values):
    column = np.empty((len(values), 1), object)
    for row, value in enumerate(values):
        column[row, 0] = value
    return column


def test_dpm_boxes_follow_the_frame_list_and_keep_their_scores(tmp_path):
    savemat(tmp_path / "dpm_test.mat", {"dpm": cells(np.empty((0, 0)), np.array([[10, 20, 40, 90, -0.6]]))})
    with pytest.raises(InputError, match=r"frame_test\.mat"):
        detector_of(tmp_path / "dpm_test.mat")
    savemat(tmp_path / "frame_test.mat", {"img_index_test": cells("c1s1_000151", "c1s1_000201")})
    detector = detector_of(tmp_path / "dpm_test.mat")
    found = detector.detect(PIXELS, "frames/c1s1_000201.jpg")
    assert (found.boxes.tolist(), found.scores.tolist()) == ([[10, 20, 30, 70]], [-0.6])
    assert len(detector.detect(PIXELS, "c1s1_000151.jpg")) == 0


def test_an_unknown_detector_lists_the_kinds(tmp_path):
    with pytest.raises(InputError, match="expected detr"):
        detector_of(tmp_path / "yolo")
