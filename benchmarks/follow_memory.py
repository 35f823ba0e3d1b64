"""Memory, open files and processor time of `dldp index --follow`, while a recorder writes rendered segments.

The boxes come from files, so the figures are the follower's own and not the detector's.
"""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import psutil

from dldp_tf import Index
from dldp_tf.cli.command import run
from dldp_tf.cli.options import ModelOption
from dldp_tf.data.rendered.recordings import record_segments
from dldp_tf.errors import InputError
from dldp_tf.runtime.card import find_model
from dldp_tf.settings import setting

START = datetime(2026, 5, 17, 8)
PEOPLE = 2  # in each scene of three segments, and each crosses a cut
SCENE_SEGMENTS = 3
SEGMENT_FRAMES = 20  # two seconds
REPORTS = 10


@dataclass(frozen=True)
class Options(ModelOption):
    workdir: Path = setting(help="A new folder, for the recording and the index.")
    segments: int = setting(510, minimum=REPORTS * SCENE_SEGMENTS, help="How many segments to record.")


def record_scene(number: int, workdir: Path) -> None:
    start = START + timedelta(seconds=number * 60)
    shape = {"people": PEOPLE, "frames": SCENE_SEGMENTS * SEGMENT_FRAMES, "segment_frames": SEGMENT_FRAMES}
    for segment in record_segments(workdir / "boxes", start, seed=number, **shape):
        os.utime(segment, (0, 0))  # so that it counts as finished at once
        segment.rename(workdir / "gate" / segment.name)


def main(options: Options) -> None:
    workdir = options.workdir
    if workdir.exists():
        raise InputError(f"{workdir} exists; name a new folder.")
    (workdir / "gate").mkdir(parents=True)
    index = Index(workdir / "index")
    flags = [f"--index={index.folder}", f"--input={workdir}/gate", f"--detector={workdir}/boxes/{{name}}.txt"]
    flags += ["--follow", "--start=%Y%m%d-%H%M%S", f"--model={find_model(options.model)}"]
    scenes = options.segments // SCENE_SEGMENTS
    print("| Segments | Appearances | Memory, MB | Open files | CPU seconds a segment |\n|---|---|---|---|---|")
    with (workdir / "lines.jsonl").open("w") as lines:
        follower = psutil.Popen([sys.executable, "-m", "dldp_tf.cli.index", *flags], stdout=lines)
        try:
            done, spent = 0, 0.0
            for until in (scenes * (step + 1) // REPORTS for step in range(REPORTS)):
                for number in range(done, until):
                    record_scene(number, workdir)
                while len(index.sources()) < until * SCENE_SEGMENTS or index.coverage().unfinished_inputs:
                    if follower.poll() is not None:
                        raise subprocess.CalledProcessError(follower.returncode, follower.args)
                    time.sleep(0.5)
                used = sum(follower.cpu_times()[:2])
                each = (used - spent) / (until - done) / SCENE_SEGMENTS
                held = f"{follower.memory_info().rss / 1e6:.0f} | {follower.num_fds()}"
                print(f"| {until * SCENE_SEGMENTS} | {len(index)} | {held} | {each:.2f} |", flush=True)
                done, spent = until, used
        finally:
            follower.kill()
    told = len((workdir / "lines.jsonl").read_text().splitlines())
    print(f"\n{scenes * PEOPLE} people crossed; {len(index)} appearances are stored, and {told} lines were printed.")


if __name__ == "__main__":
    sys.exit(run(main))
