"""What the first release stored opens in this one."""

import contextlib
import dataclasses
import json
import os
import shutil
import sqlite3
import subprocess
import sys

import numpy as np
import pytest

import dldp_tf
from dldp_tf import Embeddings, Index
from dldp_tf.index import migrations
from dldp_tf.index.writer import writing
from tests.galleries import RELEASED, appearances_in, pictures_in, stored_bytes, traces_in

KILLED_MIGRATION = """
import itertools, os, sqlite3, sys
from dldp_tf.index.migrations import migrate

connection = sqlite3.connect(sys.argv[1], isolation_level=None)
connection.execute("PRAGMA cache_size = 1")  # so that unfinished work reaches the disk
count = itertools.count()
connection.set_trace_callback(lambda _: next(count) == int(sys.argv[2]) and os.kill(os.getpid(), 9))
migrate(connection)
"""


@pytest.fixture
def old(tmp_path):
    return Index(shutil.copytree(RELEASED / "index", tmp_path / "index"))


@pytest.fixture
def footage(tmp_path):
    return shutil.copytree(RELEASED / "footage", tmp_path / "footage")


def sql(index, query):
    with contextlib.closing(sqlite3.connect(index.folder / "index.sqlite")) as connection:
        return connection.execute(query).fetchall()


def assert_whole(index):
    """Against what the release itself answered, and against its tables read with plain SQL."""
    expected = json.loads((RELEASED / "matches.json").read_text())
    found, embeddings = index.contents()
    scores = dldp_tf.similarity(index.model.embed(pictures_in(RELEASED / "footage" / "crops")[0]), embeddings)[0]
    assert sorted(scores, reverse=True) == pytest.approx([match["score"] for match in expected], abs=0.02)
    fields = "path", "box", "frame", "time", "track", "first_time", "last_time", "camera"
    listed = ([seen.as_json() for seen in found], expected)
    now, then = (sorted(json.dumps([row.get(name) for name in fields]) for row in rows) for rows in listed)
    assert now == then
    assert [seen.source.start for seen in found if seen.source.camera == "gate"] == [1779006600] * 2
    with contextlib.closing(sqlite3.connect(f"file:{RELEASED}/index/index.sqlite?immutable=1", uri=True)) as released:
        crops = [row[0] for row in released.execute("SELECT picture FROM crops ORDER BY appearance, rowid")]
    assert [crop for seen in found for crop in seen.crops] == crops
    assert [path.name for path in index.coverage().half_read.paths] == ["half.mp4"]
    assert len(index.search(crops[0], top_k=99)) == len(expected)


@pytest.mark.parametrize("name", ["default", "accurate"])
def test_the_bundled_models_still_give_the_golden_embeddings(name):
    found = dldp_tf.load(name).embed_folder(RELEASED / "footage" / "crops")
    goldens = map(Embeddings.load, RELEASED.parent.rglob("golden-*.npz"))
    (golden,) = (stored for stored in goldens if stored.model_id == found.model_id)
    assert found.paths.tolist() == golden.paths.tolist()
    assert np.einsum("nkd,nkd->nk", found.embeddings, golden.embeddings).min() > 0.999


def test_an_old_model_gives_its_old_embeddings(tiny_model):
    stored = Embeddings.load(RELEASED / "embeddings.npz")
    found = tiny_model.embed_folder(RELEASED / "footage" / "crops")
    assert (found.model_id, stored.embeddings.shape) == (stored.model_id, (6, 2, 16))
    assert np.einsum("nkd,nkd->nk", found.embeddings, stored.embeddings).min() > 0.999


def test_an_old_index_is_read_without_a_change_and_is_the_same_once_migrated(old):
    before = stored_bytes(old.folder)
    assert_whole(old)
    assert stored_bytes(old.folder) == before
    with writing(old.folder):
        pass
    assert sql(old, "PRAGMA user_version") == [(migrations.FORMAT_VERSION,)]
    assert_whole(old)


def test_an_old_index_opens_from_a_read_only_folder(old):
    for path in [old.folder, *old.folder.rglob("*")]:
        path.chmod(0o555 if path.is_dir() else 0o444)
    # Permissions bind root only once it has given up the right to override them.
    bound = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    if bound and not shutil.which(bound[0]):
        pytest.skip("root can write anywhere")
    query = pictures_in(RELEASED / "footage" / "crops")[0]
    search = "dldp_tf.cli.search", f"--gallery={old.folder}", f"--query={query}", "--json", "--top_k=99"
    before = stored_bytes(old.folder)
    assert subprocess.run([*bound, "touch", old.folder / "x"], capture_output=True, check=False).returncode
    printed = subprocess.run([*bound, sys.executable, "-m", *search], stdout=subprocess.PIPE, check=True).stdout
    assert len(json.loads(printed)["matches"]) == len(old)
    assert stored_bytes(old.folder) == before


