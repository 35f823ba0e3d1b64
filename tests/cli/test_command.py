import subprocess
import sys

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
