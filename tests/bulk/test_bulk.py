import dataclasses
import importlib.util
import os
import signal

import numpy as np
import pytest

from dldp_tf import Embeddings, Index
from dldp_tf.index import writer
from tests.galleries import pictures_in

distributed = pytest.importorskip("distributed")
pytest.importorskip("apache_beam")

IN_PROCESS = "runner=FnApiRunner"


def assert_same_index(first, second):
    (found, vectors), (expected, expected_vectors) = first.contents(), second.contents()
    assert [dataclasses.replace(s, key=None) for s in found] == [dataclasses.replace(s, key=None) for s in expected]
    np.testing.assert_array_equal(vectors.embeddings, expected_vectors.embeddings)


def die_once_within_a_shard(marker):
    """Runs in each worker: the first to commit vectors to a shard is killed before it can report them."""
    store = writer.Writer.store

    def store_and_die(self, batch):
        store(self, batch)
        try:
            marker.touch(exist_ok=False)
        except FileExistsError:
            return
        os.kill(os.getpid(), signal.SIGKILL)

    writer.Writer.store = store_and_die


def test_worker_processes_give_the_local_index_although_one_is_killed(
    dldp, model, own_crops, video, tmp_path, monkeypatch
):
    monkeypatch.setattr(writer, "EXACT_ROWS", 10)
    (own_crops / "broken.jpg").write_bytes(b"not a picture")
    flags = {"input": [own_crops, video.path], "detector": video.boxes_file, "camera": "gate"}
    local = dldp("index", index=tmp_path / "local", **flags)
    on_loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **on_loopback) as cluster:
        with distributed.Client(cluster, set_as_default=False) as client:
            client.run(die_once_within_a_shard, tmp_path / "killed")
        bulk = dldp("bulk", index=tmp_path / "bulk", scheduler=cluster.scheduler_address, shard_size=7, **flags)
    assert (tmp_path / "killed").exists()
    assert (bulk.status, bulk.out.splitlines()[-1]) == (1, local.out.splitlines()[-1])
    assert_same_index(Index(tmp_path / "bulk", model), Index(tmp_path / "local", model))
    assert not (tmp_path / "bulk" / "shards").exists()


def test_a_stopped_job_goes_on_and_takes_in_changes(dldp, model, own_crops, tmp_path, monkeypatch):
    flags = {"input": own_crops, "index": tmp_path / "bulk", "beam_option": IN_PROCESS, "shard_size": 10}
    store = writer.Writer.store

    def stop_at_the_second_merge(self, batch):
        if self.folder == flags["index"] and self.database.count():
            raise KeyboardInterrupt
        store(self, batch)

    with monkeypatch.context() as patch:
        patch.setattr(writer.Writer, "store", stop_at_the_second_merge)
        assert dldp("bulk", **flags).status == 130
    pictures_in(own_crops)[-1].write_bytes(pictures_in(own_crops)[0].read_bytes())
    assert "14 new, 10 unchanged" in dldp("bulk", **flags).out
    (local := Index(tmp_path / "local", model)).add(own_crops)
    assert_same_index(Index(flags["index"], model), local)


def test_embeddings_equal_the_local_ones(dldp, model, own_crops, tmp_path):
    flags = {"input": own_crops, "output": tmp_path / "all.npz", "beam_option": IN_PROCESS, "shard_size": 10}
    (own_crops / "broken.jpg").write_bytes(b"not a picture")
    assert "broken.jpg" in dldp("bulk", **flags).err
    (own_crops / "broken.jpg").unlink()
    assert dldp("bulk", **flags).status == 0
    found, expected = Embeddings.load(flags["output"]), model.embed_folder(own_crops)
    assert (found.paths.tolist(), found.domain.tolist()) == (expected.paths.tolist(), expected.domain.tolist())
    np.testing.assert_allclose(found.embeddings, expected.embeddings, atol=1e-6)
    assert {path.name for path in tmp_path.iterdir()} == {"crops", "all.npz"}


def test_missing_pieces_get_a_message(dldp, crops, tmp_path, monkeypatch):
    assert "--scheduler" in dldp("bulk", input=crops, index=tmp_path).err
    assert "either --index" in dldp("bulk", input=crops, beam_option=IN_PROCESS).err
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert 'pip install ".[bulk]"' in dldp("bulk", input=crops, index=tmp_path, beam_option=IN_PROCESS).err
    assert 'pip install ".[serve]"' in dldp("serve").err