@pytest.mark.parametrize("statements", [8, 36])
def test_a_kill_during_the_migration_loses_nothing(old, statements):
    command = [sys.executable, "-c", KILLED_MIGRATION, old.folder / "index.sqlite", str(statements)]
    assert subprocess.run(command, check=False).returncode == -9
    assert sql(old, "PRAGMA user_version") == [(1,)]
    assert_whole(old)
    with writing(old.folder):
        pass
    assert_whole(old)


def test_a_migrated_index_has_the_tables_of_a_new_one(old, site, crops):
    site.add(pictures_in(crops)[0])
    with writing(old.folder):
        pass
    query = "SELECT m.name, c.* FROM sqlite_master m LEFT JOIN pragma_table_info(m.name) c ORDER BY 1, 2"
    assert sql(old, query) == sql(site, query)


def test_old_files_are_known_at_their_new_place_and_read_again_only_if_asked(dldp, old, footage):
    keys = [seen.key for seen in appearances_in(old)]
    add = {"index": old.folder, "input": [footage / "crops", footage / "scenes", footage / "whole.mp4"]}
    assert "0 new, 11 moved" in dldp("index", **add).out
    assert "0 new, 11 unchanged" in dldp("index", **add).out
    assert [seen.key for seen in appearances_in(old)] == keys
    again = {"index": old.folder, "input": footage / "whole.mp4", "detector": footage / "whole.txt"}
    assert "1 replaced" in dldp("index", **again).out
    assert "1 unchanged" in dldp("index", **again).out
    (video,) = [source for source in old.sources() if source.path.name == "whole.mp4"]
    assert (video.settings["frame_rate"], video.camera, video.start) == (5, "gate", 1779006600)


def test_an_old_half_read_video_goes_on(old, footage, monkeypatch):
    from dldp_tf.detection.box_files import read_boxes
    from dldp_tf.ingest import detectors

    monkeypatch.setattr(detectors, "load_detector", lambda _: read_boxes(footage / "half.txt"))
    keys = [seen.key for seen in appearances_in(old)]
    old.add(footage / "half.mp4")
    found = appearances_in(old)
    assert [seen.key for seen in found[: len(keys)]] == keys
    assert sorted(seen.track for seen in found if seen.source.camera == "hall") == [1, 2, 3]
    assert not old.coverage().half_read


def test_a_person_forgotten_in_an_old_index_stays_out(dldp, old, footage):
    gone, kept = (seen for seen in appearances_in(old) if seen.source.camera == "gate")
    ((checkpoint,),) = sql(old, "SELECT resume FROM sources WHERE resume NOTNULL")
    traces = [gone.crops[0][700:740], checkpoint[-1000:-960]]
    assert traces_in(old.folder, traces) == traces
    assert old.erase([gone.key]) == 1
    assert not traces_in(old.folder, traces)
    dldp("index", index=old.folder, input=footage / "whole.mp4", detector=footage / "whole.txt")
    assert [seen.first_time for seen in appearances_in(old) if seen.source.camera == "gate"] == [kept.first_time]


def test_pruning_mends_a_folder_that_the_release_held_twice(old, footage):
    old.add([footage / "crops", footage / "scenes", footage / "whole.mp4"])
    with writing(old.folder) as writer, writer.changing() as database:
        database.run("UPDATE sources SET path = ? WHERE resume NOTNULL", (os.fsencode(footage / "half.mp4"),))
        database.put_source(dataclasses.replace(old.sources()[0], path=footage.with_name("before") / "a.jpg"), None)
    assert (old.prune(), len(old.sources())) == (1, 12)


def test_asking_what_it_holds_changes_only_an_index_too_large_for_a_search_to_learn(dldp, old, monkeypatch):
    assert "14 appearances" in dldp("index", index=old.folder).out
    assert sql(old, "PRAGMA user_version") == [(1,)]
    monkeypatch.setattr("dldp_tf.index.store.EXACT_ROWS", 10)
    assert "14 appearances" in dldp("index", index=old.folder).out
    assert sql(old, "PRAGMA user_version") == [(migrations.FORMAT_VERSION,)]
