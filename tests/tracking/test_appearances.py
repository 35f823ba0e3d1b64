import gzip
import json
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from dldp_tf import InputError
from dldp_tf.data.boxes import Detections, cut_out, iou
from dldp_tf.data.pictures import read_picture
from dldp_tf.data.rendered.scenes import render_video, street_frames
from dldp_tf.detection.detector import Detector
from dldp_tf.tracking.appearances import VideoSettings, appearance_batches, find_tracks
from dldp_tf.tracking.live import LiveTracker
from dldp_tf.video.decoding import open_video
from dldp_tf.video.frame_folders import PictureFrame
from dldp_tf.video.motion import MotionGate, camera_shift, changed_pixels


class TrueBoxes(Detector):
    """Stands in for a network, so frames are skipped for it."""

    min_score = 0.5

    def __init__(self, boxes):
        self.boxes, self.asked = boxes, []

    def _find(self, pixels, place):
        self.asked.append(place)
        return Detections.from_rows([[*box, 1] for box in self.boxes[place - 1].values()])


def people_in(appearance, truth):
    people = set()
    for frame, box in zip(appearance.frames, appearance.boxes, strict=True):
        true = truth[frame - 1]
        people.add(list(true)[iou(box[None], np.array(list(true.values()))).argmax()])
    return people


@pytest.fixture(scope="module")
def street(tmp_path_factory):
    return render_video(tmp_path_factory.mktemp("street") / "street.mp4", people=3, frames=100)


@pytest.mark.parametrize("pan", [0, 120])
def test_each_person_is_one_appearance(tmp_path, model, pan):
    street = render_video(tmp_path / "street.mp4", people=4, frames=300, rate=30, pan=pan, size=(640, 272))
    detector = TrueBoxes(street.boxes)
    found = list(find_tracks(open_video(street.path), detector, model))
    assert sorted(tuple(people_in(one, street.boxes)) for one in found) == [(1,), (2,), (3,), (4,)]
    assert len(detector.asked) < 50
    for one in found:
        assert one.times == pytest.approx((one.frames - 1) / 30)
        assert 3 <= len(one.crops) == len(one.embeddings) <= 8
        assert one.best.box in street.boxes[one.best.frame - 1].values()


def described(appearances):
    return [(one.track, one.frames.tolist(), one.boxes.tolist(), one.crops) for one in appearances]


