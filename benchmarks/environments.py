"""Peers run in environments of their own, so that their requirements never meet this project's."""

import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def peers_python() -> Path:
    """The first call installs peers.txt, about 6 GB, into benchmarks/.peers."""
    python, done = HERE / ".peers/bin/python", HERE / ".peers/installed"
    if not done.exists():
        subprocess.run([sys.executable, "-m", "venv", HERE / ".peers"], check=True)
        install = [python, "-m", "pip", "install", "--quiet", "--no-compile"]
        subprocess.run([*install, "--requirement", HERE / "peers.txt"], check=True)
        subprocess.run([*install, "--no-deps", "openvino"], check=True)  # Its one other dependency is telemetry.
        done.touch()
    return python
