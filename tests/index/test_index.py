import contextlib
import dataclasses
import functools
import os
import shutil
import sqlite3
from datetime import datetime

import numpy as np
import pytest

import dldp_tf
from dldp_tf import Index, InputError
from dldp_tf.detection.loading import DetectorSettings
from dldp_tf.index import writer
from dldp_tf.index.database import Database
from dldp_tf.index.segments import SegmentFiles
from dldp_tf.tracking import appearances
from tests.galleries import interrupted_after, model_like, pictures_in, stored_bytes, threshold_at


@pytest.fixture
def index(model, tmp_path):
    return Index(tmp_path / "index", model)


def rows(index):
    found, embeddings = index.contents()
    return [dataclasses.replace(seen, key=None) for seen in found], embeddings.embeddings.tolist()


def test_an_index_filled_bit_by_bit_answers_as_the_files_do(dldp, index, crops, scenes, video):
    inputs = [(crops, {}), (scenes.path, {"scenes": True, "detector": scenes.boxes_file})]
    inputs.append((video.path, {"detector": video.boxes_file}))
    search = functools.partial(dldp, "search", query=pictures_in(crops)[0], top_k=99, json=True)
    expected = []
    for place, flags in inputs:
        assert dldp("index", index=index.folder, input=place, **flags).status == 0
        expected += search(gallery=place, **flags).json()["matches"]
    expected.sort(key=lambda match: -match["score"])
    found = search(gallery=index.folder).json()["matches"]
    assert [match.pop("score") for match in found] == pytest.approx([m.pop("score") for m in expected], abs=1e-5)
    verdicts = {"same_person": None, "person": None}
    assert [match | verdicts for match in found] == [match | verdicts for match in expected]


def test_adding_again_changes_nothing(index, own_crops, monkeypatch):
    assert index.add(own_crops).new == 24
    before = stored_bytes(index.folder)
    monkeypatch.chdir(own_crops)
    assert index.add(".").unchanged == 24
    assert stored_bytes(index.folder) == before
    added = index.add([".", pictures_in(own_crops)[0], "0001/../0002"])
    assert (added.new, added.unchanged, added.appearances) == (0, 24, 0)
    os.utime(pictures_in(own_crops)[0], (1, 1))
    assert index.add(own_crops).unchanged == 24


