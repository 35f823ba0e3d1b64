import html
import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import dldp_tf
from dldp_tf.data.boxes import cut_out, iou
from dldp_tf.index.filters import Filters
from dldp_tf.ingest import reading
from dldp_tf.search.reranking import RerankSettings, expert_scorer
from dldp_tf.search.wording import zone_text
from dldp_tf.video.decoding import open_video
from tests.galleries import model_like, pictures_in, threshold_at


def scores_by_path(found):
    return {match["path"]: match["score"] for match in found["matches"]}


def box_flag(box):
    return ",".join(map(str, box))


def person_at(boxes, match):
    overlaps = iou(np.array([match["box"]]), np.array(list(boxes.values()), float))[0]
    assert overlaps.max() > 0.9
    return list(boxes)[overlaps.argmax()]


def test_a_folder_is_ranked_by_the_probes_own_expert(dldp, model, crops, monkeypatch):
    monkeypatch.setitem(reading._BATCH_SIZES, "crop", 5)
    paths = pictures_in(crops)
    expected = dldp_tf.similarity(model.embed(paths[7]), model.embed(paths))[0]
    found = dldp("search", query=paths[7], gallery=crops, top_k=8, json=True).json()
    best = np.argsort(-expected)[:8]
    assert [match["path"] for match in found["matches"]] == [str(paths[row]) for row in best]
    assert [match["score"] for match in found["matches"]] == pytest.approx(expected[best], abs=1e-5)
    assert set(found["matches"][0]) == {"path", "score", "same_person"}
    assert found["gallery"] == 24


def test_several_pictures_are_pooled(dldp, model, crops):
    paths = pictures_in(crops)
    expected = dldp_tf.similarity(model.embed(paths[:4]).pooled(), model.embed(paths))[0]
    for query in (paths[:4], paths[0].parent):
        found = scores_by_path(dldp("search", query=query, gallery=crops, top_k=99, json=True).json())
        assert [found[str(path)] for path in paths] == pytest.approx(expected, abs=1e-5)


def test_reranking_orders_the_matches(dldp, model, crops):
    paths = pictures_in(crops)
    vectors = model.embed(paths).embeddings[:, model.embed(paths[0]).domain[0]]
    expected = expert_scorer(vectors[:1], vectors, RerankSettings(rerank=True, rerank_k1=4))(np.array([0]))[0]
    found = dldp("search", query=paths[0], gallery=crops, top_k=5, rerank=True, rerank_k1=4, json=True).json()
    assert [match["score"] for match in found["matches"]] == pytest.approx(np.sort(expected)[::-1][:5], abs=1e-4)


def test_same_person_follows_the_models_calibration(dldp, model, crops, tmp_path):
    flags = {"query": pictures_in(crops)[0], "gallery": crops, "top_k": 6, "json": True}
    plain = dldp("search", model=model_like(model, tmp_path / "plain", threshold=None).folder, **flags).json()[
        "matches"
    ]
    assert {match["same_person"] for match in plain} == {None}
    threshold = threshold_at(model, (plain[2]["score"] + plain[3]["score"]) / 2)
    judged = dldp("search", model=model_like(model, tmp_path / "judged", threshold=threshold).folder, **flags).json()
    assert [match["same_person"] for match in judged["matches"]] == [True] * 3 + [False] * 3


def test_a_search_of_crops_imports_nothing_heavy(crops):
    script = "import sys; from dldp_tf.cli.main import main; main(sys.argv[1:]); print(*sys.modules, file=sys.stderr)"
    flags = ["search", f"--query={pictures_in(crops)[0]}", f"--gallery={crops}", "--json"]
    ran = subprocess.run([sys.executable, "-c", script, *flags], capture_output=True, text=True, check=True)
    assert len(json.loads(ran.stdout)["matches"]) == 10
    assert not {"tensorflow", "keras", "faiss", "av", "scipy", "sklearn", "jinja2"} & set(ran.stderr.split())


def test_scenes_give_one_row_for_each_person_with_a_box(dldp, scenes):
    scene, people = pictures_in(scenes.path)[3], scenes.boxes[3]
    person, box = max(people.items(), key=lambda item: item[1][2])
    flags = {"gallery": scenes.path, "scenes": True, "detector": scenes.boxes_file, "top_k": 99, "json": True}
    matches = dldp("search", query=scene, box=box_flag(box), **flags).json()["matches"]
    assert len(matches) == sum(map(len, scenes.boxes))
    assert matches[0]["path"] == str(scene)
    assert person_at(people, matches[0]) == person


