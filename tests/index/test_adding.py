"""A file is known by its content, and keeps the flags that it was read with."""

import shutil
import stat
from datetime import datetime

import numpy as np
import pytest
from PIL import Image

from dldp_tf.data.rendered.scenes import render_video
from dldp_tf.index import connection, writer
from dldp_tf.index.filters import Filters
from dldp_tf.video.decoding import open_video
from tests.galleries import appearances_in, interrupted_after, pictures_in, stored_bytes, traces_in


def keys(index):
    return [seen.key for seen in appearances_in(index)]


def test_a_changed_flag_reads_again_and_a_missing_one_keeps_its_value(run, site, video):
    assert "1 new" in run(input=video.path, detector=video.boxes_file, frame_rate=5).out
    first = appearances_in(site)
    assert "1 unchanged" in run(input=video.path).out
    assert "1 unchanged" in run(input=video.path, frame_rate=5, lost_seconds=4).out
    assert "1 replaced" in run(input=video.path, lost_seconds=2).out
    assert [seen.last_time for seen in appearances_in(site)] == [seen.last_time for seen in first]
    assert "1 replaced" in run(input=video.path, detector=video.boxes_file, reset=True).out
    assert max(seen.last_time for seen in appearances_in(site)) == max(seen.last_time for seen in first) / 2
    assert "1 unchanged" in run(input=video.path, detector=video.boxes_file, reset=True).out


def test_edited_boxes_read_the_video_again(run, site, video, tmp_path):
    boxes = shutil.copy(video.boxes_file, tmp_path / "boxes.txt")
    run(input=video.path, detector=boxes)
    boxes.write_text("".join(line for line in boxes.read_text().splitlines(True) if line.split(",")[1] != "2"))
    assert ("1 replaced" in run(input=video.path).out, len(site)) == (True, 2)
    boxes.unlink()
    assert "1 unchanged" in run(input=video.path, lost_seconds=4).out
    assert "An earlier --detector" in run(input=video.path, lost_seconds=1).err


def test_flags_are_checked_against_the_remembered_detector(run, site, video, tmp_path, monkeypatch):
    (folder := tmp_path / "gate").mkdir()
    shutil.copy(video.path, folder / "a.mp4")
    rows = [line.split(",")[:7] for line in video.boxes_file.read_text().splitlines()]
    (tmp_path / "a.txt").write_text("".join(",".join([*row, "1", "1\n"]) for row in rows))
    assert "--person_class does not apply" in run(input=folder, person_class=1).err
    run(input=folder, detector=tmp_path / "{name}.txt")
    assert "1 replaced" in run(input=folder, person_class=1).out
    monkeypatch.setattr("dldp_tf.index.following.Follower.run", lambda *_: [])
    assert run(input=folder, person_class=1, follow=True).status == 0
    for flags in ({"detector_size": 800}, {"person_class": 1, "reset": True}):
        assert all("does not apply" in run(input=folder, follow=follow, **flags).err for follow in (False, True))


@pytest.mark.parametrize("made_by_user", [False, True])
def test_a_refused_first_add_leaves_nothing(run, site, video, tmp_path, made_by_user):
    (other := tmp_path / "other.mp4").write_bytes(video.path.read_bytes() + bytes(8))
    if made_by_user:
        site.folder.mkdir()
    before = set(tmp_path.rglob("*"))
    assert "one video's boxes" in run(input=[video.path, other], detector=video.boxes_file).err
    assert set(tmp_path.rglob("*")) == before


def test_each_gap_is_printed_once(run, own_crops):
    (own_crops / "0001" / "broken.jpg").write_bytes(b"not a picture")
    (own_crops / "0001" / "recording.xyz").write_bytes(b"unknown")
    out = run(input=own_crops / "0001").out
    assert (out.count("broken.jpg"), out.count("recording.xyz")) == (1, 1)


def test_later_files_inherit_their_folders_flags_even_after_a_move(run, site, scenes, tmp_path):
    folder = shutil.copytree(scenes.path, tmp_path / "yard")
    late = pictures_in(folder)[3].rename(tmp_path / "late")
    run(input=folder, scenes=True, detector=scenes.boxes_file, camera="yard")
    before = keys(site)
    folder = folder.rename(tmp_path / "moved")
    late.rename(folder / pictures_in(scenes.path)[3].name)
    assert "1 new, 5 moved" in run(input=folder).out
    assert keys(site)[: len(before)] == before
    assert {(source.kind, source.camera, source.path.parent) for source in site.sources()} == {
        ("scene", "yard", folder)
    }
    assert len(site) == sum(map(len, scenes.boxes))
    assert "6 replaced" in run(input=folder, scenes=False).out
    assert len(site) == 6


