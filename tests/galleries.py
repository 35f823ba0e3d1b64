"""Fixtures that the tests of the index, search, serving and bulk share."""

import dataclasses
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import dldp_tf
from dldp_tf.data.rendered import render_dataset
from dldp_tf.data.rendered.scenes import render_scenes, render_video
from dldp_tf.runtime.card import LITERT_FILE

__all__ = ["crops", "other_model", "own_crops", "scenes", "video"]

RELEASED = Path(__file__).parent / "released" / "version_1"


@pytest.fixture(scope="session")
def crops(tmp_path_factory):
    """24 crops of 6 people, in a folder for each. Tests that change files take `own_crops`."""
    return render_dataset(tmp_path_factory.mktemp("crops"), people=6, cameras=2, pictures_per_camera=2, seed=5).parent


@pytest.fixture
def own_crops(crops, tmp_path):
    return shutil.copytree(crops, tmp_path / "crops")


@pytest.fixture(scope="session")
def video(tmp_path_factory):
    return render_video(tmp_path_factory.mktemp("video") / "street.mp4", people=3, frames=40, rate=10, seed=5)


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    return render_scenes(tmp_path_factory.mktemp("scenes") / "scenes", people=3, scenes=6, seed=5)


@pytest.fixture(scope="session")
def other_model(model, tmp_path_factory):
    return model_like(model, tmp_path_factory.mktemp("other"), model_id="other")


def model_like(model, folder, **card_fields):
    folder.mkdir(exist_ok=True)
    shutil.copy(model.folder / LITERT_FILE, folder)
    dataclasses.replace(model.card, **card_fields).write(folder)
    return dldp_tf.load(folder)


def threshold_at(model, cosine):
    """A calibration whose cutoff is `cosine` for a gallery of any size."""
    experts = [{"location": float(np.arctanh(cosine)), "scale": 0.0}] * model.card.experts
    return {"false_alarm_rate": 0.05, "tail": "normal", "people": 10, "experts": experts}


def pictures_in(folder):
    return sorted(folder.rglob("*.jpg"))


def stored_bytes(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and "models" not in path.parts}


def traces_in(folder, traces):
    """Those of the byte strings that are anywhere in an index's files."""
    everything = b"".join(stored_bytes(folder).values())
    return [trace for trace in traces if trace in everything]


def appearances_in(index):
    return index.contents()[0]


def interrupted_after(calls, function):
    """`function`, but stopping the program at the call after `calls`."""
    count = iter(range(calls))

    def wrapper(*arguments, **options):
        if next(count, None) is None:
            raise KeyboardInterrupt
        return function(*arguments, **options)

    return wrapper


def start_python(*arguments, **options):
    return subprocess.Popen([sys.executable, *map(str, arguments)], **options)


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result
