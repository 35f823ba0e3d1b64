"""Real processes, really killed."""

import json
import os
import shutil
import socket
import subprocess
import time

import numpy as np
import pytest

from dldp_tf.models.weights import load_model
from dldp_tf.training import loop
from dldp_tf.training.run import WEIGHTS_FILE, Run
from tests.commands import command_line


def start(flags, **environment):
    command = command_line("train_baseline", flags)
    return subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def wait_for_checkpoint(workdir, process):
    deadline = time.monotonic() + 300
    while not (workdir / "baseline/checkpoint.npz").exists():
        assert process.poll() is None, process.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.01)


def saved_step(workdir):
    return int(Run(workdir).baseline.arrays("checkpoint")["step"])


def test_a_killed_or_interrupted_baseline_ends_with_the_same_weights(tiny_flags, dldp, tmp_path, monkeypatch, caplog):
    flags = tiny_flags | {"dropout": 0.5, "camera_effects": 1}
    assert dldp("train_baseline", **flags, workdir=tmp_path / "whole").status == 0
    with start(flags | {"workdir": tmp_path / "killed", "checkpoint_seconds": 0}) as process:
        wait_for_checkpoint(tmp_path / "killed", process)
        process.kill()  # It saves after every step, so this often lands inside a save.
    assert 0 < saved_step(tmp_path / "killed") < flags["baseline_steps"]
    assert dldp("train_baseline", **flags, workdir=tmp_path / "killed").status == 0
    assert Run(tmp_path / "killed").baseline.results == Run(tmp_path / "whole").baseline.results
    assert not list(tmp_path.rglob(".partial-*"))

    def ctrl_c_after_three(steps, **_):
        yield from steps[:3]
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(loop, "progress", ctrl_c_after_three)
        assert dldp("train_baseline", **flags, workdir=tmp_path / "interrupted").status == 130
    assert dldp("train_baseline", **flags, workdir=tmp_path / "interrupted").status == 0
    assert "going on from step 3 of" in caplog.text
    assert Run(tmp_path / "interrupted").baseline.results == Run(tmp_path / "whole").baseline.results


def test_discovery_and_experts_resume_after_every_interrupted_save(tiny_run, tiny_flags, dldp, tmp_path, monkeypatch):
    save = loop._save

    def save_then_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(loop, "_save", save_then_stop)
    shutil.copytree(tiny_run / "baseline", tmp_path / "baseline")
    flags = tiny_flags | {"workdir": tmp_path, "checkpoint_seconds": 0, "only_experts": 0}
    for stage in ("discover", "train_experts"):
        statuses = list(iter(lambda: dldp(stage, **flags).status, 0))  # noqa: B023
        assert len(statuses) >= 3 and set(statuses) == {130}
    assert Run(tmp_path).discovery.results == Run(tiny_run).discovery.results
    assert Run(tmp_path).expert(0).results == Run(tiny_run).expert(0).results


@pytest.fixture
def start_workers():
    started = []

    def call(flags):
        with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
            cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (first, second)]}
        tasks = [{"cluster": cluster, "task": {"type": "worker", "index": index}} for index in range(2)]
        started.extend(start(flags | {"strategy": "workers"}, TF_CONFIG=json.dumps(task)) for task in tasks)
        return started[-2:]

    yield call
    for process in started:
        process.kill()
        process.communicate()


def test_two_workers_match_one_although_one_of_them_is_killed(tiny_flags, dldp, start_workers, tmp_path):
    flags = tiny_flags | {"optimizer": "sgd", "baseline_steps": 24, "losses": "softmax,triplet", "held_out": 0.1}
    assert dldp("train_baseline", **flags, workdir=tmp_path / "one").status == 0
    assert dldp("train_baseline", **flags | {"baseline_rate": 0}, workdir=tmp_path / "untrained").status == 0
    flags |= {"workdir": tmp_path / "two", "checkpoint_seconds": 0}
    chief, worker = start_workers(flags)
    wait_for_checkpoint(tmp_path / "two", chief)
    worker.kill()
    chief.communicate(timeout=300)
    assert chief.returncode != 0
    assert saved_step(tmp_path / "two") < 24
    for process in start_workers(flags):
        output = process.communicate(timeout=300)[0]
        assert process.returncode == 0, output.decode()

    def weights(name):
        model = load_model(tmp_path / name / "baseline" / WEIGHTS_FILE)
        return np.concatenate([np.ravel(variable) for variable in model.trainable_weights])

    assert np.linalg.norm(weights("two") - weights("one")) < 0.02 * np.linalg.norm(
        weights("one") - weights("untrained")
    )