def test_a_folder_of_frames_stays_one_video(run, site, frames, video):
    assert "40 new" in run(input=frames).out
    run(input=frames, frames=True, frame_rate=10, detector=video.boxes_file)
    assert (len(site.sources()), len(site)) == (1, 3)
    for place in (frames, frames.parent):
        assert "0 new, 1 unchanged" in run(input=place).out
    site.remove(frames)
    assert (run(input=frames).status, len(site)) == (0, 0)


def test_moves_links_and_copies_do_not_double_rows(site, own_crops, tmp_path):
    site.add(own_crops, camera="gate")
    before = keys(site)
    moved = own_crops.rename(tmp_path / "moved")
    assert site.add(moved).moved == 24
    (tmp_path / "outer").mkdir()
    (tmp_path / "outer" / "link").symlink_to(moved)
    assert site.add(tmp_path / "outer" / "link").unchanged == 24
    assert site.add(tmp_path / "outer").copies == 24
    assert site.add(copy := shutil.copytree(moved, tmp_path / "copy"), camera="gate").copies == 24
    assert keys(site) == before
    assert all(source.path.is_relative_to(moved) and source.camera == "gate" for source in site.sources())
    assert site.add(copy, camera="hall").new == 24
    assert len(site) == 48


def test_files_that_rotate_their_names_keep_their_rows(site, crops, tmp_path):
    a, b, c = pictures_in(crops)[:3]
    (folder := tmp_path / "rotating").mkdir()
    shutil.copy(a, folder / "1.jpg")
    shutil.copy(b, folder / "0.jpg")
    site.add(folder)
    key_of_b = keys(site)[0]
    (folder / "0.jpg").replace(folder / "1.jpg")
    shutil.copy(c, folder / "0.jpg")
    site.add(folder)
    found = {seen.source.path.name: seen for seen in appearances_in(site)}
    assert {name: seen.crop for name, seen in found.items()} == {"1.jpg": b.read_bytes(), "0.jpg": c.read_bytes()}
    assert found["1.jpg"].key == key_of_b


@pytest.mark.parametrize("seed", range(3))
def test_any_shuffling_of_files_leaves_one_row_for_each_content(site, crops, tmp_path, seed):
    rng, contents = np.random.default_rng(seed), [path.read_bytes() for path in pictures_in(crops)[:8]]
    (folder := tmp_path / "shuffled").mkdir()
    known = {}
    for _ in range(6):
        for file in folder.iterdir():
            file.unlink()
        for name in rng.choice(9, 6, replace=False):
            (folder / f"{name}.jpg").write_bytes(contents[rng.integers(8)])
        site.add(folder)
        site.prune()
        found = appearances_in(site)
        assert sorted(seen.crop for seen in found) == sorted({file.read_bytes() for file in folder.iterdir()})
        assert all(seen.source.path.read_bytes() == seen.crop for seen in found)
        assert all(known.get(seen.crop, seen.key) == seen.key for seen in found)
        known = {seen.crop: seen.key for seen in found}


