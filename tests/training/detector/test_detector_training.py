import json

import numpy as np
import pytest
from PIL import Image

from dldp_tf import InputError
from dldp_tf.data.boxes import Detections, corners, iou
from dldp_tf.data.rendered.scenes import street_frames
from dldp_tf.detection.loading import DetectorSettings, load_detector
from dldp_tf.models.hub import find_pretrained
from dldp_tf.training.detector.annotations import completed
from dldp_tf.training.detector.mosaics import Mosaics
from dldp_tf.training.detector.objective import cell_targets, detection_losses
from dldp_tf.training.detector.scenes import CUT_OUTS, Scene, prepared_scenes
from dldp_tf.training.detector.settings import DetectorLearning, SceneDataSettings

BOX = [20, 10, 30, 60]


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content) if isinstance(content, str) else Image.fromarray(content).save(path)


def test_every_kind_of_annotation_gives_the_same_box(tmp_path):
    pixels, mask = np.zeros((100, 200, 3), np.uint8), np.zeros((100, 200), np.uint8)
    mask[10:70, 20:50] = 3
    thing = (
        "<object><name>{}</name><bndbox><xmin>20</xmin><ymin>10</ymin><xmax>50</xmax><ymax>70</ymax></bndbox></object>"
    )
    coco = {
        "images": [{"id": 1, "file_name": "d.png"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": BOX}],
    }
    files = {
        "voc/pictures/a.png": pixels,
        "voc/notes/a.xml": f"<annotation>{thing.format('person')}{thing.format('dog')}</annotation>",
        "yolo/images/train/b.png": pixels,
        "yolo/labels/train/b.txt": "0 0.175 0.4 0.15 0.6\n\n16 0.5 0.5 0.1 0.1\n",
        "masked/pictures/c.png": pixels,
        "masked/masks/c_mask.png": mask,
        "listed/frames/d.png": pixels,
        "boxes.json": json.dumps(coco),
    }
    for name, content in files.items():
        put(tmp_path / name, content)
    names = ("voc", "yolo", "masked", "listed")
    sources = prepared_scenes(
        SceneDataSettings(data_root=tmp_path, scenes=names, coco_boxes=("boxes.json",)), tmp_path / "out"
    )
    for name in names:
        assert np.array([scene.boxes for scene in sources[name]]) == pytest.approx(np.array([[BOX]]))
    assert [scene.pixels.shape for scene in sources[CUT_OUTS]] == [(60, 30, 4)]
    with pytest.raises(InputError, match=r"d\.png has no annotation"):
        prepared_scenes(SceneDataSettings(data_root=tmp_path, scenes=("listed",)), tmp_path / "other")


def test_a_teacher_adds_only_sure_new_people():
    known, new, doubtful, faint, part = BOX, [100, 10, 30, 60], [150, 10, 30, 60], [200, 10, 30, 60], [25, 10, 15, 15]
    found = Detections(np.array([known, new, doubtful, faint, part], float), np.array([1, 0.95, 0.6, 0.2, 0.95]))
    boxes, doubts = completed(np.array([BOX], float), found)
    assert (boxes.tolist(), doubts.tolist()) == ([known, new], [doubtful, part])


def test_the_boxes_of_a_mosaic_lie_on_its_people(monkeypatch):
    """People are white and all else is black, so the pixels say where the boxes belong."""
    monkeypatch.setattr(Mosaics, "_hide_part", lambda *_: None)
    pixels = np.zeros((200, 300, 3), np.uint8)
    pixels[50:170, 40:90] = 255
    person = Scene(np.full((100, 40, 4), 255, np.uint8))
    mosaics = Mosaics([[Scene(pixels, np.array([[40.0, 50, 50, 120]]))]], [1], [[person]], 320)
    inside, outside = [], []
    for seed in range(20):
        mosaic = mosaics.draw(np.random.default_rng(seed))
        bright, boxed = mosaic.pixels.mean(axis=-1) > 125, np.zeros((320, 320), bool)
        for number, (left, top, right, bottom) in enumerate(
            corners(np.vstack([mosaic.boxes, mosaic.doubts])).round().astype(int)
        ):
            boxed[top:bottom, left:right] = True
            inside += [bright[top:bottom, left:right].mean()] * (number < len(mosaic.boxes))
        outside.append(bright[~boxed].mean())
    assert len(inside) > 40 and np.median(inside) > 0.9 and np.mean(inside) > 0.85
    assert np.mean(outside) < 0.01


def test_targets_decode_to_their_boxes_and_cost_nothing_when_met():
    boxes = np.array([[20.0, 10, 30, 90], [40, 14, 30, 90], [101, 60, 7, 18]])
    targets = cell_targets(Scene(np.zeros((128, 160, 3), np.uint8), boxes, np.array([[130.0, 10, 20, 40]])))
    core = targets[..., 4] == 1
    outputs = np.dstack([np.where(core, 20, -20), np.log(targets[..., :4])]).astype(np.float32)
    fast = load_detector(DetectorSettings(detector="fast"))
    overlaps = iou(fast._decoded(outputs).boxes, boxes)
    assert overlaps.max(axis=0).min() > 0.9 and np.median(overlaps.max(axis=1)) > 0.99
    outputs[3, 17, 0] = 20  # on the doubt
    assert float(sum(detection_losses(outputs, targets).values())) == pytest.approx(0, abs=1e-4)
    outputs[14, 2, 0] = 20
    assert detection_losses(outputs, targets)["score"] > 1


def test_one_command_trains_a_detector_and_goes_on_after_a_stop(dldp, tmp_path, monkeypatch):
    from dldp_tf.training.detector import pipeline

    try:
        find_pretrained(DetectorLearning().backbone).weights()
    except InputError as error:
        pytest.skip(str(error))
    for number, (scene, truth) in enumerate(street_frames(people=3, frames=12, seed=1, size=(256, 144))):
        put(tmp_path / f"street/images/{number}.png", np.asarray(scene))
        rows = [np.divide([x + w / 2, y + h / 2, w, h], [256, 144] * 2) for x, y, w, h in truth.values()]
        put(tmp_path / f"street/labels/{number}.txt", "".join(f"0 {' '.join(map(str, row))}\n" for row in rows))
    flags = {"data_root": tmp_path, "scenes": "street", "workdir": tmp_path / "run", "mosaic_size": 96, "batch_size": 4}
    flags |= {"steps": 200, "learning_rate": 0.01, "backbone_rate_factor": 0.01}
    monkeypatch.setattr(pipeline, "_SAMPLES", 8)
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "_write", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        assert dldp("train_detector", **flags).status == 130
    assert "steps was 200" in dldp("train_detector", **flags | {"steps": 9}).err
    monkeypatch.setattr(pipeline, "detection_losses", None)  # The checkpoint has every step.
    outcome = dldp("train_detector", **flags)
    assert outcome.status == 0, outcome.err
    scene, truth = list(street_frames(people=3, frames=12, seed=1, size=(256, 144)))[6]
    found = load_detector(DetectorSettings(detector=outcome.out.strip(), detector_size=144)).candidates(
        np.asarray(scene)
    )
    assert iou(np.array(list(truth.values())), found.boxes[:3]).max(axis=1).mean() > 0.5
