"""`dldp search --clips`."""

import csv
import hashlib
import shutil
import stat

import pytest

from dldp_tf import Index
from dldp_tf.data.pictures import read_picture
from dldp_tf.detection.loading import DetectorSettings
from tests.galleries import pictures_in
from tests.search.test_clips import apart, detail_kept


@pytest.fixture
def index(model, video, scenes, crops, tmp_path):
    index = Index(tmp_path / "index", model)
    copy = shutil.copy(video.path, tmp_path / "=gate 1.mp4")
    index.add(copy, start="2026-05-17T08:00:00", detection=DetectorSettings(detector=str(video.boxes_file)))
    index.add(pictures_in(scenes.path)[3], scenes=True, detection=DetectorSettings(detector=str(scenes.boxes_file)))
    index.add(pictures_in(crops)[0])
    return index


def table_of(folder):
    return list(csv.DictReader((folder / "matches.csv").read_text("utf-8-sig").splitlines()))


def test_a_case_holds_each_match_its_sources_hash_and_the_report(dldp, index, scenes, crops, tmp_path):
    case, search = tmp_path / "case", {"query": pictures_in(crops)[0], "gallery": index.folder, "json": True}
    ranks = ",".join(map(str, range(1, len(index) + 1)))
    matches = dldp("search", **search, clips=case, clip_ranks=ranks).json()["matches"]
    rows = table_of(case)
    assert stat.S_IMODE(case.stat().st_mode) == 0o700
    assert {path.name for path in case.iterdir()} == {"matches.csv", "report.html", *(row["file"] for row in rows)}
    for row, match in zip(rows, matches, strict=True):
        with open(match["path"], "rb") as source:  # noqa: PTH123
            assert (row["path"], row["sha256"]) == (match["path"], hashlib.file_digest(source, "sha256").hexdigest())
        assert row["file"].endswith(".mp4" if "frame" in match else ".jpg")
        if "box" in match and "frame" not in match:
            shown, original = read_picture(case / row["file"]), read_picture(match["path"])
            assert detail_kept(shown, original, match["box"]) > 0.4
            rest = [box for box in scenes.boxes[3].values() if apart(box, match["box"])]
            assert all(detail_kept(shown, original, box) < 0.2 for box in rest)

    assert dldp("search", **search, clips=case).status == 0
    same = [str(rank) for rank, match in enumerate(matches, 1) if match["same_person"]]
    assert [row["rank"] for row in table_of(case)] == same != []
    assert len(list(case.iterdir())) == len(same) + 2


def test_a_changed_source_gives_the_crop_and_says_why(dldp, index, crops, tmp_path):
    search = {"query": pictures_in(crops)[0], "gallery": index.folder, "since": "2026-05-17"}
    (tmp_path / "=gate 1.mp4").write_bytes(b"recorded over")
    assert dldp("search", **search, clips=tmp_path / "case", clip_ranks=2).status == 1
    [row] = table_of(tmp_path / "case")
    assert (row["file"], row["sha256"]) == ("002-gate-1.jpg", "")
    assert "moved or changed" in row["problem"]


def test_with_nothing_to_hand_over_an_earlier_case_stays(dldp, index, crops, tmp_path):
    search = {"query": pictures_in(crops)[0], "gallery": index.folder, "clips": (case := tmp_path / "case")}
    dldp("search", **search, clip_ranks=1)
    assert "replace an earlier case" in dldp("search", **search, clip_ranks=f"1,{len(index)}").err
    assert [(row["judged_by"], row["same_person"]) for row in table_of(case)] == [("model", "True"), ("user", "False")]
    before = {path: path.read_bytes() for path in case.iterdir()}
    done = dldp("search", **search, since="2030-01-01")
    assert (done.status, "Nothing was written" in done.err) == (1, True)
    assert {path: path.read_bytes() for path in case.iterdir()} == before


def test_a_case_replaces_nothing_of_the_users(dldp, index, crops, tmp_path):
    search = {"query": pictures_in(crops)[0], "gallery": index.folder, "clip_ranks": 1}
    case = tmp_path / "case"
    assert dldp("search", **search, clips=case).status == 0
    [edited] = case.glob("001-*")
    edited.write_bytes(b"the user's own cut")
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "matches.csv").write_text("mine")
    for folder in (case, tmp_path / "notes", tmp_path, index.folder, edited):
        assert dldp("search", **search, clips=folder).status == 2
    assert edited.read_bytes() == b"the user's own cut"
    assert (tmp_path / "notes" / "matches.csv").read_text() == "mine"
    assert "there is no --clips" in dldp("search", **search).err
    assert f"there are {len(index)} matches" in dldp("search", **search | {"clip_ranks": 9}, clips=tmp_path / "new").err
