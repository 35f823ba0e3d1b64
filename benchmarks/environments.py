"""Peers run in environments of their own, so that their requirements never meet this project's."""

import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def peers_python(name: str = "peers") -> Path:
    """The first call installs NAME.txt, about 6 GB, into benchmarks/.NAME."""
    home = HERE / f".{name}"
    python, done = home / "bin/python", home / "installed"
    if not done.exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        install = [python, "-m", "pip", "install", "--quiet", "--no-compile"]
        subprocess.run([*install, "--requirement", HERE / f"{name}.txt"], check=True)
        subprocess.run([*install, "--no-deps", "openvino"], check=True)  # Its one other dependency is telemetry.
        done.touch()
    return python