def test_resuming_gives_exactly_the_rest(street, model):
    video, detector = open_video(street.path), TrueBoxes(street.boxes)
    batches = list(appearance_batches(video, detector, model, batch_seconds=0))
    assert batches[-1].checkpoint is None
    for stop in (0, len(batches) // 2, len(batches) - 2):
        detector.asked.clear()
        resumed = appearance_batches(video, detector, model, resume=batches[stop].checkpoint)
        rest = [one for batch in batches[stop + 1 :] for one in batch.appearances]
        assert described(one for batch in resumed for one in batch.appearances) == described(rest)
        assert min(detector.asked) == batches[stop].frame

    state = json.loads(batches[len(batches) // 2].checkpoint) | {"model_id": "another"}
    for track in state["tracker"]["tracks"]:
        track["feature"] = [1.0, 0.0]
    *_, last = appearance_batches(video, detector, model, resume=json.dumps(state).encode())
    assert max(one.track for one in last.appearances) == 3
    with pytest.raises(InputError, match="format version 3"):
        next(appearance_batches(video, detector, model, resume=json.dumps(state | {"format_version": 3}).encode()))


def test_stillness_spares_the_detector_and_keeps_a_person_who_stands(tmp_path, model):
    walk = list(street_frames(people=1, frames=30, seed=0))
    scenes = [walk[-1]] * 20 + walk[:8] + [walk[8]] * 40 + walk[9:]
    noise = np.random.default_rng(0)
    for number, (scene, _) in enumerate(scenes):
        grainy = np.asarray(scene) + noise.integers(-5, 6, (270, 480, 1))
        Image.fromarray(grainy.clip(0, 255).astype(np.uint8)).save(tmp_path / f"{number}.bmp")
    truth = [boxes for _, boxes in scenes]
    gated, ungated = TrueBoxes(truth), TrueBoxes(truth)
    (person,) = find_tracks(open_video(tmp_path, VideoSettings(frame_rate=2)), gated, model)
    assert person.frames.tolist() == list(range(21, 76))
    assert sorted(gated.asked) == [1, *range(21, 30), *range(69, 77), 84]  # and once in 30 s
    list(find_tracks(open_video(tmp_path, VideoSettings(frame_rate=2)), ungated, model, VideoSettings(min_motion=0)))
    assert len(ungated.asked) == len(scenes)


def film(path, scenes, rate=10):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate, {"preset": "veryfast"})
        stream.width, stream.height = scenes[0].size
        for scene in scenes:
            container.mux(stream.encode(av.VideoFrame.from_image(scene)))
        container.mux(stream.encode())
    return path


def test_a_track_is_joined_across_segments(tmp_path, model):
    scenes, truth = zip(*street_frames(people=3, frames=100, seed=0), strict=True)
    segments = [slice(0, 45), slice(45, 70), slice(70, 100)]
    handover, people, joined = None, {}, []
    for number, part in enumerate(segments):
        video, detector = open_video(film(tmp_path / f"{number}.mp4", scenes[part])), TrueBoxes(truth[part])
        (late,) = appearance_batches(video, detector, model, handover=handover, pause=60, batch_seconds=1e9)
        assert not any(one.joins for one in late.appearances)
        (batch,) = appearance_batches(video, detector, model, handover=handover, batch_seconds=1e9)
        earlier, people = people, {one.track: people_in(one, truth[part]) for one in batch.appearances}
        joined.append(sorted((*earlier[one.joins], *people[one.track]) for one in batch.appearances if one.joins))
        assert all(one.frames[0] >= 1 and one.times[0] >= 0 for one in batch.appearances)
        handover = batch.handover
        assert b"jpeg" not in handover
    assert joined == [[], [(1, 1), (2, 2)], [(2, 2), (3, 3)]]


def test_after_a_change_of_size_boxes_are_in_their_own_frames_pixels(tmp_path, model):
    parts = [list(street_frames(people=1, frames=40, seed=0, size=size)) for size in ((240, 136), (480, 272))]
    scenes, truth = zip(*parts[0][:10], *parts[1][10:20], strict=True)
    halves = film(tmp_path / "a.h264", scenes[:10]), film(tmp_path / "b.h264", scenes[10:])
    (tmp_path / "both.h264").write_bytes(b"".join(half.read_bytes() for half in halves))
    found = list(find_tracks(open_video(tmp_path / "both.h264"), TrueBoxes(truth), model))
    assert [one.frames[[0, -1]].tolist() for one in found] == [[1, 10], [11, 20]]
    for one in found:
        assert one.boxes.tolist() == [list(truth[frame - 1][1]) for frame in one.frames]


def test_a_camera_move_is_told_from_a_person_moving():
    texture = np.random.default_rng(0).integers(0, 255, (200, 300), np.uint8)
    shift = camera_shift(texture[20:164, 30:286], texture[27:171, 5:261])
    assert shift * [256, 144] == pytest.approx([25, -7])
    before, after = np.full((2, 144, 256), 128, np.uint8)
    before[60:100, 100:115] = after[60:100, 110:125] = texture[:40, :15]
    assert camera_shift(before, after).tolist() == [0, 0]


def test_a_faint_person_at_night_counts_as_motion():
    before, after = np.full((2, 144, 256), 20, np.uint8)
    after[60:72, 100:104] = 28
    assert changed_pixels(before, after).mean() > VideoSettings().min_motion


def test_a_lone_distant_person_in_4k_counts_as_motion():
    gate, passed = MotionGate(VideoSettings().min_motion), []
    for number, left in enumerate([1500, 1500, 1530]):
        pixels = np.full((2160, 3840, 3), 128, np.uint8)
        pixels[900:960, left : left + 24] = 40
        passed.append(gate.compare(PictureFrame(number, number, pixels)).passed)
    assert passed == [True, False, True]


def test_a_checkpoint_of_format_1_resumes(street, model):
    checkpoint = gzip.decompress(Path(__file__).with_name("checkpoint_v1.json.gz").read_bytes())
    detector = TrueBoxes(street.boxes)
    batches = appearance_batches(open_video(street.path), detector, model, resume=checkpoint)
    found = [one for batch in batches for one in batch.appearances]
    assert [(one.track, people_in(one, street.boxes)) for one in found] == [(1, {1}), (2, {2}), (3, {3})]
    assert (min(detector.asked), found[0].frames[0], found[0].frames[-1] > 40) == (29, 1, True)


def test_the_detector_is_asked_for_little_more_than_where_people_are(tmp_path, model, monkeypatch):
    class Watching(TrueBoxes):
        def working_size(self, width, height, shortest=0):
            return width // 2, height // 2

        def _search(self, view):
            views[view.place] = view
            return super()._search(view)

    monkeypatch.setattr("dldp_tf.tracking.looks.usable_cores", lambda: 2)
    scenes, truth = zip(*street_frames(people=1, frames=100, seed=0), strict=True)
    standing = scenes[10].crop((x := truth[10][1][0], y := truth[10][1][1], x + 40, y + truth[10][1][3]))
    for scene, boxes in zip(scenes, truth, strict=True):
        scene.paste(standing, (20, 0))
        boxes[2] = (20, 0, *standing.size)
    views = {}
    found = list(find_tracks(film(tmp_path / "a.mp4", scenes[:50]), Watching(truth), model))
    assert len(found) == 2
    for number, view in views.items():
        assert (view.size, view.pixels.shape) == ((480, 270), (135, 240, 3))
        assert all(view.wants(np.array(box)) for box in truth[number - 1].values())
    assert views[1].wanted is None
    assert views[50].wanted.mean() < 0.3


@pytest.mark.parametrize("bgr", [False, True])
def test_a_loop_of_ones_own_gives_each_box_its_persons_number(model, bgr):
    tracker, numbers, ended = LiveTracker(model), set(), []
    random = np.random.default_rng(0)
    for step, (scene, boxes) in list(enumerate(street_frames(people=3, frames=100, seed=0)))[::3]:
        people = [0, *boxes]
        rows = [[-90, 0, 20, 50, 0.99], *([*box, random.uniform(0.3, 0.9)] for box in boxes.values())]
        pixels = np.asarray(scene)[..., :: -1 if bgr else 1]
        numbers |= {*zip(people, tracker.update(pixels, Detections.from_rows(rows), step / 10, bgr=bgr), strict=True)}
        ended += tracker.take_finished()
    assert {pair for pair in numbers if pair[1]} == {(1, 1), (2, 2), (3, 3)}
    assert [one.track for one in ended] == [1, 2]
    assert [one.track for one in tracker.finish()] == [3]
    scene, _ = list(street_frames(people=3, frames=100, seed=0))[round(10 * ended[0].best.time)]
    assert np.abs(read_picture(ended[0].best.jpeg) - cut_out(np.asarray(scene, int), ended[0].best.box)).mean() < 4
    with pytest.raises(InputError, match="after the previous"):
        tracker.update(pixels, Detections.from_rows([]), 0)
