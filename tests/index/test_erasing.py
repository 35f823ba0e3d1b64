"""What is erased is gone from the disk, and stays out."""

import errno
import itertools
import os
import shutil
import sqlite3
import time
from datetime import datetime, timedelta

import numpy as np
import pytest
from PIL import Image

from dldp_tf import Index, InputError
from dldp_tf.data.rendered.scenes import render_video
from dldp_tf.detection.loading import DetectorSettings
from dldp_tf.index.database import Database
from dldp_tf.index.segments import SegmentFiles
from dldp_tf.video.settings import VideoSettings
from tests.galleries import appearances_in, pictures_in, traces_in


def cameras(index):
    return sorted(source.camera for source in index.sources())


def traces_of(seen):
    return [crop[start : start + 32] for crop in seen.crops for start in (650, 750)]


def test_erasing_takes_copies_too_unless_a_camera_narrows_it(run, site, crops, tmp_path):
    footage = tmp_path / "footage"
    for camera in ("gate", "hall", "yard"):
        site.add(shutil.copytree(crops / "0001", footage / camera), camera=camera)
    assert "Files erased: 4." in run(remove=footage, camera="gate").out
    assert cameras(site) == ["hall"] * 4 + ["yard"] * 4
    assert "8 unchanged, 4 erased" in run(input=footage).out
    assert 'nothing of camera "gaet"' in run(remove=footage, camera="gaet").err
    assert 'no camera "gaet"' in run(prune=True, camera="gaet").err
    assert site.remove(footage / "hall") == 8
    assert site.add(crops / "0001", camera="other").erased == 4
    assert (len(site), site.coverage().erased) == (0, 12)
    assert "4 new" in run(input=footage / "yard", restore=True).out
    assert "4 unchanged" in run(input=footage / "yard").out


def test_a_folder_is_erased_under_its_new_name(site, own_crops, tmp_path):
    site.add(own_crops)
    assert site.remove((own_crops / "0001").rename(tmp_path / "elsewhere")) == 4


