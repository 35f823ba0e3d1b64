import contextlib
import csv
import io
import shutil
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from dldp_tf import Index, InputError
from dldp_tf.detection.loading import DetectorSettings
from dldp_tf.serving import app, search_routes
from tests.galleries import model_like, pictures_in, wait_for
from tests.serving.test_protocol import MODEL, PREDICT, b64


@pytest.fixture
def index(model, crops, tmp_path, monkeypatch):
    monkeypatch.setattr(app, "_POLL_SECONDS", 0.05)
    index = Index(tmp_path / "index", model)
    index.add(crops, camera="=gate", start="2026-05-17T08:00:00+00:00")
    return index


def search(client, *query, **options):
    return client.post("/api/search", json={"query": query, **options}).raise_for_status().json()


@contextlib.contextmanager
def under_load(request):
    """Repeats a request from two threads, and yields the replies so far. Any failure fails the test."""
    replies, stop = [], threading.Event()

    def repeat():
        while not stop.wait(0.01):
            replies.append(request())

    with ThreadPoolExecutor(2) as threads:
        running = [threads.submit(repeat) for _ in range(2)]
        try:
            wait_for(lambda: replies)
            yield replies
        finally:
            stop.set()
            for thread in running:
                thread.result()


def test_the_server_answers_as_the_command_does(serve, dldp, index, crops):
    client, query = serve(index=index.folder), pictures_in(crops)[5]
    matches = search(client, b64(query), top_k=4)["matches"]
    again = search(client, {"match": matches[0]["id"]}, top_k=4)["matches"]
    assert again == matches
    for match in matches:
        assert match.pop("thumbnail").startswith("data:image/jpeg")
        del match["id"]
    assert matches == dldp("search", query=query, gallery=index.folder, top_k=4, json=True).json()["matches"]
    table = client.post("/api/search.csv", json={"query": [b64(query)], "top_k": 4}).content.decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(table)))
    assert [(row["path"], float(row["score"])) for row in rows] == [(m["path"], m["score"]) for m in matches]
    assert rows[0]["camera"] == "'=gate"


def test_bad_searches_get_a_message(serve, index, crops):
    client, query = serve(index=index.folder), b64(pictures_in(crops)[0])
    for body, status, message in [
        ({"query": []}, 400, "query"),
        ({"query": [{"path": str(pictures_in(crops)[0])}]}, 400, "path"),
        ({"query": [query], "top_k": 5000}, 400, "top_k"),
        ({"query": [query], "since": "soon"}, 400, "since"),
        ({"query": [query], "camera": ["yard"]}, 400, "no camera"),
        ({"query": [{**query, "box": [900, 900, 9, 9]}]}, 400, "outside"),
        ({"query": [{"match": "00000000-1"}]}, 404, "no longer"),
    ]:
        reply = client.post("/api/search", json=body)
        assert reply.status_code == status
        assert message in reply.json()["error"]


def test_a_frame_is_shown_only_while_its_source_is_unchanged(serve, index, video, crops, tmp_path):
    copy = shutil.copy(video.path, tmp_path)
    client = serve(index=index.folder)
    index.add(copy, camera="street", detection=DetectorSettings(detector=str(video.boxes_file)))
    match = search(client, b64(pictures_in(crops)[0]), camera=["street"])["matches"][0]
    address = f"/api/matches/{match['id']}/frame"
    assert Image.open(io.BytesIO(client.get(address).content)).size == (480, 270)
    shutil.copy(pictures_in(crops)[0], copy)
    assert "moved or changed" in client.get(address).json()["error"]
    index.remove(copy)
    assert "no longer" in client.get(address).json()["error"]


def test_an_index_is_served_with_its_own_model(serve, crops, other_model, tmp_path):
    Index(tmp_path / "other", other_model).add(crops)
    found = search(serve(index=tmp_path / "other"), b64(pictures_in(crops)[0]))
    assert found["matches"][0]["score"] > 0.99


def test_a_mismatched_index_is_refused_at_the_start(serve, index, other_model):
    with pytest.raises(InputError, match="--rebuild"):
        serve(str(other_model.folder), index=index.folder)


