import re
import subprocess
import sys
import tomllib
from pathlib import Path
from unittest.mock import Mock

import pytest

from dldp_tf.cli.main import STAGES
from tests.commands import command_line


@pytest.mark.parametrize("stage", STAGES)
def test_every_stage_is_also_a_module_with_the_same_help(dldp, stage):
    shown = subprocess.run([*command_line(stage, {}), "--help"], capture_output=True, text=True, check=True)
    assert "--flagfile" in shown.stdout
    assert (shown.stdout, shown.stderr) == (dldp(stage, "--help").out, "")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["serch"], 'no stage is called "serch"'),
        (["embed"], "--images is required"),
        (["embed", "--imagse=a"], "Did you mean: images"),
        (["embed", "folder"], 'unexpected argument "folder"'),
        (["embed", "--images=", "--output=a.npz"], "--images is empty"),
        (["index", "--index=site", "--remove", "--camera=door"], "--remove has no value"),
        (["embed", "--images", "--output", "a.npz"], "--images has no value"),
        (["index", "--index", "site", "--prune", "--noscenes"], "--noscenes does not apply"),
        (["search", "--query=a.jpg", "--gallery=b", "--noblur"], "--noblur does not apply"),
        (["search", "--query=a.jpg", "--gallery=b", "--blur"], "--blur does not apply"),
        (["embed", "--flagfile=missing.cfg"], "missing.cfg"),
        (["pipeline", "--crop_margin=a,b"], '--crop_margin has "a"'),
        (["pipeline", "--optimizer=lion"], "expected one of adamw, sgd"),
    ],
)
def test_bad_input_gets_one_line(dldp, arguments, message):
    outcome = dldp(*arguments)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err and outcome.err.count("\n") == 1


def test_tensorflow_starts_without_noise():
    code = "from dldp_tf.quiet import start_tensorflow as s; s(); import tensorflow as tf; tf.ones(2) + 1"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stderr == b""


def test_the_version_is_the_projects(dldp):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert dldp("--version").out == f"dldp {project['version']}\n"


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (ZeroDivisionError(), 70, "Traceback"),
        (ModuleNotFoundError(name="keras"), 2, "keras is not installed; in the project's folder, run: pip install ."),
    ],
)
def test_a_crash_does_not_pass_for_done_with_skips(dldp, monkeypatch, error, status, message):
    monkeypatch.setattr("importlib.import_module", Mock(side_effect=error))
    outcome = dldp("embed")
    assert outcome.status == status and message in outcome.err


def test_help_opens_with_the_required_flags(dldp):
    assert set(re.findall(r"^  --(\w+)", dldp("search", "--help").out, re.MULTILINE)[:2]) == {"query", "gallery"}
