"""Runs that commit a861fc2 stopped, as released/make.py wrote them."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import dldp_tf
from dldp_tf.training import loop
from dldp_tf.training.pipeline import start
from dldp_tf.training.run import WEIGHTS_FILE, Run
from dldp_tf.training.teacher import prepare_lessons
from tests.commands import as_arguments
from tests.recipes import parse_recipe


@pytest.fixture
def released(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "released", tmp_path / "released"))
    return {"flagfile": "run.cfg", "tfds_dir": tmp_path / "tfds"}


def test_a_stopped_baseline_goes_on_from_its_weights_step_and_optimiser(released, dldp, monkeypatch):
    stage, restore, restored = Run(Path("in_baseline")).baseline, loop._restore, []
    before = stage.arrays("checkpoint")

    def watched(path, state):
        step = restore(path, state)
        restored.extend([step, *(variable.numpy() for variable in state)])
        return step

    changed = dldp("train_baseline", **released, workdir="in_baseline", query_effects=0.5)
    assert "query_effects was 0.0 and is now 0.5" in changed.err
    monkeypatch.setattr(loop, "_restore", watched)
    outcome = dldp("train_baseline", **released, workdir="in_baseline")
    assert outcome.status == 0, outcome.err
    assert "on 1 held-out people" in outcome.out  # its own share of them, though a new run would hold out four
    assert restored[0] == 5 and len(restored) == len(before) - 1
    for number, value in enumerate(restored[1:]):
        np.testing.assert_array_equal(value, before[f"arr_{number}"])
    after = stage.arrays("checkpoint")
    counters = [name for name, value in before.items() if value.dtype.kind == "i" and value == 5]
    assert [int(after[name]) for name in counters] == [8] * 4  # the step, and each optimiser's own count


def test_a_run_stopped_in_discovery_is_finished_on_its_own_baseline(released, dldp):
    run = Run(Path("in_discovery"))
    baseline, clusters = (run.baseline.folder / WEIGHTS_FILE).read_bytes(), run.discovery.arrays("clusters_0")
    assert b"FusedBatchNorm" in baseline
    outcome = dldp("pipeline", **released, workdir=run.folder)
    assert outcome.status == 0, outcome.err
    assert (run.baseline.folder / WEIGHTS_FILE).read_bytes() == baseline
    np.testing.assert_array_equal(run.discovery.arrays("clusters_0")["labels"], clusters["labels"])
    assert dldp_tf.load(run.folder / "model").card.experts == 2
    assert b"FusedBatchNorm" not in (run.folder / "model/network.safetensors").read_bytes()


def test_the_vectors_that_its_teacher_gave_a_stopped_run_are_used_again(released):
    stage = Run(Path("in_baseline")).baseline
    stored = stage.arrays("teacher", lambda: {"vectors": np.eye(22, 128, dtype=np.float32)})["vectors"]
    recipe, pool = start(
        "discover", parse_recipe(*as_arguments(released), "--workdir=in_baseline", "--teacher=default")
    )
    np.testing.assert_array_equal(prepare_lessons(pool, recipe, stage).teacher.records[:], stored)
