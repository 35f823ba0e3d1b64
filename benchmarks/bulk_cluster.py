"""Indexes 1,024 of Market-1501's training crops on a Dask cluster of separate processes on loopback.

It does so once undisturbed and once with a worker killed, and compares both results with `dldp index`.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from commands import command, copy_crops, measure
from search_speed import Options

from dldp_tf import Index
from dldp_tf.cli.command import run

LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 300
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the cluster makes no progress")
        time.sleep(0.05)


@contextlib.contextmanager
def cluster(folder: Path) -> Iterator[tuple[str, list[subprocess.Popen]]]:
    """A scheduler and two workers, each worker held to one core as if it were a machine."""
    with contextlib.ExitStack() as processes:

        def start(*arguments: str) -> subprocess.Popen:
            dask = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
            process = processes.enter_context(subprocess.Popen(dask, stderr=subprocess.DEVNULL))
            processes.callback(process.kill)
            return process

        file = folder / "scheduler.json"
        start("scheduler", "--port=0", f"--scheduler-file={file}")
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        workers = [start("worker", address, "--nthreads=1", "--memory-limit=0.45", "--no-nanny") for _ in range(2)]
        cores = sorted(os.sched_getaffinity(0))
        for worker, core in zip(workers, (cores[0], cores[-1]), strict=True):
            os.sched_setaffinity(worker.pid, {core})
        yield address, workers


def is_equal(first: Path, second: Path) -> bool:
    (found, vectors), (expected, expected_vectors) = Index(first).contents(), Index(second).contents()
    same_rows = [replace(seen, key=None) for seen in found] == [replace(seen, key=None) for seen in expected]
    return same_rows and np.array_equal(vectors.embeddings, expected_vectors.embeddings)


def main(options: Options) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        crops = copy_crops(options.data_root, 1024, folder / "crops")
        local = measure("index", input=crops[0].parent, index=folder / "local").seconds
        size = sum(path.stat().st_size for path in (folder / "local").rglob("*") if path.is_file())
        print(f"| {len(crops):,} crops | Seconds | Equal to the local index |\n|---|---|---|")
        print(f"| `dldp index` ({size / 1e6:.0f} MB) | {local:.1f} | |")
        with cluster(folder) as (address, workers):
            for name in ("two workers", "one of them killed"):
                started = time.perf_counter()
                flags = {"input": crops[0].parent, "index": folder / name, "scheduler": address, "shard_size": 128}
                with subprocess.Popen(command("bulk", **flags), stdout=subprocess.DEVNULL) as job:
                    if "killed" in name:
                        wait_for(lambda name=name: len(list((folder / name).glob("shards/*.json"))) >= 4)
                        workers[0].kill()
                elapsed = time.perf_counter() - started
                equal = job.returncode == 0 and is_equal(folder / name, folder / "local")
                print(f"| `dldp bulk`, {name} | {elapsed:.1f} | {'yes' if equal else 'NO'} |")


if __name__ == "__main__":
    sys.exit(run(main))
