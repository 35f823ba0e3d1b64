import dataclasses
import hashlib
import os
import shutil
from datetime import datetime

import numpy as np
import pytest
from PIL import Image

from dldp_tf import Embeddings, InputError
from dldp_tf.data.rendered.scenes import render_video
from dldp_tf.detection.loading import DetectorSettings
from dldp_tf.ingest.harvest import harvest
from dldp_tf.ingest.inputs import InputSettings, Labels
from dldp_tf.ingest.reading import Reader
from dldp_tf.ingest.records import InputFile
from dldp_tf.ingest.tracklets import best_first
from dldp_tf.storage import write_json
from dldp_tf.video.settings import VideoSettings
from tests.galleries import pictures_in


def read(reader, *places, labels=None, **kinds):
    batches = list(reader.batches(reader.sources(places, InputSettings(**kinds), labels)))
    appearances = [seen for batch in batches for seen in batch.appearances]
    return appearances, Embeddings.concatenate([batch.embeddings for batch in batches])


def with_boxes(model, boxes, **options):
    return Reader(model, DetectorSettings(detector=str(boxes)), **options)


@pytest.fixture(scope="module")
def cameras(tmp_path_factory):
    """Two videos of one name, with two and three people, and their boxes."""
    folder = tmp_path_factory.mktemp("cameras")
    for camera, people in (("gate", 2), ("hall", 3)):
        rendered = render_video(folder / "footage" / camera / "day.mp4", people=people, frames=20, rate=5)
        rendered.boxes_file.rename(folder / f"{camera}-day.txt")
    return folder


@pytest.fixture
def table(own_crops):
    """A tracklet for each person and camera. Tracklets' names repeat from camera to camera."""
    rows = [f"{p.relative_to(own_crops)},cam{n % 4 // 2},{p.parent.name}" for n, p in enumerate(pictures_in(own_crops))]
    (own_crops / "tracks.csv").write_text("\n".join(["Path,Camera ID,track_id", *rows]))
    return own_crops / "tracks.csv"


def test_a_tracklet_is_one_appearance_with_the_mean_of_its_pictures(model, table):
    found, embeddings = read(Reader(model), table)
    pairs = np.reshape(pictures_in(table.parent), (12, 2)).tolist()
    assert [seen.source.path for seen in found] == [max(pair, key=os.path.getsize) for pair in pairs]
    assert [(seen.source.camera, seen.source.tracklet) for seen in found[:2]] == [("cam0", "0001"), ("cam1", "0001")]
    sums = np.array([model.embed(pair).embeddings.sum(axis=0) for pair in pairs])
    np.testing.assert_allclose(embeddings.embeddings, sums / np.linalg.norm(sums, axis=-1, keepdims=True), atol=1e-5)


def test_a_tracklet_outlives_its_bad_pictures(model, table):
    missing, kept, damaged, other = pictures_in(table.parent)[:4]
    missing.unlink()
    damaged.write_bytes(b"not a picture" * 1000)
    found, _ = read(reader := Reader(model, for_index=True), table)
    assert [(seen.source.path, len(seen.crops)) for seen in found[:2]] == [(kept, 1), (other, 1)]
    assert set(reader.skipped) == {missing, damaged}


def test_a_table_gives_clocks_and_refuses_flags_that_it_overrules(model, own_crops):
    first, second, loose = pictures_in(own_crops)[:3]
    rows = [f"{first};a;7;2026-05-17 08:30:09", f"{second};a;7;2026-05-17 08:30:05", f"{loose};a;-1;"]
    (table := own_crops / "t.csv").write_text("\n".join(["path;camera;tracklet;clock", *rows]))
    sources = Reader(model).sources([table], InputSettings())
    assert [(s.kind, s.start) for s in sources] == [
        ("tracklet", datetime(2026, 5, 17, 8, 30, 5).timestamp()),
        ("crop", None),
    ]
    with pytest.raises(InputError, match="--camera does not apply"):
        Reader(model).sources([table], InputSettings(), Labels(camera="b"))


def test_a_long_tracklet_keeps_the_best_of_each_stretch():
    sizes = np.random.default_rng(0).permutation(320)
    assert best_first(sizes.tolist(), int) == sorted(sizes.reshape(32, 10).max(axis=1), reverse=True)


def test_tracklets_in_memory_equal_those_on_disk(model, crops):
    paths = pictures_in(crops)[:3]
    expected = model.embed(paths).pooled().embeddings
    for pictures, tolerance in [
        (paths, 1e-6),
        ([path.read_bytes() for path in paths], 1e-6),
        ([np.asarray(Image.open(path)) for path in paths], 0.05),
    ]:
        found = Reader(model).tracklet(pictures, camera="gate", start=5.0)
        np.testing.assert_allclose(found.embeddings.embeddings, expected, atol=tolerance)
        assert (found.sources[0].camera, found.sources[0].start, len(found.appearances[0].crops)) == ("gate", 5, 3)
    with pytest.raises(InputError, match="no crops"):
        Reader(model).tracklet([])


def test_each_video_finds_its_own_boxes(model, cameras):
    found, _ = read(with_boxes(model, cameras / "{folder}-{name}.txt"), cameras / "footage")
    assert [seen.source.path.parent.name for seen in found] == ["gate"] * 2 + ["hall"] * 3
    for seen in found:
        assert seen.trail[[0, -1], 0] == pytest.approx([seen.first_time, seen.last_time])
    for detector, cause in [("gate-{name}.txt", "one video's boxes"), ("{name}.txt", "does not exist")]:
        with pytest.raises(InputError, match=cause):
            read(with_boxes(model, cameras / detector), cameras / "footage")


