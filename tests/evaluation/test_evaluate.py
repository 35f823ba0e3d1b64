import csv
import dataclasses
import json
import re
import shutil

import numpy as np
import pytest

from dldp_tf import Index, similarity
from dldp_tf.data.overlaps import source_record
from dldp_tf.data.rendered import render_dataset
from dldp_tf.data.sources import load_dataset
from dldp_tf.data.tables import read_table, write_table
from dldp_tf.evaluation.benchmark import evaluate
from dldp_tf.metrics.ranking import score_ranking
from tests import layouts

# Ann's expert ranks her gallery j x H and Bo's ranks his H; the other expert would do the opposite. Cy has no match.
TABLE = """path,person,camera,split
q/ann.jpg,ann,1,query
q/bo.jpg,<b>bo</b>,1,query
q/cy.jpg,cy,1,query
g/ann1.jpg,ann,1,gallery
g/ann.jpg,ann,2,gallery
g/bo.jpg,<b>bo</b>,2,gallery
"""
ANGLES = {
    "g/ann.jpg": (0.3, 0.1),
    "g/ann1.jpg": (0.1, 0.2),
    "g/bo.jpg": (0.2, 0.9),
    "q/ann.jpg": (0, 0),
    "q/bo.jpg": (0, 1),
    "q/cy.jpg": (2, 2),
}


@pytest.fixture
def stored(tmp_path):
    """Flags for a table and embeddings from another program, without any picture."""

    def write(rename=str, **arrays):
        angles = np.array(list(ANGLES.values()))
        defaults = {
            "paths": [rename(name) for name in ANGLES],
            "embeddings": np.stack([np.cos(angles), np.sin(angles)], axis=-1),
            "domain": [0, 0, 0, 0, 1, 0],
        }
        np.savez(tmp_path / "peer_1.npz", **defaults | arrays)
        (tmp_path / "people.csv").write_text(TABLE)
        return {"dataset": tmp_path / "people.csv", "embeddings": tmp_path / "peer_1.npz"}

    return write


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    for name in ("market1501", "mars", "ward", "prw", "prw_camera6", "cuhk_sysu"):
        layouts.make_layout(name, root)
    return root


@pytest.mark.parametrize("rename", [str, "/mnt/other/{}".format, "./{}".format, lambda name: name.replace("/", "\\")])
@pytest.mark.parametrize(("ap_rule", "expected"), [("step", 75), ("trapezoid", 62.5)])
def test_stored_embeddings_on_paper(dldp, stored, rename, ap_rule, expected):
    result = dldp("evaluate", **stored(rename), ap_rule=ap_rule, json=True).json()
    wanted = {"map": expected, "rank1": 50, "rank5": 100, "rank20": 100, "ap_rule": ap_rule, "same_person": None}
    wanted |= {"queries": 2, "skipped_queries": 1, "gallery": 3}
    assert {name: result[name] for name in wanted} == wanted


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rename": lambda name: name.replace("g/bo", "g/boo")}, "lacks 1 of the 6 test pictures, such as g/bo.jpg"),
        ({"rename": lambda name: name[2:]}, "lists ann.jpg twice"),
        ({"embeddings": np.full((6, 2, 2), np.nan)}, "NaN"),
    ],
)
def test_unfit_embeddings_are_explained(dldp, stored, change, message):
    outcome = dldp("evaluate", **stored(**change))
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err


def test_report_marks_matches_and_keeps_text_as_text(dldp, stored, tmp_path):
    for name in list(ANGLES)[1:]:
        layouts.save(tmp_path / name)
    outcome = dldp("evaluate", **stored(), report=tmp_path / "report.html")
    assert "Skipped queries have no true match" in outcome.out
    page = (tmp_path / "report.html").read_text()
    assert re.findall(r'<figure class="(\w+)"', page)[:6] == ["query", "wrong", "right", "query", "right", "wrong"]
    assert '<figure class="skipped" title="cy.jpg">' in page
    assert "&lt;b&gt;bo" in page
    assert "<b>" not in page
    assert {source[:11] for source in re.findall(r'src="([^"]*)"', page)} == {"data:image/"}


