"""Runs an exported file inside BoxMOT's own environment, for onnx_export.py.

Arguments: the ONNX file, a folder with crops/ in which to write, PETS09's frames, and MOT text with their boxes.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import openvino
from boxmot import BotSort
from PIL import Image

MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def embed(model: str, folder: Path) -> None:
    crops = [Image.open(file).resize((128, 256), Image.Resampling.BILINEAR) for file in sorted(folder.glob("crops/*"))]
    images = np.ascontiguousarray(((np.float32(crops) / 255 - MEAN) / DEVIATION).transpose(0, 3, 1, 2))
    session, compiled = onnxruntime.InferenceSession(model), openvino.Core().compile_model(model, "CPU")
    batches = np.array_split(images, 7)  # of unequal sizes
    vectors = {
        "ONNX Runtime": np.concatenate([session.run(None, {"images": batch})[0] for batch in batches]),
        "OpenVINO": np.concatenate([compiled([batch])[0] for batch in batches]),
    }
    np.savez(folder / "vectors.npz", **vectors)


def track(tracker: BotSort, frames: Path, boxes: np.ndarray, output: Path) -> None:
    rows = []
    for number, file in enumerate(sorted(frames.rglob("*.jpg")), 1):
        x, y, width, height, score = boxes[boxes[:, 0] == number, 2:7].T
        found = np.column_stack([x, y, x + width, y + height, score, np.zeros(len(x))])
        for left, top, right, bottom, person, *_ in tracker.update(found, cv2.imread(str(file))):
            rows.append([number, person, left, top, right - left, bottom - top, 1, -1, -1, -1])
    np.savetxt(output, rows, "%g", ",")


def main(model: str, folder: str, frames: str, boxes_file: str) -> None:
    embed(model, Path(folder))
    boxes = np.loadtxt(boxes_file, delimiter=",")
    for name, options in {"with": {"reid_weights": model}, "without": {"use_embeddings": False}}.items():
        track(BotSort(use_cmc=False, **options), Path(frames), boxes, Path(folder, f"{name}.txt"))


if __name__ == "__main__":
    main(*sys.argv[1:])
