import csv
import io
import shutil
import sqlite3
from pathlib import Path

import pytest

from dldp_tf import Index, InputError
from dldp_tf.data.rendered.scenes import render_video
from dldp_tf.detection.loading import DetectorSettings
from dldp_tf.ingest.records import Appearance, InputFile
from dldp_tf.search.people import Person

STARTS = {"gate": "2026-05-17T08:00:00", "<b>hall": "2026-05-17T08:01:00", "=yard": "2026-05-17T08:02:00"}


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    """The same three people pass each of three cameras."""
    folder = tmp_path_factory.mktemp("footage")
    return {name: render_video(folder / f"{n}.mp4", frames=30, seed=5, camera=n) for n, name in enumerate(STARTS)}


def add(index, footage, camera):
    video = footage[camera]
    detection = DetectorSettings(detector=str(video.boxes_file))
    return index.add(video.path, camera=camera, start=STARTS[camera], detection=detection)


@pytest.fixture(scope="module")
def two_cameras(footage, model, tmp_path_factory):
    index = Index(tmp_path_factory.mktemp("people") / "site", model)
    for camera in list(STARTS)[:2]:
        add(index, footage, camera)
    return index.folder


@pytest.fixture
def index(two_cameras, model, tmp_path):
    return Index(shutil.copytree(two_cameras, tmp_path / "site"), model)


def keys(index):
    return {person.id: [seen.key for seen in person.appearances] for person in index.people()}


def true_person(footage, seen):
    boxes = footage[seen["camera"]].boxes[seen["frame"] - 1]
    return min(boxes, key=lambda person: sum(abs(a - b) for a, b in zip(boxes[person], seen["box"], strict=True)))


def test_people_are_found_across_cameras_and_keep_their_ids(dldp, index, footage):
    before = keys(index)
    add(index, footage, "=yard")
    found = dldp("people", index=index.folder, json=True).json()
    assert found == index.people().as_json()
    assert found["count"] == 3 and found["by_camera"] == dict.fromkeys(STARTS, 3)
    for person in found["people"]:
        assert len({true_person(footage, seen) for seen in person["appearances"]}) == 1
        assert [seen["key"] for seen in person["appearances"][:2]] == before[person["person"]]
        assert person["cameras"] == list(STARTS)
        assert person["stay"] == pytest.approx(121.5, abs=0.5)


def test_filters_and_pages_only_remove(index):
    everyone = keys(index)
    late = index.people(since="2026-05-17T08:00:30", offset=1, limit=1)
    assert (late.total, late.by_camera) == (3, {"<b>hall": 3})
    assert [(person.id, [seen.key for seen in person.appearances]) for person in late] == [(2, everyone[2][1:])]
    with pytest.raises(InputError, match="no camera"):
        index.people(camera="roof")


def test_an_index_with_no_stored_people_lists_them_without_writing(index):
    stored = keys(index)
    with sqlite3.connect(index.folder / "index.sqlite") as connection:
        connection.executescript("DELETE FROM members; DELETE FROM grouping; DELETE FROM last_person")
    assert keys(Index(index.folder)) == stored
    assert connection.execute("SELECT count(*) FROM members").fetchone() == (0,)
    connection.close()
    assert index.forget(2, expected=stored[2]) == 2


def test_splits_and_merges_outlast_regrouping(dldp, index):
    before = keys(index)
    (split,) = dldp("people", index=index.folder, person=1, split=before[1][1], json=True).json()["people"]
    assert split["person"] == 4
    index.split_person(2, before[2][1])
    assert index.merge_people([4, 2]).id == 2
    assert dldp("people", index=index.folder, regroup=True).status == 0
    assert keys(index) == {1: before[1][:1], 2: [before[2][0], before[1][1]], 3: before[3], 5: before[2][1:]}
    assert index.person(4).id == 2
    assert "merged into person 2" in dldp("forget", index=index.folder, person=4, yes=True).err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"merge": "1,2"}, "in view together"),
        ({"merge": "1,2"}, "person 1 (gate 2026-05-17 "),
        ({"merge": "1,1"}, "two or more"),
        ({"merge": "1,2", "camera": "gate"}, "does not apply"),
        ({"person": 10**30}, "has no person"),
        ({"split": "x"}, "needs --person"),
        ({"split": "x", "person": 1}, "no appearance of person 1"),
        ({"csv": __file__}, "is not a table of people"),
    ],
)
def test_a_refusal_changes_nothing(dldp, index, flags, message):
    before, outcome = keys(index), dldp("people", index=index.folder, **flags)
    assert outcome.status == 2 and message in outcome.err
    assert keys(index) == before


def test_the_table_csv_and_report(dldp, index, footage, tmp_path):
    add(index, footage, "=yard")
    for _ in range(2):  # They may replace their own earlier files.
        outcome = dldp("people", index=index.folder, csv=tmp_path / "people.csv", report=tmp_path / "people.html")
        assert outcome.status == 0 and "About 3 people in 9 appearances." in outcome.out
    rows = list(csv.DictReader((tmp_path / "people.csv").read_text().splitlines()))
    assert [(row["person"], row["camera"]) for row in rows[:3]] == [("1", "gate"), ("1", "<b>hall"), ("1", "'=yard")]
    assert rows[1]["first_clock"].startswith("2026-05-17T08:01:0")
    page = (tmp_path / "people.html").read_text()
    assert page.count("<img") == 9 and "estimates" in page and "Timeline" in page and "<b>hall" not in page


def test_forget_asks_first_and_leaves_what_the_user_names(dldp, index, footage, monkeypatch):
    before = keys(index)
    with index.snapshot() as database:
        crop = database.appearance_by_key(before[2][0]).crop
    for answers, status in (("", 2), ("no\n", 2), ("7\nyes\n", 2), ("2\nyes\n", 0)):
        assert keys(index) == before
        monkeypatch.setattr("sys.stdin", io.StringIO(answers))
        outcome = dldp("forget", index=index.folder, person=2)
        assert outcome.status == status and all(key in outcome.out for key in before[2])
    assert keys(index) == before | {2: before[2][1:]}
    assert not any(crop[-200:] in path.read_bytes() for path in index.folder.glob("index.sqlite*"))
    video = footage["gate"]
    index.add(video.path, detection=DetectorSettings(detector=str(video.boxes_file), min_score=0.1))
    assert index.people(camera="gate").total == 2
    assert index.people().coverage.forgotten == 1


def test_forget_refuses_a_person_who_has_changed_and_never_reuses_an_id(index, footage):
    shown = keys(index)[3]
    with pytest.raises(InputError, match="has changed"):
        index.forget(3, expected=shown[:1])
    assert index.forget(3, expected=shown) == 2
    add(index, footage, "=yard")
    assert list(keys(index)) == [1, 2, 4]


def test_time_in_view_counts_overlapping_cameras_once():
    def seen(name, start, first, last):
        return Appearance(InputFile(Path(name), "video", name, start), first_time=first, last_time=last)

    person = Person(1, (seen("a", 100, 0, 10), seen("b", 104, 1, 3), seen("c", 108, 0, 4), seen("a", 100, 50, 51)))
    assert (person.stay, person.seconds_in_view, person.cameras) == (51, 13, ["a", "b", "c"])
    assert Person(1, (seen("a", None, 2, 3), seen("a", None, 8, 9))).stay == 7
    assert Person(1, (seen("a", None, 2, 3), seen("b", None, 8, 9))).stay is None