def test_an_erased_recording_stays_out_as_it_grows(run, site, video, tmp_path):
    whole = render_video(tmp_path / "whole.ts", people=3, frames=40, seed=5).path.read_bytes()
    (path := tmp_path / "camera.ts").write_bytes(whole[: len(whole) // 188 * 9 // 10 * 188])
    run(input=path, detector=video.boxes_file)
    site.remove(path)
    path.write_bytes(whole)
    assert "1 erased" in run(input=path, detector=video.boxes_file).out
    path.write_bytes(render_video(tmp_path / "other.ts", people=3, frames=40, seed=6).path.read_bytes())
    assert "1 new" in run(input=path, detector=video.boxes_file).out


@pytest.mark.parametrize(
    ("step", "error", "status"),
    [
        ((SegmentFiles, "copy"), KeyboardInterrupt(), 130),
        ((SegmentFiles, "copy"), OSError(errno.ENOSPC, "No space left on device"), 2),
        ((Database, "scrub"), sqlite3.OperationalError("database or disk is full"), 2),
    ],
)
def test_unfinished_erasing_says_so_and_its_rerun_finishes(run, site, own_crops, monkeypatch, step, error, status):
    site.add(own_crops)
    found, embeddings = site.contents()
    traces = [*traces_of(found[0]), embeddings.embeddings[0, 0].tobytes()]
    shutil.rmtree(own_crops / "0001")

    def fail(*_):
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(*step, fail)
        outcome = run(remove=own_crops / "0001")
    assert (outcome.status, "erasing is unfinished" in outcome.err) == (status, status == 2)
    assert "Erasing is unfinished" in run().out
    outcome = run(remove=own_crops / "0001")
    assert (outcome.status, "is unfinished" in outcome.out, traces_in(site.folder, traces)) == (0, False, [])


def test_erasing_and_rebuilding_get_past_a_truncated_segment(run, site, crops):
    site.add(crops)
    kept_whole = site.contents()[1].embeddings[0, 1].tobytes()
    site.release_replaced_files()
    (damaged,) = site.folder.glob("segments/*/0.faiss")
    damaged.write_bytes(damaged.read_bytes()[:100])
    assert run(remove=crops / "0001").status == 0
    assert not traces_in(site.folder, [kept_whole])
    assert run(rebuild=True).status == 0
    assert len(site.search(pictures_in(crops)[0], 99)) == 20


def test_age_goes_by_the_clock_or_else_by_the_adding(run, site, crops, monkeypatch):
    now = datetime.now()
    site.add(crops / "0001", camera="gate", start=now - timedelta(days=31))
    site.add(crops / "0002", camera="hall", start=now - timedelta(days=31))
    site.add(crops / "0003", camera="gate", start=now - timedelta(days=29))
    site.add(crops / "0004", camera="yard")
    assert "by age: 4." in run(older_than="30d", camera="hall").out
    assert "by age: 4." in run(older_than="30d").out
    assert "8 unchanged, 8 erased" in run(input=sorted(crops.glob("000[1-4]"))).out
    assert "4 erased" in run(input=crops / "0005", start="2001-01-01", older_than="30d").out
    for age in ("30", "0d", "-1d", "soon"):
        assert run(older_than=age).status == 2
    monkeypatch.setattr(time, "time", lambda: now.timestamp() + 29 * 86_400)
    assert (site.remove_older_than("30d"), cameras(site)) == (4, ["yard"] * 4)
    assert site.remove_older_than(timedelta(days=28)) == 4


def test_reading_a_file_again_does_not_make_it_younger(run, site, video, monkeypatch):
    run(input=video.path, detector=video.boxes_file)
    later = time.time() + 7200
    monkeypatch.setattr(time, "time", lambda: later)
    assert "1 replaced" in run(input=video.path, lost_seconds=1).out
    assert site.remove_older_than("1h") == 1


def test_pruning_drops_what_has_gone_but_not_an_absent_folder(run, site, own_crops, tmp_path):
    site.add(own_crops)
    traces = traces_of(appearances_in(site)[0])
    away = own_crops.rename(tmp_path / "unmounted")
    for _ in range(2):
        outcome = run(prune=True)
        assert (outcome.status, "missing or empty" in outcome.err, len(site)) == (2, True, 24)
        own_crops.mkdir(exist_ok=True)
    away.replace(own_crops)
    (own_crops / "0001").rename(away)
    assert "Files pruned: 4." in run(prune=True).out
    assert not traces_in(site.folder, traces)
    away.rename(own_crops / "0001")
    assert site.add(own_crops).new == 4


def test_a_forgotten_track_stays_out_however_its_video_is_read(run, site, video, tmp_path):
    path = shutil.copy(video.path, tmp_path / "gate.mp4")
    run(input=path, detector=video.boxes_file, camera="gate")
    run(input=shutil.copy(path, tmp_path / "hall.mp4"), detector=video.boxes_file, camera="hall", frame_rate=20)
    found, embeddings = site.contents()
    gone = next(row for row, seen in enumerate(found) if seen.track == 2)
    traces = [*traces_of(found[gone]), embeddings.embeddings[gone, 0].tobytes()]
    assert len(traces_in(site.folder, traces)) > len(traces) / 2
    assert site.erase([found[gone].key]) == 2
    assert not traces_in(site.folder, traces)

    def entries(camera, rate=10):
        return sorted(round(seen.first_time * rate) for seen in appearances_in(site) if seen.source.camera == camera)

    everyone = sorted(round(seen.first_time * 10) for seen in found if seen.source.camera == "gate")
    others = [everyone[0], everyone[2]]
    assert entries("gate") == entries("hall", 20) == others
    path = path.rename(tmp_path / "moved.mp4")
    assert "1 replaced" in run(input=path, frame_rate=5).out
    assert entries("gate", 5) == others

    rows = np.loadtxt(video.boxes_file, delimiter=",")
    x, y, width, height = rows[:, 2:6].T.copy()
    rows[:, 2:6] = np.column_stack([272 - y - height, x + 2, height, width * 1.1])  # another detector's, turned
    np.savetxt(tmp_path / "turned.txt", rows, "%g", ",")
    turned = {"detection": DetectorSettings(detector=f"{tmp_path}/turned.txt"), "video": VideoSettings(rotate=90)}
    (unaware := Index(tmp_path / "unaware", site.model)).add(path, **turned)
    site.add(shutil.copy(path, tmp_path / "yard.mp4"), camera="yard", **turned)
    strangers = [seen.box for seen in appearances_in(unaware) if seen.box[2] != found[gone].box[3]]
    assert [seen.box for seen in appearances_in(site) if seen.source.camera == "yard"] == strangers
    assert 0 < len(strangers) < len(unaware)
    assert not traces_in(site.folder, traces)

    site.remove(path)
    run(input=path, detector=video.boxes_file, camera="gate", restore=True)
    assert (entries("gate", 5), site.coverage().forgotten) == (others, 1)
    run(input=path, restore_people=True)
    assert (entries("gate", 5), site.coverage().forgotten) == (everyone, 0)


@pytest.mark.parametrize("together", [False, True])
def test_a_copy_lacks_no_restored_person_unremarked(run, site, video, tmp_path, together):
    original, copy = (shutil.copy(video.path, tmp_path / name) for name in ("a.mp4", "b.mp4"))
    for name in ("a.txt", "b.txt"):
        shutil.copy(video.boxes_file, tmp_path / name)
    run(input=original, detector=tmp_path / "a.txt", camera="gate")
    site.erase([appearances_in(site)[0].key])
    run(input=copy, detector=tmp_path / "b.txt", camera="other")
    assert len(site) == 4
    run(input=[original, copy] if together else original, restore_people=True)
    assert (len(site), site.coverage().half_read.paths) == ((6, ()) if together else (5, (copy,)))
    run(input=copy)
    assert (len(site), site.coverage().text()) == (6, "")


def test_forgotten_crops_and_boxes_stay_out(run, site, own_crops, scenes, tmp_path):
    secret = pictures_in(own_crops)[0].rename(own_crops / "secret.jpg")
    site.add(own_crops)
    run(input=scenes.path, scenes=True, detector=scenes.boxes_file)
    found = appearances_in(site)
    crop = next(seen for seen in found if seen.source.path == secret)
    box = next(seen for seen, after in itertools.pairwise(found) if seen.source == after.source)
    with pytest.raises(InputError, match="nothing was erased"):
        site.erase([crop.key, "unknown"])
    assert site.erase([crop.key, box.key]) == 2
    assert not traces_in(site.folder, [os.fsencode(secret), *traces_of(crop), *traces_of(box)])
    assert site.add(shutil.copy(secret, tmp_path / "copy.jpg"), camera="hall", restore=True).erased == 1
    assert "1 forgotten earlier and left out (--restore_people adds" in run(input=secret).out
    assert "6 replaced" in run(input=scenes.path, min_score=0.1).out
    left = [(seen.source.path, seen.box) for seen in appearances_in(site)]
    assert left == [(seen.source.path, seen.box) for seen in found if seen.key not in (crop.key, box.key)]
    assert site.add(shutil.copy(box.source.path, tmp_path / "scene.jpg"), camera="hall").erased == 1


def test_someone_forgotten_in_a_folder_of_frames_is_known_in_each_frame(run, site, video, tmp_path):
    from dldp_tf.video.decoding import open_video

    (frames := tmp_path / "frames").mkdir()
    for frame in open_video(video.path).frames():
        Image.fromarray(frame.pixels).save(frames / f"{frame.number}.jpg")
    run(input=frames, frames=True, frame_rate=10, detector=video.boxes_file)
    site.erase([appearances_in(site)[0].key])
    assert site.add(shutil.copy(frames / "10.jpg", tmp_path), camera="hall").erased == 1
    assert site.add(shutil.copy(frames / "38.jpg", tmp_path), camera="hall").new == 1


def test_someone_forgotten_in_a_scene_stays_out_when_its_folder_is_read_as_frames(run, site, scenes, tmp_path):
    rows = [(n, person, *box) for n, boxes in enumerate(scenes.boxes, 1) for person, box in boxes.items()]
    np.savetxt(tmp_path / "boxes.txt", [(*row, 1) for row in rows], "%g", ",")
    run(input=scenes.path, scenes=True, detector=scenes.boxes_file)
    gone = appearances_in(site)[0]
    site.erase([gone.key])
    as_frames = {"input": scenes.path, "frames": True, "frame_rate": 1, "detector": tmp_path / "boxes.txt"}
    run(**as_frames)
    without = len(site)
    assert min(seen.first_time for seen in appearances_in(site)) > 0  # They alone were in the first frame.
    run(**as_frames, restore_people=True)
    assert len(site) == without + 1