def test_a_video_gives_one_row_for_each_appearance(dldp, video, tmp_path):
    frame = open_video(video.path).frame(10).pixels
    Image.fromarray(cut_out(frame, video.boxes[9][1])).save(tmp_path / "query.png")
    flags = {"gallery": video.path, "detector": video.boxes_file, "report": tmp_path / "found.html", "json": True}
    matches = dldp("search", query=tmp_path / "query.png", **flags).json()["matches"]
    people = [person_at(video.boxes[match["frame"] - 1], match) for match in matches]
    assert sorted(people) == [1, 2, 3]
    assert people[0] == 1
    for person, match in zip(people, matches, strict=True):
        seen = [number / 10 for number, boxes in enumerate(video.boxes) if person in boxes]
        assert match["time"] == pytest.approx((match["frame"] - 1) / 10)
        assert (match["first_time"], match["last_time"]) == pytest.approx((seen[0], seen[-1]), abs=0.45)
    report = (tmp_path / "found.html").read_text()
    assert "Timeline" in report
    assert report.count("in its frame") == 3


def test_a_folder_of_frames_is_one_video(dldp, video, crops, tmp_path):
    for frame in open_video(video.path).frames():
        Image.fromarray(frame.pixels).save(tmp_path / f"{frame.number}.jpg")
    flags = {"gallery": tmp_path, "frames": True, "frame_rate": 10, "detector": video.boxes_file, "json": True}
    matches = dldp("search", query=pictures_in(crops)[0], **flags).json()["matches"]
    assert sorted(person_at(video.boxes[match["frame"] - 1], match) for match in matches) == [1, 2, 3]


def test_scenes_taken_as_crops_get_a_warning(dldp, crops, scenes, caplog):
    dldp("search", query=pictures_in(crops)[0], gallery=crops)
    assert not caplog.text
    dldp("search", query=pictures_in(crops)[0], gallery=scenes.path)
    assert "--scenes" in caplog.text


def test_unreadable_files_are_named_and_the_rest_is_searched(dldp, own_crops, caplog):
    query = pictures_in(own_crops)[0]
    (own_crops / "broken.jpg").write_bytes(b"not a picture")
    outcome = dldp("search", query=query, gallery=own_crops)
    assert outcome.status == 1
    assert str(query) in outcome.out.splitlines()[0]
    assert "broken.jpg" in outcome.out.splitlines()[-1]
    assert "broken.jpg" in caplog.text


