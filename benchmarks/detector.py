"""DETR's accuracy and time by input size and precision, on the training frames of PRW's camera 6.

    python benchmarks/detector.py --data_root=DATA

People there are near the camera, so each setting also meets mosaics of 3 x 3 frames, where they are a third as tall.
"""

import json
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dldp_tf.cli.command import run
from dldp_tf.data.pictures import read_picture
from dldp_tf.detection.boxes import iou
from dldp_tf.detection.loading import Detections, DetectorSettings, load_detector
from dldp_tf.settings import Settings, setting

Scene = tuple[np.ndarray, np.ndarray]  # pixels, true boxes


@dataclass(frozen=True)
class Options(Settings):
    data_root: Path = setting(help="Holds prw-c6s1/frames and prw-coco/train_pid.json.")
    sizes: tuple[int, ...] = setting((320, 416, 512, 800), help="Short sides to try in int8.")
    float_sizes: tuple[int, ...] = setting((), help="Short sides to try in float32.")


def read_scenes(data_root: Path, count: int) -> list[Scene]:
    labels = data_root / "prw-coco" / "train_pid.json"
    listed = {image["file_name"] for image in json.loads(labels.read_bytes())["images"]}
    files = [file for file in sorted((data_root / "prw-c6s1" / "frames").iterdir()) if file.name in listed]
    truth = load_detector(DetectorSettings(detector=str(labels)))
    pictures = {file.name: read_picture(file) for file in np.random.default_rng(0).permutation(files)[:count]}
    return [(pixels, truth.detect(pixels, name).boxes) for name, pixels in pictures.items()]


def mosaic(scenes: list[Scene]) -> Scene:
    height, width = scenes[0][0].shape[:2]
    pixels = np.vstack([np.hstack([picture for picture, _ in scenes[row : row + 3]]) for row in (0, 3, 6)])
    return pixels, np.vstack(
        [boxes + np.array([n % 3 * width, n // 3 * height, 0, 0]) for n, (_, boxes) in enumerate(scenes)]
    )


def summary(scenes: list[Scene], results: list[Detections], min_score: float) -> str:
    """Average precision at an IoU of 0.5, then recall and precision from `min_score` up, in percent."""
    hits = []
    for (_, truth), found in zip(scenes, results, strict=True):
        unclaimed = np.ones(len(truth))
        for overlaps in iou(found.boxes, truth):
            hits.append((overlaps * unclaimed).max(initial=0) >= 0.5)
            if hits[-1]:
                unclaimed[(overlaps * unclaimed).argmax()] = 0
    scores = np.concatenate([found.scores for found in results])
    ranked, people = np.array(hits)[np.argsort(-scores)], sum(len(truth) for _, truth in scenes)
    average_precision = (ranked.cumsum() / np.arange(1, len(ranked) + 1))[ranked].sum() / people
    kept = ranked[: (scores >= min_score).sum()]
    return " | ".join(f"{100 * value:.1f}" for value in (average_precision, kept.sum() / people, kept.mean()))


def main(options: Options) -> None:
    scenes = read_scenes(options.data_root, 180)
    near, far = scenes[:54], [mosaic(scenes[start : start + 9]) for start in range(0, len(scenes), 9)]
    for name, group in (("Near", near), ("Far", far)):
        shares = np.concatenate([boxes[:, 3] / len(pixels) for pixels, boxes in group])
        print(
            f"{name}: {len(group)} pictures, {len(shares)} people, median height {np.median(shares):.0%} of the picture"
        )
    print("| Size | Arithmetic | ms a frame, one core | Near: AP | recall | precision | Far: AP | recall | precision |")
    for precision, sizes in (("int8", options.sizes), ("float32", options.float_sizes)):
        for size in sizes:
            detector = load_detector(DetectorSettings(detector_size=size, detector_precision=precision))
            start = time.process_time()
            near_results = [detector.candidates(pixels) for pixels, _ in near]
            milliseconds = 1000 * (time.process_time() - start) / len(near)
            far_results = [detector.candidates(pixels) for pixels, _ in far]
            scores = summary(near, near_results, detector.min_score), summary(far, far_results, detector.min_score)
            print(f"| {size} | {precision} | {milliseconds:.0f} | {scores[0]} | {scores[1]} |", flush=True)


if __name__ == "__main__":
    sys.exit(run(main))
