"""The ONNX export in ONNX Runtime and OpenVINO, and as the appearance model of BoxMOT's BoT-SORT on PETS09.

    python benchmarks/onnx_export.py --data_root=DATA [--model=accurate] [--detector=BOXES.txt]

It needs what tracking.py needs. The first run installs BoxMOT, about 6 GB, into benchmarks/.boxmot.
"""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from commands import copy_crops, measure
from environments import HERE, peers_python
from tracking import score

import dldp_tf
from dldp_tf.cli.command import run
from dldp_tf.data.pictures import list_pictures, read_picture
from dldp_tf.detection.loading import DetectorSettings, load_detector
from dldp_tf.runtime.embeddings import unit_length
from dldp_tf.settings import Settings, setting

CROPS = 200


@dataclass(frozen=True)
class Options(Settings):
    data_root: Path = setting(help="Holds Market-1501 and pets09-s2l1/.")
    model: str = setting("default", help="The model to export.")


def write_boxes(frames: list[Path], detection: DetectorSettings, output: Path) -> None:
    detector, rows = load_detector(detection), []
    for number, file in enumerate(frames, 1):
        found = detector.detect(read_picture(file), number)
        rows += [[number, -1, *box, certainty] for box, certainty in zip(found.boxes, found.scores, strict=True)]
    np.savetxt(output, rows, "%g", ",")


def main(options: Options, detection: DetectorSettings) -> None:
    pets = options.data_root / "pets09-s2l1"
    frames = list_pictures(pets / "frames")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        crops = sorted(copy_crops(options.data_root, CROPS, folder / "crops"))
        measure("export", model=options.model, format="onnx", output=folder / "reid.onnx")
        write_boxes(frames, detection, folder / "boxes.txt")
        arguments = [folder / "reid.onnx", folder, pets / "frames", folder / "boxes.txt"]
        subprocess.run([peers_python("boxmot"), HERE / "onnx_worker.py", *arguments], check=True)
        own = unit_length(dldp_tf.load(options.model).embed(crops).embeddings.mean(axis=1))
        for runtime, vectors in np.load(folder / "vectors.npz").items():
            print(f"Mean cosine to dldp's own vectors in {runtime}: {(vectors * own).sum(axis=1).mean():.4f}")
        for name in ("with", "without"):
            rows = np.loadtxt(folder / f"{name}.txt", delimiter=",")
            tracks = [rows[rows[:, 1] == track, :7] for track in np.unique(rows[:, 1])]
            scores = score(tracks, pets / "gt/gt.txt", len(frames))
            print(f"BoT-SORT {name} the file: " + ", ".join(f"{key} {value:.3g}" for key, value in scores.items()))


if __name__ == "__main__":
    sys.exit(run(main))
