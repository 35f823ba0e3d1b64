import dataclasses
import json

import pytest

import dldp_tf
from dldp_tf.cli.main import main
from dldp_tf.data.rendered import render_dataset
from dldp_tf.quiet import start_tensorflow
from tests.commands import as_arguments

start_tensorflow()  # As a command does, so that results in this process equal those in a child.


@dataclasses.dataclass
class Outcome:
    status: int
    out: str
    err: str

    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def dldp(capsys):
    """Runs a command in this process: `dldp("search", query=path, json=True)`. A list repeats its flag."""

    def call(stage, *arguments, **flags):
        capsys.readouterr()
        status = main([stage, *map(str, arguments), *as_arguments(flags)])
        return Outcome(status, *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def model():
    return dldp_tf.load()


TINY_RECIPE = {
    "backbone": "small",
    "height": 32,
    "width": 16,
    "stripes": 2,
    "dimensions": 16,
    "crop_margin": "4,2",
    "batch_size": 16,
    "held_out": 0.3,
    "baseline_steps": 60,
    "baseline_rate": 0.003,
    "head_rate_factor": 1,
    "domains": 2,
    "kmeans_runs": 2,
    "discovery_steps": 3,
    "discovery_rounds": 2,
    "expert_steps": 3,
    "mining_steps": 2,
}


@pytest.fixture(scope="session")
def tiny_flags(tmp_path_factory):
    """Flags that train a small network on 40 rendered people in a few seconds."""
    folder = tmp_path_factory.mktemp("rendered")
    table = render_dataset(folder / "people", people=40, cameras=2, pictures_per_camera=2, seed=1)
    return TINY_RECIPE | {"datasets": table, "tfds_dir": folder / "tfds"}


@pytest.fixture(scope="session")
def tiny_run(tiny_flags, tmp_path_factory):
    """A finished run, to be read or copied but not changed."""
    workdir = tmp_path_factory.mktemp("run")
    assert main(["pipeline", *as_arguments(tiny_flags | {"workdir": workdir})]) == 0
    return workdir
