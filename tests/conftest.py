import dataclasses
import json

import pytest

import dldp_tf
from dldp_tf.cli.main import main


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
        named = [
            f"--{name}={item}"
            for name, value in flags.items()
            for item in (value if isinstance(value, list) else [value])
        ]
        capsys.readouterr()
        status = main([stage, *map(str, arguments), *named])
        return Outcome(status, *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def model():
    return dldp_tf.load()
