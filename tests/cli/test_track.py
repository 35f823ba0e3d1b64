import io
from collections import Counter

import numpy as np
import pytest

from dldp_tf.data.rendered.scenes import render_video
from dldp_tf.data.tables import read_table
from dldp_tf.ingest.track_files import write_mot


@pytest.fixture(scope="module")
def street(tmp_path_factory):
    return render_video(tmp_path_factory.mktemp("street") / "street.mp4", people=2, frames=30, rate=5)


def test_true_boxes_come_back_as_the_true_tracks(dldp, street, tmp_path):
    outcome = dldp("track", video=street.path, detector=street.boxes_file, output=tmp_path / "tracks.txt")
    assert outcome.out.startswith("2 tracks")
    written, truth = (np.loadtxt(path, delimiter=",").tolist() for path in (tmp_path / "tracks.txt", street.boxes_file))
    assert written == sorted(truth)


def test_skipped_frames_get_boxes_in_between():
    file = io.StringIO()
    write_mot(file, [np.array([[9_999, 7, 0, 0, 10, 20, 1], [10_001, 7, 10, 4, 12, 20, 0.5]])])
    assert file.getvalue().splitlines() == [
        "9999,7,1.00,1.00,10.00,20.00,1.000,-1,-1,-1",
        "10000,7,6.00,3.00,11.00,20.00,0.750,-1,-1,-1",
        "10001,7,11.00,5.00,12.00,20.00,0.500,-1,-1,-1",
    ]


def test_crops_of_many_videos_gather_in_one_table(dldp, street, tmp_path):
    namesake = tmp_path / street.path.name
    namesake.write_bytes(street.path.read_bytes())
    flags = {"detector": street.boxes_file, "output": tmp_path / "tracks.txt", "crops": tmp_path / "site"}
    for video, camera in [(street.path, "door"), (namesake, "yard"), (street.path, "gate")]:
        assert dldp("track", video=video, camera=camera, **flags).status == 0
    samples = read_table(tmp_path / "site" / "tracklets.csv").samples
    assert Counter(camera for camera, _ in {(row.camera, row.tracklet) for row in samples}) == {"gate": 2, "yard": 2}
    assert {row.picture for row in samples} == set((tmp_path / "site").resolve().rglob("*.jpg"))


def test_a_video_without_people_gives_an_empty_file(dldp, street, tmp_path):
    (tmp_path / "none.txt").touch()
    outcome = dldp("track", video=street.path, detector=tmp_path / "none.txt", output=tmp_path / "tracks.txt")
    assert outcome.out.startswith("0 tracks")
    assert (tmp_path / "tracks.txt").read_text() == ""


def test_inputs_are_never_overwritten(dldp, street):
    for output, cause in [
        (street.path, "overwritten"),
        (street.boxes_file, "overwritten"),
        (street.path.parent, "folder"),
    ]:
        outcome = dldp("track", video=street.path, detector=street.boxes_file, output=output)
        assert outcome.status == 2
        assert cause in outcome.err


def test_files_of_another_kind_and_idle_flags_are_refused(dldp, street, tmp_path):
    (tmp_path / "b.mp4").write_bytes(street.path.read_bytes())
    (tmp_path / "tracklets.csv").write_text("path,camera,notes\n")
    for flags, cause in [
        ({"output": tmp_path / "b.mp4"}, "not a file of tracks"),
        ({"crops": tmp_path}, "not a table of tracklets"),
        ({"camera": "gate"}, "--camera does not apply"),
        ({"looks_per_second": 5}, "--looks_per_second does not apply"),
        ({"detector_size": 800}, "--detector_size does not apply"),
    ]:
        outcome = dldp("track", video=street.path, detector=street.boxes_file, **{"output": tmp_path / "t.txt"} | flags)
        assert (outcome.status, cause in outcome.err) == (2, True)
    assert (tmp_path / "b.mp4").read_bytes() == street.path.read_bytes()


def test_a_folder_of_videos_gives_a_file_for_each(dldp, street, tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("a", "b"):
        (tmp_path / f"in/{name}.txt").write_bytes(street.boxes_file.read_bytes())
    (tmp_path / "in/a.mp4").write_bytes(street.path.read_bytes())
    (tmp_path / "in/b.mp4").write_bytes(b"no video")
    flags = {"video": tmp_path / "in", "detector": tmp_path / "in/{name}.txt", "crops": tmp_path / "crops"}
    assert "{name}" in dldp("track", output=tmp_path / "all.txt", **flags).err
    assert "also an input" in dldp("track", output=tmp_path / "in/{name}.txt", **flags).err
    outcome = dldp("track", output=tmp_path / "out/{name}.txt", **flags)
    assert (outcome.status, outcome.out[:8], "b.mp4" in outcome.out) == (1, "2 tracks", True)
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["a.txt"]
    assert (tmp_path / "crops").stat().st_mode & 0o077 == 0
