"""`dldp track` on PETS09 S2L1: its speed from start to exit, and its accuracy as TrackEval scores it.

pip install trackeval
python benchmarks/tracking.py --data_root=DATA [--cases=still,panning] [--track_flag=--looks_per_second=7]
"""

import contextlib
import io
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import trackeval
from PIL import Image

from dldp_tf.cli.command import run
from dldp_tf.data.pictures import list_pictures
from dldp_tf.detection.boxes import Detections
from dldp_tf.settings import Settings, setting

FRAMES, RATE = 795, 7
WINDOW = (608, 448)  # what the panning camera sees of 768 x 576


@dataclass(frozen=True)
class Options(Settings):
    data_root: Path = setting(help="Holds pets09-s2l1/.")
    cases: tuple[str, ...] = setting(("still", "panning"), choices=("still", "panning"), help="Which cameras to try.")
    track_flag: tuple[str, ...] = setting((), repeated=True, help="A flag to pass to dldp track.")


def score(tracks: Path, truth: Path) -> dict[str, float]:
    """`tracks` is called s2l1.txt."""
    place = {
        "TRACKERS_FOLDER": str(tracks.parent.parent),
        "TRACKERS_TO_EVAL": [tracks.parent.name],
        "TRACKER_SUB_FOLDER": "",
    }
    sequence = {"BENCHMARK": "MOT15", "SEQ_INFO": {"s2l1": FRAMES}, "GT_LOC_FORMAT": str(truth), "SKIP_SPLIT_FOL": True}
    with contextlib.redirect_stdout(io.StringIO()):
        dataset = trackeval.datasets.MotChallenge2DBox(place | sequence)
        data = dataset.get_preprocessed_seq_data(dataset.get_raw_seq_data(tracks.parent.name, "s2l1"), "pedestrian")
        identity, clear = (
            trackeval.metrics.Identity().eval_sequence(data),
            trackeval.metrics.CLEAR().eval_sequence(data),
        )
    return {
        "IDF1": identity["IDF1"],
        "MOTA": clear["MOTA"],
        "switches": clear["IDSW"],
        "tracks": data["num_tracker_ids"],
    }


def window_corner(frames: np.ndarray) -> np.ndarray:
    """A swing every five seconds, with the shake of a hand."""
    shake = np.random.default_rng(0).integers(-8, 9, (FRAMES + 1, 2))[frames]
    return ([80, 64] + [70, 54] * np.sin(frames[:, None] / [5.5, 8.1]) + shake).astype(int)


def film_panning(frames: Path, truth: Path, folder: Path) -> tuple[Path, Path]:
    """The same footage through a moving window. A person counts while half of their box is in it."""
    (folder / "frames").mkdir()
    for file, (x, y) in zip(list_pictures(frames), window_corner(np.arange(1, FRAMES + 1)), strict=True):
        Image.open(file).crop((x, y, x + WINDOW[0], y + WINDOW[1])).save(folder / "frames" / file.name, quality=95)
    rows = np.loadtxt(truth, delimiter=",")
    rows[:, 2:4] -= window_corner(rows[:, 0].astype(int))
    visible = Detections(rows[:, 2:6], np.arange(len(rows))).inside(*WINDOW)
    rows = rows[visible.scores]
    counted = visible.boxes[:, 2:].prod(axis=1) >= rows[:, 4:6].prod(axis=1) / 2
    rows[:, 2:6] = visible.boxes
    np.savetxt(folder / "gt.txt", rows[counted], "%g", ",")
    return folder / "frames", folder / "gt.txt"


def main(options: Options) -> None:
    print("| Camera | IDF1 | MOTA | Identity switches | Tracks | Frames a second |")
    for case in options.cases:
        with tempfile.TemporaryDirectory() as scratch:
            frames, truth = (options.data_root / "pets09-s2l1" / name for name in ("frames", "gt/gt.txt"))
            if case == "panning":
                frames, truth = film_panning(frames, truth, Path(scratch))
            tracks = Path(scratch, "s2l1.txt")
            flags = [f"--video={frames}", f"--output={tracks}", f"--frame_rate={RATE}", *options.track_flag]
            start = time.perf_counter()
            subprocess.run([sys.executable, "-m", "dldp_tf.cli.track", *flags], check=True, stdout=subprocess.DEVNULL)
            speed = FRAMES / (time.perf_counter() - start)
            print(
                f"| {case} | " + " | ".join(f"{value:.3g}" for value in (*score(tracks, truth).values(), speed)) + " |"
            )


if __name__ == "__main__":
    sys.exit(run(main))