def test_several_rows_as_json_csv_and_latex(dldp, stored, tmp_path, monkeypatch):
    flags = stored()
    monkeypatch.chdir(tmp_path)
    shutil.copy("peer_1.npz", "=2&.npz")
    flags["embeddings"] = ["peer_1.npz", "=2&.npz"]
    results = dldp("evaluate", **flags, csv="t.csv", latex="t.tex", json=True).json()["results"]
    assert [(row["model"], row["map"]) for row in results] == [("peer_1.npz", 75), ("=2&.npz", 75)]
    rows = csv.DictReader((tmp_path / "t.csv").read_text().splitlines())
    assert [(row["model"], row["map"]) for row in rows] == [("peer_1.npz", "75.0"), ("'=2&.npz", "75.0")]
    assert r"=2\&.npz & people & 75.0 & 50.0 & 100.0 & 100.0 & 100.0 \\" in " ".join(
        (tmp_path / "t.tex").read_text().split()
    )
    assert dldp("evaluate", **flags, csv="t.csv", latex="t.tex").status == 0


def test_the_table_is_never_written_over(dldp, stored):
    flags = stored()
    assert "also an input" in dldp("evaluate", **flags, csv=flags["dataset"]).err
    assert flags["dataset"].read_text() == TABLE


@pytest.mark.parametrize("flag", ["report", "csv", "latex"])
def test_a_photo_is_never_written_over(dldp, stored, tmp_path, flag):
    layouts.save(tmp_path / "photo.jpg")
    photo = (tmp_path / "photo.jpg").read_bytes()
    assert dldp("evaluate", **stored(), **{flag: tmp_path / "photo.jpg"}).status == 2
    assert (tmp_path / "photo.jpg").read_bytes() == photo


@pytest.mark.parametrize(
    "flag", ["rerank_k1", "expansion_k", "atoms", "rounds", "components", "mgn_steps", "min_score", "boxes_per_image"]
)
def test_a_flag_that_would_change_nothing_is_refused(dldp, stored, flag):
    assert f"--{flag} does not apply" in dldp("evaluate", **stored(), **{flag: 5}).err


def test_a_model_its_stored_embeddings_and_the_python_api_agree(dldp, model, root, tmp_path):
    dataset = load_dataset("market1501", root)
    queries, gallery = dataset.split("query"), dataset.split("gallery")
    matrix = similarity(*(model.embed([sample.picture for sample in side]) for side in (queries, gallery)))
    expected = score_ranking(lambda rows: matrix[rows], queries, gallery).summary()
    everything = model.embed_folder(dataset.root)
    everything[~np.char.count(everything.paths, "/-1_").astype(bool)].save(tmp_path / "without junk.npz")
    direct = dldp("evaluate", dataset="market1501", data_root=root, json=True).json()
    from_file = dldp("evaluate", dataset=dataset.root, embeddings=tmp_path / "without junk.npz", json=True).json()
    assert {name: direct[name] for name in expected} == pytest.approx(expected)
    assert (from_file["map"], from_file["same_person"]) == (direct["map"], direct["same_person"])
    dataclasses.replace(everything, model_id="").save(peer := tmp_path / "peer.npz")
    both = dldp("evaluate", dataset=dataset.root, model=model.folder, embeddings=peer, json=True).json()["results"]
    assert [(row["model"], row["map"]) for row in both] == [
        (str(peer), direct["map"]),
        (str(model.folder), direct["map"]),
    ]


@pytest.mark.parametrize(
    ("name", "flags", "counts"),
    [
        ("ward", {}, (48, 0, 48)),
        ("ward", {"tracklets": True}, (24, 0, 24)),
        ("ward_video", {}, (10 * 4, 0, 8)),
        ("ward_video", {"features": "lomo"}, (10 * 4, 0, 8)),
        ("mars", {}, (8, 0, 12)),
        ("market1501", {"rerank": True, "query_expansion": True}, (8, 0, 18)),
        ("prw", {"true_boxes": True}, (4, 0, 10)),
        ("prw", {"true_boxes": True, "protocol": "later"}, (4, 0, 22)),
        ("prw_camera6", {"true_boxes": True}, (8, 0, 15)),
        ("cuhk_sysu", {"true_boxes": True}, (4, 0, 4)),
        ("cuhk_sysu", {"true_boxes": True, "protocol": "whole"}, (4, 0, 14)),
        ("cuhk_sysu", {"true_boxes": True, "protocol": "occlusion"}, (1, 0, 4)),
    ],
)
def test_each_protocol_ranks_what_it_should(dldp, root, name, flags, counts):
    result = dldp("evaluate", dataset=name, data_root=root, json=True, **flags).json()
    assert (result["queries"], result["skipped_queries"], result["gallery"]) == counts
    assert result["map"] > 60  # Everyone wears colours of their own.