def test_new_content_loses_the_clock_but_a_recording_that_grew_keeps_it(run, site, video, tmp_path):
    whole = render_video(tmp_path / "whole.ts", people=3, frames=40, seed=5).path.read_bytes()
    (path := tmp_path / "camera.ts").write_bytes(whole[: len(whole) // 188 * 9 // 10 * 188])
    run(input=path, detector=video.boxes_file, start="2026-05-17T08:30", camera="gate")
    path.write_bytes(whole)
    assert "1 replaced" in run(input=path).out
    assert site.sources()[0].start == datetime(2026, 5, 17, 8, 30).timestamp()
    path.write_bytes(render_video(tmp_path / "other.ts", people=3, frames=40, seed=6).path.read_bytes())
    assert "1 replaced" in run(input=path).out
    assert (site.sources()[0].start, site.sources()[0].camera) == (None, "gate")


def test_a_table_gives_one_appearance_for_each_tracklet(run, site, own_crops, tmp_path):
    pictures, table = pictures_in(own_crops), tmp_path / "tracks.csv"

    def write(first):
        rows = [f"{path},cam{n // 2 % 2},{first + n // 4}\n" for n, path in enumerate(pictures)]
        table.write_text("path,camera,tracklet\n" + "".join(rows))

    write(first=1)
    assert "12 new" in run(input=table).out
    found = appearances_in(site)
    assert all(seen.source.path.read_bytes() == seen.crop and len(seen.crops) == 2 for seen in found)
    assert "12 unchanged" in run(input=table).out
    write(first=2)
    assert "12 moved" in run(input=table).out
    assert keys(site) == [seen.key for seen in found]
    assert site.remove(pictures[0].parent) == 2
    assert "2 erased" in run(input=table).out
    assert site.add(pictures[0].parent).erased == 4
    assert site.remove(table) == 10


@pytest.mark.parametrize("fault", ["missing", "truncated"])
def test_a_tracklets_unreadable_picture_is_listed_until_it_is_mended(run, site, own_crops, tmp_path, fault):
    pictures, table = pictures_in(own_crops / "0001"), tmp_path / "tracks.csv"

    def write(paths):
        table.write_text("path,camera,tracklet\n" + "".join(f"{path},gate,1\n" for path in paths))

    def spoil(path):
        path.unlink() if fault == "missing" else path.write_bytes(path.read_bytes()[:700])

    def outcome(**flags):
        return run(input=table, **flags).status, site.coverage().skipped.paths, len(appearances_in(site)[0].crops)

    write(pictures)
    whole = pictures[1].read_bytes()
    spoil(pictures[1])
    assert outcome() == outcome() == outcome(prune=True) == (1, (pictures[1],), 3)
    table = table.rename(tmp_path / "moved.csv")
    moved = (own_crops / "0001").rename(own_crops / "moved")
    write(pictures := [moved / path.name for path in pictures])
    status, skipped, _ = outcome(prune=True)
    assert (status, skipped) == (1, (pictures[1],))
    pictures[1].write_bytes(whole)
    assert outcome() == (0, (), 4)
    spoil(pictures[1])
    assert outcome()[0] == 1
    write([pictures[0], *pictures[2:]])
    assert outcome() == (0, (), 3)


@pytest.fixture
def frames(video, tmp_path):
    (folder := tmp_path / "footage" / "frames").mkdir(parents=True)
    for frame in open_video(video.path).frames():
        Image.fromarray(frame.pixels).save(folder / f"{frame.number}.jpg")
    return folder


def test_a_damaged_frame_is_listed_until_it_is_mended(run, site, frames, video):
    whole = (bad := frames / "7.jpg").read_bytes()
    bad.write_bytes(whole[:900])
    for flags in ({"frames": True, "detector": video.boxes_file, "camera": "gate"}, {}):
        assert (run(input=frames, **flags).status, site.coverage().skipped.paths) == (1, (bad,))
    frames = frames.rename(frames.with_name("moved"))
    assert (run(input=frames).status, site.coverage().skipped.paths) == (1, (frames / "7.jpg",))
    (frames / "7.jpg").write_bytes(whole)
    outcome = run(input=frames)
    assert (outcome.status, "1 replaced" in outcome.out, site.coverage().skipped.count) == (0, True, 0)


@pytest.mark.parametrize("kind", ["video", "scenes", "frames"])
def test_a_restored_file_is_read_as_it_was(run, site, kind, request, video):
    footage = request.getfixturevalue(kind)
    path, boxes = (footage, video.boxes_file) if kind == "frames" else (footage.path, footage.boxes_file)
    flags = {"scenes": True} if kind == "scenes" else {"frame_rate": 5, "frames": True}
    if kind == "video":
        del flags["frames"]
    run(input=path, detector=boxes, camera="gate", start="2026-05-17T08:30", **flags)
    before = site.sources()
    site.remove(path)
    assert not traces_in(site.folder, [bytes(boxes)])
    again = {"frames": True} if kind == "frames" else {}
    assert not again or "give --frames" in run(input=path, restore=True).err
    assert "--detector whose path" in run(input=path, restore=True, **again).err
    assert (len(site), site.coverage().erased) == (0, len(before))
    assert run(input=path, restore=True, detector=boxes, **again).status == 0
    assert site.sources() == before


def test_tracks_from_python(site, crops):
    first, second, *_ = pictures_in(crops)
    seen = site.add_track([first, np.asarray(Image.open(second))], camera="gate", clock="2026-05-17T08:30")
    again = site.add_track([first, np.asarray(Image.open(second))], camera="gate", clock=datetime(2026, 5, 17, 8, 30))
    assert (again.key, len(seen.crops), len(site)) == (seen.key, 2, 1)
    (match,) = site.search(first, camera="gate", since="2026-05-17")
    assert match.appearance.key == seen.key
    assert site.prune() == 0
    assert site.remove(match.path) == 1
    assert site.add_track([first], camera="hall") is None


def test_a_search_is_told_what_it_does_not_cover(run, site, own_crops, video, tmp_path, monkeypatch):
    (own_crops / "0001" / "broken.jpg").write_bytes(b"not a picture")
    (own_crops / "0001" / "recording.xyz").write_bytes(b"unknown")
    site.add(own_crops / "0001", camera="yard")
    site.add(own_crops / "0002", start="2026-05-17T09:00")
    whole = render_video(tmp_path / "whole.mkv", people=3, frames=40, seed=5).path.read_bytes()
    (tmp_path / "cut.mkv").write_bytes(whole[: len(whole) * 3 // 4])
    run(input=tmp_path / "cut.mkv", detector=video.boxes_file, camera="gate", start="2026-05-17T08:00")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(writer.Writer, "put", interrupted_after(0, None))
        site.add(own_crops / "0003")

    def gaps(**filters):
        listed = site.coverage(Filters(**filters)).as_json()
        return {
            name: count for name, gap in listed.items() if (count := gap["count"] if isinstance(gap, dict) else gap)
        }

    always = {"unfinished_inputs": 1, "passed_over": 1}
    assert gaps() == always | {"skipped": 1, "cut_short": 1}
    assert gaps(until="2026-05-16") == always | {"skipped": 1, "no_clock": 4}
    assert gaps(camera=("gate",)) == always | {"cut_short": 1, "no_camera": 4}
    assert "1 unchanged" in (out := run(input=tmp_path / "cut.mkv").out)
    assert all(name in out for name in ("cut.mkv", "broken.jpg", "recording.xyz", "0003"))
    (own_crops / "0001" / "broken.jpg").unlink()
    site.add(own_crops)
    assert gaps().keys() == {"passed_over", "cut_short"}


@pytest.mark.parametrize(
    "flags",
    [
        {"camera": "gate"},
        {"follow": True},
        {"model": "default"},
        {"rebuild": True, "detector_size": 800},
        {"remove": ".", "start": "2026-05-17"},
        {"remove": ".", "scenes": True},
        {"remove": ".", "older_than": "30d"},
        {"prune": True, "restore": True},
        {"input": ".", "detector_size": 800, "camera": "gate"},
        {"input": ".", "frame_rate": 5},
        {"input": ".", "follow": True, "frames": True},
    ],
)
def test_a_flag_that_does_not_apply_is_refused(run, site, crops, flags, monkeypatch):
    monkeypatch.chdir(crops / "0001")
    site.add(".")
    before = stored_bytes(site.folder)
    outcome = run(**flags)
    assert (outcome.status, "does not apply" in outcome.err) == (2, True)
    assert stored_bytes(site.folder) == before


@pytest.mark.parametrize(("made_by_user", "mode"), [(False, 0o700), (True, 0o775)])
def test_a_new_folder_is_private_unless_the_user_made_it(site, crops, made_by_user, mode):
    if made_by_user:
        site.folder.mkdir()
        site.folder.chmod(mode)
    site.add(pictures_in(crops)[0])
    assert stat.S_IMODE(site.folder.stat().st_mode) == mode


def test_on_a_network_file_system_the_index_needs_no_shared_memory(site, crops, monkeypatch):
    from types import SimpleNamespace

    def journal():
        with connection.connect(site.folder) as database:
            return database.value("PRAGMA journal_mode")

    site.add(crops / "0001")
    assert journal() == "wal"
    mounts = {"/": "ext4", str(site.folder.parent): "nfs4"}
    listed = [SimpleNamespace(mountpoint=place, fstype=kind) for place, kind in mounts.items()]
    with monkeypatch.context() as patch:
        patch.setattr("psutil.disk_partitions", lambda all: listed)
        site.add(crops / "0002")
    site.remove(crops / "0001")  # as the file server itself would, for which the folder is local
    assert (journal(), len(site)) == ("delete", 4)
