import dataclasses
import importlib.util
import os
import shutil
import signal
from types import SimpleNamespace

import numpy as np
import pytest

from dldp_tf import Embeddings, Index, InputError
from dldp_tf.bulk.cluster import ClusterSettings
from dldp_tf.index import writer
from tests.galleries import pictures_in

distributed = pytest.importorskip("distributed")
pytest.importorskip("apache_beam")

IN_PROCESS = "runner=DirectRunner"


@pytest.fixture(autouse=True)
def no_prism(monkeypatch):
    """Beam's own DirectRunner would start by downloading it."""
    from apache_beam.runners.portability import prism_runner

    monkeypatch.setattr(prism_runner, "PrismRunner", lambda: pytest.fail("Beam went for its download"))


def assert_same_index(first, second):
    (found, vectors), (expected, expected_vectors) = first.contents(), second.contents()
    assert [dataclasses.replace(s, key=None) for s in found] == [dataclasses.replace(s, key=None) for s in expected]
    np.testing.assert_array_equal(vectors.embeddings, expected_vectors.embeddings)


def die_within_a_shard(marker):
    """Runs in each worker: the first to finish a shard is killed before it can report it."""
    from dldp_tf.bulk import jobs

    save = jobs.save_findings

    def save_and_die(*arguments):
        note = save(*arguments)
        try:
            marker.touch(exist_ok=False)
        except FileExistsError:
            return note
        return os.kill(os.getpid(), signal.SIGKILL)

    jobs.save_findings = save_and_die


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
            client.run(die_within_a_shard, tmp_path / "killed")
        flags |= {"scheduler": cluster.scheduler_address, "shard_size": 7, "workdir": tmp_path / "shared"}
        bulk = dldp("bulk", index=tmp_path / "bulk", **flags)
    assert (tmp_path / "killed").exists()
    assert (bulk.status, bulk.out) == (1, local.out.replace(str(tmp_path / "local"), str(tmp_path / "bulk")))
    assert_same_index(Index(tmp_path / "bulk", model), Index(tmp_path / "local", model))
    assert not any((tmp_path / "shared").iterdir())
    assert (tmp_path / "shared").stat().st_mode & 0o077 == 0


def test_a_stopped_job_goes_on_and_takes_in_changes(dldp, model, own_crops, tmp_path, monkeypatch):
    flags = {"input": own_crops, "index": tmp_path / "bulk", "beam_option": IN_PROCESS, "shard_size": 10}
    store = writer.Writer.put

    def stop_at_the_second_merge(self, *arguments):
        if self.folder == flags["index"] and self.database.count():
            raise KeyboardInterrupt
        return store(self, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(writer.Writer, "put", stop_at_the_second_merge)
        assert dldp("bulk", **flags).status == 130
    pictures_in(own_crops)[-1].write_bytes(pictures_in(own_crops)[0].read_bytes() + b"other")
    assert "14 new, 10 unchanged" in dldp("bulk", **flags).out
    (local := Index(tmp_path / "local", model)).add(own_crops)
    assert_same_index(Index(flags["index"], model), local)


def test_tracklets_and_scenes_give_the_local_index(dldp, model, own_crops, tmp_path):
    rows = [f"{path},gate,{path.parent.name}" for path in pictures_in(own_crops)]
    (table := tmp_path / "tracks.csv").write_text("\n".join(["path,camera,tracklet", *rows]))
    (labels := tmp_path / "labels").mkdir()
    (labels / f"{(scene := pictures_in(own_crops)[0]).stem}.txt").write_text("0 0.5 0.5 0.5 0.5\n")
    scene = shutil.copy(scene, tmp_path)
    for flags in ({"input": table}, {"input": scene, "scenes": True, "detector": labels}):
        assert dldp("index", index=tmp_path / "local", **flags).status == 0
        assert dldp("bulk", index=tmp_path / "bulk", beam_option=IN_PROCESS, shard_size=64, **flags).status == 0
    assert len(Index(tmp_path / "bulk", model)) == 7
    assert_same_index(Index(tmp_path / "bulk", model), Index(tmp_path / "local", model))


def test_embeddings_equal_the_local_ones(dldp, model, own_crops, tmp_path):
    flags = {"input": own_crops, "output": tmp_path / "all.npz", "beam_option": IN_PROCESS, "shard_size": 10}
    (own_crops / "broken.jpg").write_bytes(b"not a picture")
    outcome = dldp("bulk", **flags)
    assert (outcome.status, "broken.jpg" in outcome.out) == (1, True)
    assert "--camera does not apply" in dldp("bulk", camera="gate", **flags).err
    found, expected = Embeddings.load(flags["output"]), model.embed_folder(own_crops)
    assert (found.paths.tolist(), found.domain.tolist()) == (expected.paths.tolist(), expected.domain.tolist())
    np.testing.assert_allclose(found.embeddings, expected.embeddings, atol=1e-6)
    assert {path.name for path in tmp_path.iterdir()} == {"crops", "all.npz"}


def test_a_killed_worker_gets_a_message(dldp, crops, tmp_path, monkeypatch):
    from apache_beam.runners.portability.fn_api_runner.fn_runner import RunnerResult

    def killed(self):
        raise distributed.KilledWorker("shard", SimpleNamespace(address="tcp://127.0.0.1:1", memory_limit=5e8), 3)

    monkeypatch.setattr(RunnerResult, "wait_until_finish", killed)
    outcome = dldp("bulk", input=crops / "0001", index=tmp_path, beam_option=IN_PROCESS)
    assert (outcome.status, "0.5 GB" in outcome.err, "--memory-limit" in outcome.err) == (2, True, True)


@pytest.mark.parametrize("runner", ["PrismRunner", "flink", "SparkRunner"])
def test_runners_that_download_a_program_are_refused(runner):
    with pytest.raises(InputError, match="would download"):
        ClusterSettings(beam_option=(f"runner={runner}",))


def test_missing_pieces_get_a_message(dldp, crops, tmp_path, monkeypatch):
    assert "--scheduler" in dldp("bulk", input=crops, index=tmp_path).err
    assert "either --index" in dldp("bulk", input=crops, beam_option=IN_PROCESS).err
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert 'pip install ".[bulk]"' in dldp("bulk", input=crops, index=tmp_path, beam_option=IN_PROCESS).err
    assert 'pip install ".[serve]"' in dldp("serve").err