@pytest.mark.parametrize("change", ["rebuild", "move"])
def test_a_new_model_and_index_are_taken_up_without_a_dropped_request(serve, index, other_model, crops, change):
    client, query = serve(index=index.folder), pictures_in(crops)[0]
    with under_load(lambda: search(client, b64(query), top_k=1)) as replies:
        if change == "rebuild":
            Index(index.folder, other_model).rebuild()
        else:
            Index(new := index.folder.with_name("new"), other_model).add(crops / "0001")
            index.folder.rename(index.folder.with_name("old"))
            new.rename(index.folder)
        wait_for(lambda: replies[-1]["model_id"] == "other")
    assert {reply["model_id"] for reply in replies} == {index.model.model_id, "other"}
    assert {reply["matches"][0]["path"] for reply in replies} == {str(query)}
    assert client.post(PREDICT, json={"inputs": [b64(query)]}).json()["outputs"]["model_id"] == ["other"]


def test_without_an_index_the_model_folder_is_followed(serve, model, crops, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(app, "_POLL_SECONDS", 0.05)
    folder = model_like(model, tmp_path / "model", model_id="first").folder
    client, body = serve(str(folder)), {"inputs": [b64(pictures_in(crops)[0])]}
    with under_load(lambda: client.post(PREDICT, json=body).json()["outputs"]["model_id"][0]) as replies:
        (folder / "model.tflite").write_bytes(b"half a copy")
        wait_for(lambda: "Keeping the loaded model" in caplog.text)
        (folder / "saved_model" / "2").mkdir(parents=True)
        model_like(model, folder, model_id="second")
        wait_for(lambda: replies[-1] == "second")
    assert client.get(MODEL).json()["model_version_status"][0]["version"] == "2"


def case_of(client, *query, confirmed):
    reply = client.post("/api/case", json={"query": query, "confirmed": [match["id"] for match in confirmed]})
    with zipfile.ZipFile(io.BytesIO(reply.raise_for_status().content)) as case:
        rows = csv.DictReader(case.read("case/matches.csv").decode("utf-8-sig").splitlines())
        columns = "path", "judged_by", "rank", "score", "same_person"
        return [[row[name] for name in columns] for row in rows], case.read("case/report.html").decode()


def test_a_case_gives_what_the_model_said_before_the_user_confirmed(serve, index, crops):
    client, query = serve(index=index.folder), b64(pictures_in(crops)[0])
    first, *_, last = search(client, query, top_k=24)["matches"]
    rows, report = case_of(client, query, confirmed=[last, first])
    assert rows == [
        [first["path"], "user", "1", str(first["score"]), "True"],
        [last["path"], "user", "24", str(last["score"]), "False"],
    ]
    assert "(also by the model)" in report
    assert "(not by the model)" in report
    assert report.count("<td>user</td>") == 2  # both are on the route
    filtered = client.post("/api/case", json={"query": [query], "confirmed": [last["id"]], "camera": ["=gate"]})
    assert filtered.status_code == 400


def test_a_case_makes_up_no_rank_or_score(serve, index, crops, monkeypatch):
    client, query = serve(index=index.folder), b64(pictures_in(crops)[0])
    last = search(client, query, top_k=24)["matches"][-1]
    monkeypatch.setattr(search_routes, "_MOST_MATCHES", 5)
    for pictures in ([query], [], [{"match": last["id"]}]):
        rows, report = case_of(client, *pictures, confirmed=[last])
        assert rows == [[last["path"], "user", "", "", ""]]
        assert "no score" in report
        assert "by the model" not in report


def test_a_confirmed_match_is_not_scored_against_itself(serve, index, crops):
    client, query = serve(index=index.folder), b64(pictures_in(crops)[0])
    body = {"confirmed": [search(client, query, top_k=24)["matches"][-1]["id"]], "top_k": 24}
    found = search(client, query, **body)
    listed = [(m["score"], m["same_person"]) for m in found["matches"] + found["route"] if m.get("confirmed")]
    assert listed == [(None, None)] * 2
    table = client.post("/api/search.csv", json={"query": [query], **body}).content.decode("utf-8-sig")
    rows = csv.DictReader(table.splitlines())
    assert [(row["score"], row["same_person"]) for row in rows if row["judged_by"] == "user"] == [("", "")]


def test_a_search_says_what_it_did_not_cover(serve, index, scenes):
    index.add(picture := pictures_in(scenes.path)[0])
    found = search(serve(index=index.folder), {**b64(picture), "box": [0, 0, 50, 100]}, since="2026-05-17")
    assert (found["gallery"], found["not_covered"]["no_clock"]) == (24, 1)
    assert "clock" in found["not_covered_text"]
