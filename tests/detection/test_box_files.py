import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.io import savemat

from dldp_tf import InputError
from dldp_tf.detection.box_files import read_boxes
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


@pytest.mark.parametrize("line", ["frame,id,x,y,w,h", "-1,1,1,1,5,9", "2,1,nan,1,5,9", "2,1,1,1", "2,1,1,1,-5,9"])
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
    with pytest.raises(InputError, match="a file of boxes"):
        detector_of(tmp_path / "yolo")


WALK = [(frame, 10.5 + 7 * frame, 20.0 + frame, 20.25, 50.0) for frame in range(1, 16)]


def footage(**facts):
    usual = {"path": Path("walk.mp4"), "width": 200, "height": 100, "frame_count": 15, "stretch": (1, 1), "files": ()}
    return SimpleNamespace(**usual | facts)


def walk_file(folder, form, head=""):
    path = folder / "boxes.txt"
    path.write_text(head + "".join(f"{form(f, x + 1, y + 1, w, h)}\n" for f, x, y, w, h in WALK), encoding="utf-8")
    return path


def walk_in(boxes, **facts):
    frames = boxes.for_video(footage(**facts))
    return np.array([[frame, *box] for frame in range(1, 16) for box in frames.detect(PIXELS, frame).boxes])


@pytest.mark.parametrize(
    ("head", "form"),
    [
        ("", lambda f, x, y, w, h: f"{f},,{x},{y},{w},{h},,,,"),
        ("", lambda f, x, y, w, h: f"{f};-1;{x};{y};{w};{h};0.9\n;;;;;;".replace(".", ",")),
        ("", lambda f, x, y, w, h: f"{f}\t1\t{x}\t{y}\t{w}\t{h}\t0.9".replace(".", ",")),
        ("", lambda f, x, y, w, h: f"{f}  1 {x} {y} {w} {h} 0.9".replace(".", ",")),
        ("", lambda f, x, y, w, h: f'"{f}","1","{x}","{y}","{w}","{h}"'),
        ("", lambda f, x, y, w, h: f"{f - 1},1,{x},{y},{w},{h},0.3"),
        ("", lambda f, x, y, w, h: f"{f},1,{x},{y},{w},{h},1,3,1"),
        ("", lambda f, x, y, w, h: f"{f},1,{x},{y},{w},{h},1,{f}.5,-3.2,0"),
        ("", lambda f, x, y, w, h: f"{f},1,{x},{y},{w},{h},0.9,0,-1\n{f},2,90,5,60,30,0.9,2,-1\n{f},3,9,5,6,9,1,1,-1"),
        ("", lambda f, x, y, w, h: f"{f},1,{x},{y},{w},{h},0.9,0,-1,-1\n{f},2,90,5,60,30,0.9,2,-1,-1\n{f},3,,5,6,9"),
        ("Gate, 17 May\n\nframe,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n", "{},1,{},{},{},{},1,0,0,0".format),
        ("# x1,y1,x2,y2,Frame,Label\n", lambda f, x, y, w, h: f"{x},{y},{x + w},{y + h},{f},Person\n1,1,9,9,{f},car"),
    ],
)
def test_every_spelling_gives_the_clean_boxes(tmp_path, head, form):
    np.testing.assert_allclose(walk_in(read_boxes(walk_file(tmp_path, form, head))), WALK)


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        (lambda f, x, y, w, h: f"{f},1,{x / 200},{y / 100},{w / 200},{h / 100}", "from 0 to 1"),
        (lambda f, x, y, w, h: f"{f},1,{x},{y},{x + w},{y + h}", "corners"),
        (lambda f, x, y, w, h: f"{f},1,{x / 4},{y / 4},{(x + w) / 4},{(y + h) / 4}", "corners"),
        (lambda f, x, y, w, h: f"{f * 3},1,{x},{y},{w},{h}", "another video"),
        (lambda f, x, y, w, h: f"{f},1,{x * 5},{y * 5},{w * 5},{h * 5}", "another size"),
        (lambda f, x, y, w, h: f"{f},1,{x},{y},{w},{h},1,{4 + f % 2},1", "--person_class"),
    ],
)
def test_boxes_that_cannot_be_right_are_refused(tmp_path, form, cause):
    with pytest.raises(InputError, match=cause):
        walk_in(read_boxes(walk_file(tmp_path, form)))


def test_dropped_rows_are_counted(tmp_path, caplog):
    path = walk_file(tmp_path, lambda f, x, y, w, h: f"{f + 1},1,{x},{y},{w},{h},{f / 25 + 0.35},{4 + (f == 9)},1")
    assert len(walk_in(detector_of(path, person_class=4))) == 10
    for count in ("1 of class 5", "1 past the video's end", "3 below --min_score=0.5"):
        assert count in caplog.text
    with pytest.raises(InputError, match="classes 4, 5"):
        read_boxes(path, person_class=0)