def test_a_changed_file_is_replaced_even_with_its_size_and_time_kept(index, own_crops):
    changed, other = pictures_in(own_crops)[0], pictures_in(own_crops)[-1]
    changed.write_bytes(changed.read_bytes().ljust(20_000, b"\0"))
    index.add(own_crops, camera="gate")
    stat = changed.stat()
    changed.write_bytes(other.read_bytes().ljust(20_000, b"\0"))
    os.utime(changed, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    added = index.add(own_crops)
    assert (added.replaced, added.unchanged, len(index)) == (1, 23, 24)
    assert {match.path for match in index.search(other, 2, camera="gate")} == {changed, other}


def test_unreadable_files_are_skipped_and_the_last_line_says_so(dldp, index, own_crops, caplog):
    (own_crops / "broken.jpg").write_bytes(b"not a picture")
    (own_crops / "gone.jpg").symlink_to("nowhere")
    outcome = dldp("index", index=index.folder, input=own_crops)
    assert (outcome.status, len(index)) == (1, 24)
    assert "Skipped as unreadable: 2" in outcome.out.splitlines()[-1]
    assert "broken.jpg" in caplog.text
    assert "gone.jpg" in caplog.text


def test_another_models_vectors_are_refused(dldp, index, crops, other_model):
    query = pictures_in(crops)[0]
    index.add(query)
    for outcome in (
        dldp("index", index=index.folder, input=crops, model=other_model.folder),
        dldp("search", gallery=index.folder, query=query, model=other_model.folder),
    ):
        assert outcome.status == 2
        assert "--rebuild" in outcome.err
    with pytest.raises(InputError, match="other"):
        index.search(other_model.embed(query))
    assert len(index) == 1


def test_an_index_uses_its_own_model_unless_another_is_named(dldp, model, crops, other_model, tmp_path):
    query = pictures_in(crops)[0]
    Index(tmp_path, other_model).add(query)
    assert dldp("index", index=tmp_path, input=crops).status == 0
    assert dldp("search", gallery=tmp_path, query=query, json=True).json()["matches"][0]["score"] > 0.99
    assert dldp("index", index=tmp_path, rebuild=True).status == 0
    assert Index(tmp_path).model.model_id == Index(tmp_path).model_id == other_model.model_id
    assert dldp("index", index=tmp_path, rebuild=True, model="default").status == 0
    assert Index(tmp_path).model.model_id == model.model_id


def test_a_rebuild_needs_no_sources_and_resumes(index, model, own_crops, scenes, video, tmp_path, monkeypatch):
    index.add(own_crops)
    index.add(scenes.path, scenes=True, detection=DetectorSettings(detector=str(scenes.boxes_file)))
    index.add(video.path, detection=DetectorSettings(detector=str(video.boxes_file)))
    found, vectors = rows(index)
    shutil.rmtree(own_crops)
    negated = model_like(model, tmp_path / "negated", model_id="negated")
    embedded = []

    def embed(pictures):
        embedded.extend(pictures)
        plain = model.embed(pictures)
        return dataclasses.replace(plain, embeddings=-plain.embeddings, model_id="negated")

    monkeypatch.setattr(writer, "_REBUILD_ROWS", 10)
    rebuilt = Index(index.folder, negated)
    negated.embed = interrupted_after(2, embed)
    with pytest.raises(KeyboardInterrupt):
        rebuilt.rebuild()
    assert rows(index) == (found, vectors)
    negated.embed = embed
    rebuilt.rebuild()
    assert len(embedded) == sum(len(seen.crops) for seen in found)
    assert rows(rebuilt)[0] == found
    np.testing.assert_allclose(rows(rebuilt)[1], -np.array(vectors), atol=1e-6)
    assert [path.name for path in (index.folder / "models").iterdir()] == ["negated"]


def test_a_video_resumes_within_the_file(index, model, video, tmp_path, monkeypatch):
    detection = DetectorSettings(detector=str(video.boxes_file))
    whole = Index(tmp_path / "whole", model)
    whole.add(video.path, detection=detection)
    monkeypatch.setattr(
        appearances, "appearance_batches", functools.partial(appearances.appearance_batches, batch_seconds=0)
    )
    store = writer.Writer.put
    monkeypatch.setattr(writer.Writer, "put", interrupted_after(36, store))
    with pytest.raises(KeyboardInterrupt):
        index.add(video.path, detection=detection)
    assert "read only in part: 1" in index.summary()
    monkeypatch.setattr(writer.Writer, "put", interrupted_after(8, store))  # too few to start over
    index.add(video.path, detection=detection)
    assert rows(index) == rows(whole)


@pytest.mark.parametrize("exact_rows", [1000, 10])
def test_removing_erases_every_trace(dldp, index, own_crops, monkeypatch, exact_rows):
    monkeypatch.setattr(writer, "EXACT_ROWS", exact_rows)
    secret = (own_crops / "0003").rename(own_crops / "secret")
    (own_crops / "0004").rename(own_crops / "secret2")
    index.add(own_crops)
    found, vectors = rows(index)
    gone = [row for row, seen in enumerate(found) if seen.source.path.parent == secret]
    traces = [f"{secret}/".encode(), *(found[row].crops[0][700:740] for row in gone)]
    if exact_rows > 24:
        traces += [np.float32(vectors[row][0]).tobytes() for row in gone]

    def traces_left():
        everything = b"".join(stored_bytes(index.folder).values())
        return [trace for trace in traces if trace in everything]

    assert len(traces_left()) >= len(traces) - 2  # a crop may straddle two pages
    shutil.rmtree(secret)
    assert dldp("index", index=index.folder, remove=secret).status == 0
    assert not traces_left()
    assert sum(len(np.load(file)) for file in index.folder.glob("segments/*/ids.npy")) == 20
    kept = [row for row in range(24) if row not in gone]
    assert rows(index) == ([found[row] for row in kept], [vectors[row] for row in kept])


def test_removing_something_unknown_removes_nothing(index, crops):
    index.add(crops)
    with pytest.raises(InputError, match="nothing was removed"):
        index.remove([crops / "0001", crops / "000"])
    assert len(index) == 24
    assert index.remove(crops) == 24
    assert index.search(pictures_in(crops)[0]) == []


def test_an_interrupted_removal_is_hidden_at_once_and_finished_by_the_next_writer(index, crops, monkeypatch):
    index.add(crops)
    query = pictures_in(crops)[0]
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(SegmentFiles, "copy", interrupted_after(0, None))
        index.remove(query)
    assert {match.path for match in index.search(query, 99)} == set(pictures_in(crops)[1:])
    index.add(pictures_in(crops)[1])
    assert sum(len(np.load(file)) for file in index.folder.glob("segments/*/ids.npy")) == 23


def test_filters_and_the_route(dldp, model, crops, video, tmp_path):
    lenient = model_like(model, tmp_path / "lenient", threshold=threshold_at(model, -0.99))
    index = Index(tmp_path / "index", lenient)
    index.add(crops / "0001", camera="yard", start="2026-05-17T09:00:00")
    index.add(crops / "0002", camera="hall", start=datetime(2026, 5, 16, 23))
    index.add(crops / "0003")
    index.add(
        video.path, camera="gate", start="2026-05-17 08:00", detection=DetectorSettings(detector=str(video.boxes_file))
    )
    flags = {"model": lenient.folder, "gallery": index.folder, "query": pictures_in(crops)[0], "top_k": 99}

    def cameras(key="matches", **filters):
        return [match.get("camera") for match in dldp("search", json=True, **flags, **filters).json()[key]]

    assert cameras("route") == ["hall"] * 4 + ["gate"] + ["yard"] * 4  # The three at the gate are in view together.
    assert sorted(cameras(camera=["gate", "hall"])) == ["gate"] * 3 + ["hall"] * 4
    assert cameras(until="2026-05-16") == ["hall"] * 4
    assert cameras(since="2026-05-17T08:30") == ["yard"] * 4
    assert cameras(since="2026-05-17T08:30", camera="gate") == []
    last_entry = max(seen.first_time or 0 for seen in rows(index)[0])
    assert cameras(since="2026-05-17T08:00", until=f"2026-05-17T08:00:{last_entry - 0.05:06.3f}") == ["gate"] * 2
    assert "its cameras are gate, hall, yard" in dldp("search", camera="gaet", **flags).err
    assert "Route:" in dldp("search", report=tmp_path / "found.html", **flags).out
    assert (tmp_path / "found.html").read_text().count('class="lane"') == 3
    assert index.add(crops / "0003", camera="gate").relabelled == 4
    assert len(index.search(flags["query"], 99, camera="gate")) == 7


def test_each_video_needs_its_own_start(index, video, tmp_path):
    for name in ("gate-20260517-080000.mp4", "gate-20260517-081000.mp4"):
        shutil.copy(video.path, tmp_path / name)
    with pytest.raises(InputError, match="2 videos"):
        index.add(tmp_path, start="2026-05-17T08:00")
    with pytest.raises(InputError, match="does not fit"):
        index.add(tmp_path, start="yard-%Y%m%d-%H%M%S")
    detection = DetectorSettings(detector=str(video.boxes_file))
    index.add(tmp_path / name, start="gate-%Y%m%d-%H%M%S", detection=detection)
    assert [source.start for source in index.sources()] == [datetime(2026, 5, 17, 8, 10).timestamp()]


def test_other_folders_and_newer_formats_are_left_alone(dldp, index, own_crops):
    before = stored_bytes(own_crops)
    assert "is not an index" in dldp("index", index=own_crops, input=own_crops).err
    assert "is not an index" in dldp("index", index=index.folder, remove=own_crops).err
    assert stored_bytes(own_crops) == before
    assert not index.folder.exists()
    index.add(own_crops)
    with contextlib.closing(sqlite3.connect(index.folder / "index.sqlite")) as database:
        database.execute("PRAGMA user_version = 999")
    assert "Upgrade" in dldp("index", index=index.folder, input=own_crops).err


def test_lost_vectors_are_reported_and_a_rebuild_restores_them(index, crops):
    index.add(crops)
    query = pictures_in(crops)[0]
    for file in index.folder.glob("segments/*/*.faiss"):
        file.write_bytes(file.read_bytes()[:100])
    with pytest.raises(InputError, match="--rebuild"):
        index.search(query)
    index.rebuild()
    assert index.search(query)[0].path == query


def test_a_reader_follows_a_segment_that_is_replaced_under_it(index, crops, monkeypatch):
    paths = pictures_in(crops)
    index.add(paths[0])
    listed = Database.segments

    def list_then_write(database):
        monkeypatch.undo()
        segments = listed(database)
        dldp_tf.Index(index.folder, index.model).add(paths[1:3])
        return segments

    monkeypatch.setattr(Database, "segments", list_then_write)
    assert {match.path for match in index.search(paths[0])} == set(paths[:3])
