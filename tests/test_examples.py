"""The examples in docstrings and in docs/python.md, each in a fresh folder with the files that they name."""

import doctest
import importlib
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import dldp_tf
from dldp_tf.data.rendered import render_dataset
from dldp_tf.data.rendered.scenes import render_video

ROOT = Path(__file__).parent.parent
MODULES = [
    importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    for path in sorted((ROOT / "dldp_tf").rglob("*.py"))
    if ">>>" in path.read_text(encoding="utf-8")
]
EXAMPLES = [test for module in MODULES for test in doctest.DocTestFinder().find(module) if test.examples]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Three people, twice on each of two cameras."""
    folder = tmp_path_factory.mktemp("examples")
    render_dataset(folder / "crops", people=3, cameras=2, pictures_per_camera=2, seed=0)
    render_video(folder / "camera.mp4")
    Image.fromarray(dldp_tf.open_video(folder / "camera.mp4").frame(30).pixels).save(folder / "scene.jpg")
    for number, camera in enumerate(("gate", "hall"), 1):
        (folder / camera).mkdir()
        for second, crop in enumerate(sorted(folder.glob(f"crops/*/*_c{number}_*.jpg"))):
            shutil.copy(crop, folder / camera / f"{camera}-20260517-083{number}0{second}.jpg")
    shutil.copy(folder / "crops/0001/0001_c1_001.jpg", folder / "person.jpg")
    shutil.copy(folder / "crops/0002/0002_c1_001.jpg", folder / "other.jpg")
    return folder


@pytest.fixture
def workplace(files, model, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "here"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name.removeprefix("dldp_tf."))
def test_a_docstrings_example_gives_what_it_shows(example, workplace, model):
    if any('"site"' in line.source for line in example.examples):
        for camera in ("gate", "hall"):
            dldp_tf.Index("site", model).add(camera, camera=camera, start=f"{camera}-%Y%m%d-%H%M%S")
    example.globs |= {"dldp_tf": dldp_tf, "Index": dldp_tf.Index, "np": np}
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example).failed == 0


@pytest.mark.parametrize("name", dldp_tf.__all__)
def test_every_public_name_has_an_example(name):
    assert re.search(r">>> (?!.*SKIP)", getattr(dldp_tf, name).__doc__)


def test_the_python_page_runs(workplace, capsys):
    page = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    assert "0001_c1_001.jpg 1.0" in capsys.readouterr().out
