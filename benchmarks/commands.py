"""Runs `dldp` as a user does, and measures it."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from dldp_tf.cli.command import BAD_INPUT
from dldp_tf.data.sources import load_dataset


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    gigabytes: float  # at the peak; never below this process's own


def command(stage: str, **flags: object) -> list[str]:
    return [sys.executable, "-m", "dldp_tf.cli.main", stage, *(f"--{name}={value}" for name, value in flags.items())]


def measure(stage: str, *, may_decline: bool = False, **flags: object) -> Cost:
    """From the command's start to its exit."""
    started = time.perf_counter()
    with subprocess.Popen(command(stage, **flags), stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status and not (may_decline and os.waitstatus_to_exitcode(status) == BAD_INPUT):
        raise SystemExit(f"dldp {stage} failed.")
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9)


def copy_crops(data_root: Path, count: int, folder: Path) -> list[Path]:
    """The first of Market-1501's training crops, in a new folder."""
    folder.mkdir()
    samples = load_dataset("market1501", data_root).split("train")[:count]
    return [Path(shutil.copy(str(sample.picture), folder)) for sample in samples]