def test_the_boxes_per_image_sweep(dldp, root, tmp_path):
    frames = sorted((root / "PRW-v16.04.20/frames").iterdir())
    boxes = [
        {"image_id": number, "bbox": box, "score": score}
        for number in range(len(frames))
        for box, score in (([8, 8, 16, 32], 0.2), ([32, 8, 16, 32], 0.9))
    ]
    images = [{"id": number, "file_name": frame.name} for number, frame in enumerate(frames)]
    (tmp_path / "boxes.json").write_text(json.dumps({"images": images, "annotations": boxes}))
    flags = {"detector": tmp_path / "boxes.json", "boxes_per_image": "1,2", "report": tmp_path / "report.html"}
    few, enough = dldp("evaluate", dataset="prw", data_root=root, json=True, **flags).json()["results"]
    assert (few["dataset"], few["map"], few["queries"]) == ("prw (original, 1.0 boxes per image)", 0, 4)
    assert enough["map"] > 60
    assert 'class="right"' in (tmp_path / "report.html").read_text()


def changed_model(model, folder, **fields):
    folder.mkdir()
    shutil.copy(model.folder / "model.tflite", folder)
    dataclasses.replace(model.card, **fields).write(folder)
    return folder


def test_a_model_is_refused_on_people_it_learned_from(dldp, model, root, tmp_path):
    folder = changed_model(model, tmp_path / "model", sources=[source_record(load_dataset("market1501", root))])
    assert dldp("evaluate", model=folder, dataset="market1501", data_root=root).status == 0
    for names in ("prw", "market1501,mars"):
        assert "cannot be tested on" in dldp("evaluate", model=folder, dataset=names, data_root=root).err


@pytest.mark.parametrize(("location", "false_alarms"), [(-9, 100), (9, 0)])
def test_the_models_threshold_is_applied(dldp, model, root, tmp_path, location, false_alarms):
    threshold = {"false_alarm_rate": 0.05, "experts": [{"location": location, "scale": 0.1}] * model.card.experts}
    folder = changed_model(model, tmp_path / "model", threshold=threshold)
    result = dldp("evaluate", model=folder, dataset="ward", data_root=root, json=True).json()
    hits = result["rank1"] if false_alarms else 0
    assert result["same_person"] == pytest.approx(
        {"target_false_alarms": 5, "false_alarms": false_alarms, "hits": hits}
    )


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("path,person,split\na.jpg,ann,train\nb.jpg,bo,query", "1 query and 0 gallery pictures"),
        ("path,person\na.jpg,ann\nb.jpg,bo", "none of the 2 queries has a true match"),
        ("path,camera\na.jpg,1\nb.jpg,2", "needs the person column"),
        ("path,person,tracklet\na.jpg,ann,1\nb.jpg,bo,1", 'shows both "ann" and "bo"'),
    ],
)
def test_a_table_that_cannot_be_tested_is_explained_before_any_picture_is_read(dldp, tmp_path, table, message):
    for name in ("a.jpg", "b.jpg"):
        (tmp_path / name).touch()
    (tmp_path / "people.csv").write_text(table)
    assert message in dldp("evaluate", dataset=tmp_path / "people.csv", tracklets=True).err


def test_site_rows_are_marked_and_rank_as_a_search_of_an_index_does(dldp, model, tmp_path):
    table = render_dataset(tmp_path / "people", people=16, cameras=2, pictures_per_camera=4, seed=5, test_share=1)
    write_table(table, sorted(read_table(table).samples, key=lambda sample: sample.camera))  # as they are added
    dataset = load_dataset(str(table), None)
    plain, learned = dldp("evaluate", dataset=table, site=True, json=True).json()["results"]
    assert plain == dldp("evaluate", dataset=table, json=True).json()
    assert (learned["model"], learned["saw_gallery"], plain["saw_gallery"]) == ("default + site", True, False)

    index, queries, gallery = Index(tmp_path / "site", model), dataset.split("query"), dataset.split("gallery")
    for camera in sorted({sample.camera for sample in gallery}):
        index.add([sample.picture for sample in gallery if sample.camera == camera], camera=camera)
    found = [{match.path: match.score for match in index.search(query.picture, len(gallery))} for query in queries]
    scores = np.array([[row[sample.picture] for sample in gallery] for row in found])
    searched = score_ranking(lambda rows: scores[rows], queries, gallery)
    scored = evaluate(model, dataset, site=True)
    np.testing.assert_allclose(scored.with_site.scores.best_wrong, searched.best_wrong, atol=5e-3)
    np.testing.assert_allclose(scored.with_site.scores.best_right, searched.best_right, atol=5e-3)
    assert not np.allclose(scored.scores.best_wrong, searched.best_wrong, atol=5e-3)