def test_frames_between_a_files_steps_are_not_empty(tmp_path):
    (path := tmp_path / "boxes.txt").write_text("".join(f"{frame},1,50,9,5,9\n" for frame in (10, 15, 20, 35, 39)))
    assert list(filter(read_boxes(path).listed, range(1, 50))) == [5, 10, 15, 20, 25, 30, 35, 39, 44, 49]


def test_boxes_in_stored_pixels_are_stretched_with_the_video(tmp_path):
    boxes = read_boxes(walk_file(tmp_path, lambda f, x, y, w, h: f"{f},1,{(x + 1) / 2},{y},{w / 2},{h}"))
    np.testing.assert_allclose(walk_in(boxes, stretch=(2, 1)), WALK)
    boxes = read_boxes(walk_file(tmp_path, "{},1,{},{},{},{}".format))
    np.testing.assert_allclose(walk_in(boxes, stretch=(2, 1)), WALK)


@pytest.mark.parametrize(
    ("name", "facts"),
    [
        (lambda frame: f"walk_{frame}.txt", {}),
        (lambda frame: f"obj_train_data/frame_{frame - 1:06}.txt", {}),
        (lambda frame: f"{frame:04}.txt", {}),
        (lambda frame: f"p{frame * 9}.txt", {"files": [Path(f"p{frame * 9}.jpg") for frame in range(1, 16)]}),
    ],
)
def test_yolo_labels_follow_a_videos_frames(tmp_path, name, facts):
    (tmp_path / "classes.txt").write_text("car\nperson\n")
    (tmp_path / "other_3.txt").write_text("1 0.5 0.5 0.2 0.2\n")
    for f, x, y, w, h in WALK:
        (file := tmp_path / name(f)).parent.mkdir(exist_ok=True)
        file.write_text(f"0 0.5 0.5 0.3 0.2\r\n1 {(x + w / 2) / 200} {(y + h / 2) / 100} {w / 200} {h / 100} 0.9 7\r\n")
    np.testing.assert_allclose(walk_in(read_boxes(tmp_path), **facts), WALK)


def test_yolo_labels_follow_scenes(tmp_path):
    (tmp_path / "labels/cam1").mkdir(parents=True)
    (tmp_path / "labels/cam1/a.txt").write_text("0 0.5 0.5 0.1 0.4\n  \n2 0.2 0.2 0.1 0.1\n")
    labels = detector_of(tmp_path)
    np.testing.assert_allclose(labels.detect(PIXELS, "/set/images/cam1/a.jpg").boxes, [[90, 30, 20, 40]])
    assert len(labels.detect(PIXELS, "/set/images/cam2/a.jpg")) == 0
    with pytest.raises(InputError, match="does not list"):
        labels.check_scenes([Path("/set/b.jpg")])
    (tmp_path / "walk.txt").write_text("1,1,50,9,5,9,0.9\n")
    with pytest.raises(InputError, match=r"walk\.txt, line 1.*\{name\}"):
        read_boxes(tmp_path)


def coco_of(folder, name, **box):
    annotation = {"image_id": "1", "category_id": "3", "bbox": ["5", 6, 7, 8]} | box
    return detector_of(folder / "boxes.json", {"images": [{"id": 1, "file_name": name}], "annotations": [annotation]})


@pytest.mark.parametrize(("crowd", "people"), [("0", 1), ("false", 1), (False, 1), (None, 1), ("1", 0), (True, 0)])
def test_coco_values_may_be_text(tmp_path, crowd, people):
    assert len(coco_of(tmp_path, "a.jpg", iscrowd=crowd).detect(PIXELS, "a.jpg")) == people


def test_one_cameras_boxes_are_not_anothers(tmp_path):
    for name in ("cam1/0001.jpg", "C:\\data\\cam1\\0001.jpg"):
        assert len(coco_of(tmp_path, name).detect(PIXELS, "/site/cam1/0001.jpg")) == 1
        with pytest.raises(InputError, match="does not list"):
            coco_of(tmp_path, name).detect(PIXELS, "/site/cam2/0001.jpg")
    with pytest.raises(InputError, match="fit both"):
        coco_of(tmp_path, "0001.jpg").check_scenes([Path("/cam1/0001.jpg"), Path("/cam2/0001.jpg")])


def test_deep_json_is_refused(tmp_path):
    with pytest.raises(InputError, match="nested too deeply"):
        detector_of(tmp_path / "boxes.json", "[" * 200_000)
