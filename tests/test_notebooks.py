import os
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

NOTEBOOKS = Path(__file__).parent.parent / "notebooks"


@pytest.mark.parametrize(
    ("name", "last_words"), [("quick_start", "0001_c1_001.jpg 1.0 True"), ("domains", "Same"), ("adapting", "adapted")]
)
def test_a_notebook_runs_to_its_end(name, last_words, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    nbclient.execute(notebook, cwd=tmp_path, timeout=600)
    assert last_words in "".join(output.get("text", "") for output in notebook.cells[-1].outputs)