def test_file_names_stay_text(dldp, crops, tmp_path):
    (gallery := tmp_path / "gallery").mkdir()
    names = ['<img src=x onerror="alert(1)">.jpg', "\x1b[2Jclear.jpg", os.fsdecode(b"caf\xe9.jpg")]
    for name in names:
        shutil.copy(pictures_in(crops)[0], gallery / name)
    flags = {"query": pictures_in(crops)[0], "gallery": gallery}
    outcome = dldp("search", report=tmp_path / "found.html", **flags)
    report = (tmp_path / "found.html").read_text()
    assert "\x1b" not in outcome.out
    assert names[0] not in report
    assert names[0] in html.unescape(report)
    assert set(scores_by_path(dldp("search", json=True, **flags).json())) == {str(gallery / name) for name in names}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"query": "nobody.jpg"}, "nobody.jpg"),
        ({"gallery": "nowhere"}, "nowhere does not exist"),
        ({"gallery": "empty"}, "holds no pictures or videos"),
        ({"gallery": "notes.txt"}, "could be read"),
        ({"top_k": 0}, "top_k is 0"),
        ({"box": "1,2,3"}, "x,y,width,height"),
        ({"box": "a,b,c,d"}, "x,y,width,height"),
        ({"box": "0,0,nan,9"}, "x,y,width,height"),
        ({"box": "900,900,20,50"}, "outside"),
        ({"box": ["0,0,9,9", "0,0,9,9"]}, "one box for each"),
        ({"camera": "gate"}, "not an index"),
        ({"since": "yesterday"}, 'since is "yesterday"'),
        ({"since": "2026-02-01", "until": "2026-01-01"}, "after until"),
        ({"report": "notes.txt"}, ".html"),
        ({"scenes": True, "detector": "missing"}, 'detector is "missing"'),
    ],
)
def test_bad_input_gets_one_message(dldp, crops, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.txt").write_text("notes")
    outcome = dldp("search", **{"query": pictures_in(crops)[0], "gallery": crops, **flags})
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err


@pytest.fixture(scope="module")
def indexed(model, crops, tmp_path_factory):
    """Two people have a camera and a clock; the others have neither."""
    index = dldp_tf.Index(tmp_path_factory.mktemp("search") / "index", model)
    index.add(crops / "0001", camera="gate", start="2026-05-17T09:00:00")
    index.add(crops / "0002", camera="hall", start="2026-05-17T10:00:00")
    index.add(crops / "0003")
    return index.folder


@pytest.mark.parametrize(
    ("gallery", "flags"),
    [
        ("index", {"min_score": 0.5}),
        ("index", {"scenes": True}),
        ("index", {"frame_rate": 5}),
        ("index", {"lost_seconds": 3}),
        ("crops", {"min_score": 0.5}),
        ("crops", {"rotate": 90}),
        ("crops", {"rerank_k1": 5}),
        ("crops", {"clip_ranks": 1}),
        ("crops", {"blur": False}),
    ],
)
def test_a_flag_that_would_change_nothing_is_refused(dldp, crops, indexed, gallery, flags):
    outcome = dldp("search", query=pictures_in(crops)[0], gallery={"index": indexed, "crops": crops}[gallery], **flags)
    assert (outcome.status, outcome.out) == (2, "")
    assert f"--{next(iter(flags))} does not apply" in outcome.err


def test_a_report_replaces_only_a_report(dldp, crops, tmp_path):
    flags = {"query": pictures_in(crops)[0], "gallery": crops / "0001", "report": tmp_path / "found.html"}
    assert dldp("search", **flags).status == dldp("search", **flags).status == 0
    flags["report"].write_text("<p>My own page")
    assert dldp("search", **flags).status == 2
    assert flags["report"].read_text() == "<p>My own page"


def test_every_output_names_its_filters_and_what_they_could_not_cover(dldp, crops, indexed, tmp_path):
    flags = {"query": pictures_in(crops)[0], "gallery": indexed, "since": "2026-05-17T09:30", "camera": "hall"}
    shown = dldp("search", report=tmp_path / "found.html", **flags).out
    report = html.unescape((tmp_path / "found.html").read_text())
    for text in (shown, report):
        assert f"on hall from 2026-05-17 09:30:00 {zone_text(Filters(since=flags['since']).period()[0])}" in text
        assert "as they have no clock: 4." in text
    assert "no identification" in report
    assert "Time zone" in report
    found = dldp("search", json=True, **flags).json()
    assert (found["not_covered"]["no_clock"], found["gallery"]) == (4, 4)
    assert found["filters"] == {"camera": ["hall"], "since": "2026-05-17T09:30"}
    assert all(isinstance(match["person"], int) for match in found["matches"])


def test_files_that_were_passed_over_are_named(dldp, own_crops):
    (own_crops / "recording.xyz").write_bytes(b"of a kind unknown")
    flags = {"query": pictures_in(own_crops)[0], "gallery": own_crops}
    assert "recording.xyz" in dldp("search", **flags).out
    found = dldp("search", json=True, **flags)
    assert found.status == 0
    assert str(own_crops / "recording.xyz") in found.json()["not_covered"]["passed_over"]


def test_the_query_may_be_a_moment_in_a_video(dldp, crops, video, tmp_path):
    Image.fromarray(open_video(video.path).frame(10).pixels).save(tmp_path / "frame.png")
    flags = {"gallery": crops, "box": box_flag(video.boxes[9][1]), "json": True}
    expected = dldp("search", query=tmp_path / "frame.png", **flags).json()["matches"]
    assert dldp("search", query=video.path, at="0:00.92", rotate=0, **flags).json()["matches"] == expected
    for moment, message in (({}, "one --at"), ({"at": "noon"}, "1:02.5"), ({"at": "9:00"}, "no frame at 540")):
        assert message in dldp("search", query=video.path, **moment, **flags).err


def test_clips_are_handed_over_by_rank(dldp, crops, video, tmp_path):
    flags = {"query": pictures_in(crops)[0], "gallery": video.path, "detector": video.boxes_file}
    assert dldp("search", clips=tmp_path / "case", clip_ranks=2, **flags).status == 0
    assert [path.name[:3] for path in (tmp_path / "case").glob("*.mp4")] == ["002"]
    assert re.findall(r'<article id="match-(\d+)"', (tmp_path / "case" / "report.html").read_text()) == ["2"]
    assert "elsewhere" in dldp("search", clips=tmp_path / "case", report=tmp_path / "case" / "x.html", **flags).err