def test_a_sources_settings_overrule_the_readers_and_follow_its_boxes(model, video, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(video.boxes_file, "boxes.txt")
    reader = with_boxes(model, "boxes.txt", video=VideoSettings(frame_rate=5))
    stored = InputFile(video.path, "video", settings=reader.settings_of(InputFile(video.path, "video")))
    assert (stored.settings["detector"], stored.settings["frame_rate"]) == (str(tmp_path / "boxes.txt"), 5)
    (found,) = Reader(model).batches([stored])
    assert (found.sources[0].duration, len(found.appearances)) == (8, 3)
    assert Reader(model).settings_of(stored) == stored.settings
    (tmp_path / "boxes.txt").write_text("")
    assert Reader(model).settings_of(stored) != stored.settings
    (tmp_path / "boxes.txt").unlink()
    assert Reader(model).settings_of(stored) == stored.settings


def test_all_that_was_not_covered_is_named(model, own_crops, tmp_path):
    whole = render_video(tmp_path / "whole.mkv", people=2, frames=60, rate=10)
    (own_crops / "cut.mkv").write_bytes(whole.path.read_bytes()[: whole.path.stat().st_size * 2 // 3])
    (own_crops / "people.csv").rename(own_crops / "Thumbs.db")
    for name in ("pipe.jpg", "pipe.mp4"):
        os.mkfifo(own_crops / name)
    reader = with_boxes(model, whole.boxes_file.rename(tmp_path / "cut.txt").with_stem("{name}"), for_index=True)
    found, _ = read(reader, own_crops)
    named = {name: sorted(map(os.path.basename, paths)) for name, paths in reader.coverage.as_json().items() if paths}
    assert named == {"skipped": ["pipe.jpg", "pipe.mp4"], "cut_short": ["cut.mkv"], "passed_over": ["Thumbs.db"]}
    assert found[-1].source.cut_short


def test_a_handover_joins_people_across_segments(model, video, tmp_path):
    from dldp_tf.video.decoding import open_video

    rows = np.loadtxt(video.boxes_file, delimiter=",")
    halves = [InputFile(tmp_path / name, "video") for name in "ab"]
    for frame in open_video(video.path).frames():
        (folder := halves[frame.number > 20].path).mkdir(exist_ok=True)
        Image.fromarray(frame.pixels).save(folder / f"{frame.number}.bmp")
    np.savetxt(tmp_path / "a.txt", rows[rows[:, 0] <= 20], delimiter=",")
    np.savetxt(tmp_path / "b.txt", rows[rows[:, 0] > 20] - np.eye(10)[0] * 20, delimiter=",")
    reader = with_boxes(model, tmp_path / "{name}.txt", video=VideoSettings(frame_rate=10))
    *_, first = reader.batches(halves[:1])
    second = [
        seen for b in reader.batches(halves[1:], None, {halves[1].path: first.handover}) for seen in b.appearances
    ]
    crossing = set(rows[rows[:, 0] == 20, 1]) & set(rows[rows[:, 0] == 21, 1])
    assert len({seen.joins for seen in second} - {None}) == len(crossing) > 0


def test_a_harvest_is_read_once_and_is_private(model, cameras, tmp_path, monkeypatch):
    reader = with_boxes(model, cameras / "{folder}-{name}.txt")
    sources = reader.sources([cameras / "footage"], InputSettings())
    samples = harvest(sources, reader, tmp_path / "run/crops")
    assert len({sample.tracklet for sample in samples}) == 5
    assert (tmp_path / "run").stat().st_mode & 0o077 == 0
    monkeypatch.delattr(Reader, "_video")
    assert harvest(sources, reader, tmp_path / "run/crops") == samples


def test_a_harvest_of_the_first_release_is_taken_up(model, video, tmp_path):
    content = hashlib.sha256(video.path.read_bytes()).digest()[:16]
    key = (
        f"({content!r}, b'', DetectorSettings(detector='detr', min_score=None, detector_size=512, "
        "detector_precision='int8', person_class=1), VideoSettings(frame_rate=None, looks_per_second=2.5, "
        f"min_motion=0.0005, lost_seconds=5.0), {model.model_id!r})"
    )
    place = tmp_path / hashlib.sha256(key.encode()).hexdigest()[:16]
    write_json(place / "tracks.json", {"tracks": [[4, [7, 9]]], "checkpoint": None, "finished": True}, 1)
    reader = dataclasses.replace(Reader(model), video=VideoSettings(lost_seconds=5.0))
    samples = harvest([InputFile(video.path, "video", "gate")], reader, tmp_path)
    assert [sample.picture for sample in samples] == [place / "4/7.jpg", place / "4/9.jpg"]


def test_embed_skips_what_it_cannot_read(dldp, own_crops, tmp_path):
    (own_crops / "a.jpg").write_bytes(b"not a picture")
    os.mkfifo(own_crops / "b.jpg")
    outcome = dldp("embed", images=own_crops, output=tmp_path / "all.npz")
    assert outcome.status == 1
    assert all(name in outcome.out for name in ("a.jpg", "b.jpg", "Passed over"))
    assert len(Embeddings.load(tmp_path / "all.npz").paths) == 24
    np.savez(tmp_path / "mine.npz", results=[1])
    assert "not a file of embeddings" in dldp("embed", images=own_crops, output=tmp_path / "mine.npz").err
