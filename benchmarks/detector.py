"""A detector's accuracy on single pictures. It takes the detector flags of any command.

    python benchmarks/detector.py --data_root=DATA --detector=fast

`fast` was trained on PRW's camera 6, so the two `prw` sets are for other detectors only.
"""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dldp_tf.cli.command import run
from dldp_tf.data.boxes import covered_share, iou
from dldp_tf.data.pictures import list_pictures, read_picture
from dldp_tf.detection.loading import Detections, DetectorSettings, load_detector
from dldp_tf.settings import Settings, setting
from dldp_tf.training.detector.annotations import read_people

Scene = tuple[np.ndarray, np.ndarray]  # pixels, true boxes


def sequence(folder: Path, pictures: str, count: int = 40) -> list[Scene]:
    """Evenly spread frames of a MOTChallenge sequence."""
    files, truth = list_pictures(folder / pictures), np.loadtxt(folder / "gt/gt.txt", delimiter=",")
    scenes = []
    for index in np.linspace(0, len(files) - 1, count).astype(int):
        pixels, rows = read_picture(files[index]), truth[(truth[:, 0] == index + 1) & (truth[:, 6] != 0)]
        scenes.append((pixels, Detections(rows[:, 2:6] - [1, 1, 0, 0], rows[:, 6]).inside(*pixels.shape[1::-1]).boxes))
    return scenes


def coco(root: Path) -> list[Scene]:
    pictures = {file: read_picture(file) for file in list_pictures(root / "coco256/images/val2017")}
    return [(pixels, read_people(file, file.parent, pixels, [])) for file, pixels in pictures.items()]


def prw(root: Path, count: int) -> list[Scene]:
    labels = root / "prw-coco/train_pid.json"
    listed = {image["file_name"] for image in json.loads(labels.read_bytes())["images"]}
    files = [file for file in list_pictures(root / "prw-c6s1/frames") if file.name in listed]
    truth = load_detector(DetectorSettings(detector=str(labels)))
    pictures = {file.name: read_picture(file) for file in np.random.default_rng(0).permutation(files)[:count]}
    return [(pixels, truth.detect(pixels, name).boxes) for name, pixels in pictures.items()]


def mosaics(scenes: list[Scene]) -> list[Scene]:
    """Three by three scenes in each, so that people are a third as tall."""
    height, width = scenes[0][0].shape[:2]
    shifts = [[n % 3 * width, n // 3 * height, 0, 0] for n in range(9)]
    return [
        (
            np.vstack([np.hstack([pixels for pixels, _ in nine[row : row + 3]]) for row in (0, 3, 6)]),
            np.vstack([boxes + shift for (_, boxes), shift in zip(nine, shifts, strict=True)]),
        )
        for nine in (scenes[start : start + 9] for start in range(0, len(scenes), 9))
    ]


SETS: dict[str, Callable[[Path], list[Scene]]] = {
    "pets09": lambda root: sequence(root / "pets09-s2l1", "frames"),
    "tud": lambda root: sequence(root / "mot15/TUD-Stadtmitte", "img1"),
    "eth": lambda root: sequence(root / "mot15/ETH-Sunnyday", "img1"),
    "coco": coco,
    "prw_near": lambda root: prw(root, 54),
    "prw_far": lambda root: mosaics(prw(root, 180)),
}


@dataclass(frozen=True)
class Options(Settings):
    data_root: Path = setting(help="Holds pets09-s2l1/, mot15/, coco256/, prw-c6s1/ and prw-coco/.")
    sets: tuple[str, ...] = setting(("pets09", "tud", "coco"), choices=tuple(SETS), help="eth is for reports only.")


def kinds_of(scene: Scene) -> dict[str, np.ndarray]:
    """The annotations name no poses, so the hard kinds of people are told by their boxes."""
    pixels, boxes = scene
    width, height = boxes[:, 2:].T
    near, clear = height > 0.6 * len(pixels), height >= 48
    overlapped = (covered_share(boxes, boxes) - np.eye(len(boxes))).max(axis=1, initial=0) > 0.3
    return {"near": near, "sitting or bent": clear & ~near & (width > 0.6 * height), "half hidden": clear & overlapped}


def matches(truth: np.ndarray, found: Detections) -> tuple[np.ndarray, np.ndarray]:
    """Whether each box is right, at an IoU of 0.5, and the score with which each person was found."""
    hits, scores = np.zeros(len(found), bool), np.full(len(truth), -np.inf)
    for row, overlaps in enumerate(iou(found.boxes, truth)):
        free = overlaps * np.isinf(scores)
        if free.max(initial=0) >= 0.5:
            hits[row], scores[free.argmax()] = True, found.scores[row]
    return hits, scores


def summary(scenes: list[Scene], results: list[Detections], min_score: float) -> dict[str, str]:
    pairs = [matches(truth, found) for (_, truth), found in zip(scenes, results, strict=True)]
    hits, people = map(np.concatenate, zip(*pairs, strict=True))
    scores = np.concatenate([found.scores for found in results])
    ranked, found = hits[np.argsort(-scores)], people >= min_score
    average_precision = (ranked.cumsum() / np.arange(1, len(ranked) + 1))[ranked].sum() / len(people)
    shares = {"AP": average_precision, "Recall": found.mean(), "Precision": hits[scores >= min_score].mean()}
    kinds = [kinds_of(scene) for scene in scenes]
    masks = {f"Found: {name}": np.concatenate([own[name] for own in kinds]) for name in kinds[0]}
    counts = {name: f"{found[mask].sum()} of {mask.sum()}" for name, mask in masks.items()}
    return {name: f"{100 * share:.1f}" for name, share in shares.items()} | counts


def main(options: Options, detection: DetectorSettings) -> None:
    detector = load_detector(detection)
    for position, name in enumerate(options.sets):
        scenes = SETS[name](options.data_root)
        start = time.process_time()
        results = [detector.candidates(pixels) for pixels, _ in scenes]
        milliseconds = 1000 * (time.process_time() - start) / len(scenes)
        row = {"Set": name, **summary(scenes, results, detector.min_score), "CPU ms": f"{milliseconds:.0f}"}
        if not position:
            print("| " + " | ".join(row) + " |\n" + "|---" * len(row) + "|")
        print("| " + " | ".join(row.values()) + " |", flush=True)


if __name__ == "__main__":
    sys.exit(run(main))
