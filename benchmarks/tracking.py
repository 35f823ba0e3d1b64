"""Tracking accuracy on three MOT15 sequences, as TrackEval scores it, and the processor time that it takes.

    pip install --no-deps trackeval
    python benchmarks/tracking.py --data_root=DATA --detector=detr --looks_per_second=5 --cache=BOXES

PETS09 and TUD-Stadtmitte guided the settings. ETH-Sunnyday, from a moving camera, guided none and runs only if named.
"""

import contextlib
import dataclasses
import hashlib
import io
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import dldp_tf
from dldp_tf.cli.command import run
from dldp_tf.data.boxes import Detections
from dldp_tf.data.pictures import list_pictures
from dldp_tf.detection.loading import Detector, DetectorSettings, load_detector
from dldp_tf.ingest.track_files import sightings, write_mot
from dldp_tf.settings import Settings, setting
from dldp_tf.tracking.appearances import find_tracks
from dldp_tf.video.decoding import open_video
from dldp_tf.video.settings import VideoSettings

with contextlib.redirect_stdout(io.StringIO()):
    import trackeval

# The folder, its frames and their rate.
SEQUENCES = {
    "pets09": ("pets09-s2l1", "frames", 7),
    "pets09_panning": ("pets09-s2l1", "frames", 7),
    "tud": ("mot15/TUD-Stadtmitte", "img1", 25),
    "eth": ("mot15/ETH-Sunnyday", "img1", 14),
}
WINDOW = (608, 448)  # what the panning camera sees of PETS09's 768 x 576


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    data_root: Path = setting(help="Holds pets09-s2l1/ and mot15/.")
    sequences: tuple[str, ...] = setting(("pets09", "tud"), choices=tuple(SEQUENCES), help="Which to track.")
    starts: int = setting(1, minimum=1, help="Averages so many runs, each with its looks at other frames.")
    cache: Path | None = setting(None, help="Keeps each frame's boxes for reruns. Empty it when the detector changes.")


def remember(detector: Detector, folder: Path) -> None:
    """Makes the detector keep what it finds in `folder`, by each picture's content."""
    find = detector.candidates
    folder.mkdir(parents=True, exist_ok=True)

    def candidates(pixels: np.ndarray, *arguments: object, **options: object) -> Detections:
        file = folder / f"{hashlib.sha256(pixels.tobytes()).hexdigest()[:24]}.npy"
        if not file.exists():
            found = find(pixels, *arguments, **options)
            np.save(file, np.column_stack([found.boxes, found.scores]))
        return Detections.from_rows(np.load(file))

    detector.candidates = candidates


def score(tracks: list[np.ndarray], truth: Path, frames: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()):
        folder = Path(scratch)
        with (folder / "clip.txt").open("w") as file:
            write_mot(file, tracks)
        place = {"TRACKERS_FOLDER": str(folder.parent), "TRACKERS_TO_EVAL": [folder.name], "TRACKER_SUB_FOLDER": ""}
        clip = {"BENCHMARK": "MOT15", "SEQ_INFO": {"clip": frames}, "GT_LOC_FORMAT": str(truth), "SKIP_SPLIT_FOL": True}
        dataset = trackeval.datasets.MotChallenge2DBox(place | clip)
        data = dataset.get_preprocessed_seq_data(dataset.get_raw_seq_data(folder.name, "clip"), "pedestrian")
        identity, clear = (kind().eval_sequence(data) for kind in (trackeval.metrics.Identity, trackeval.metrics.CLEAR))
    return {
        "IDF1": identity["IDF1"],
        "MOTA": clear["MOTA"],
        "Recall": clear["CLR_Re"],
        "Precision": clear["CLR_Pr"],
        "Identity switches": clear["IDSW"],
        "Tracks": data["num_tracker_ids"],
        "People": data["num_gt_ids"],
    }


def film_panning(frames: Path, truth: Path, folder: Path) -> tuple[Path, Path]:
    """The same footage through a window that swings every five seconds, with the shake of a hand.

    A person counts while half of their box is in it.
    """
    files = list_pictures(frames)
    numbers = np.arange(len(files) + 1)[:, None]
    shake = np.random.default_rng(0).integers(-8, 9, (len(numbers), 2))
    corners = ([80, 64] + [70, 54] * np.sin(numbers / [5.5, 8.1]) + shake).astype(int)
    (folder / "frames").mkdir()
    for file, (x, y) in zip(files, corners[1:], strict=True):
        Image.open(file).crop((x, y, x + WINDOW[0], y + WINDOW[1])).save(folder / "frames" / file.name, quality=95)
    rows = np.loadtxt(truth, delimiter=",")
    rows[:, 2:4] -= corners[rows[:, 0].astype(int)]
    visible = Detections(rows[:, 2:6], np.arange(len(rows))).inside(*WINDOW)
    rows = rows[visible.scores]
    counted = visible.boxes[:, 2:].prod(axis=1) >= rows[:, 4:6].prod(axis=1) / 2
    rows[:, 2:6] = visible.boxes
    np.savetxt(folder / "gt.txt", rows[counted], "%g", ",")
    return folder / "frames", folder / "gt.txt"


def main(options: Options, detection: DetectorSettings, settings: VideoSettings) -> None:
    detector, model = load_detector(detection), dldp_tf.load()
    if options.cache:
        remember(detector, options.cache / hashlib.sha256(repr(detection).encode()).hexdigest()[:12])
    looks = settings.looks_per_second or detector.looks_per_second
    for position, name in enumerate(options.sequences):
        home, pictures, rate = SEQUENCES[name]
        frames, truth = options.data_root / home / pictures, options.data_root / home / "gt/gt.txt"
        with tempfile.TemporaryDirectory() as scratch:
            if name == "pets09_panning":
                frames, truth = film_panning(frames, truth, Path(scratch))
            video, runs = open_video(frames, VideoSettings(frame_rate=rate)), []
            for start in range(options.starts):
                # A slightly other rate soon puts the looks on other frames.
                watch = dataclasses.replace(
                    settings, looks_per_second=looks * (1 + 0.023 * ((start + 1) // 2) * (-1) ** start)
                )
                began = time.process_time()
                tracks = [sightings(one) for one in find_tracks(video, detector, model, watch)]
                runs.append(score(tracks, truth, video.frame_count) | {"CPU seconds": time.process_time() - began})
        if not position:
            print("| Sequence | " + " | ".join(runs[0]) + " |\n" + "|---" * (len(runs[0]) + 1) + "|")
        means = np.mean([list(one.values()) for one in runs], axis=0)
        print(f"| {name} | " + " | ".join(f"{mean:.3g}" for mean in means) + " |", flush=True)


if __name__ == "__main__":
    sys.exit(run(main))
