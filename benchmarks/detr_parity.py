"""Compares this project's DETR with its publisher's in `transformers`, on real frames.

pip install torch transformers timm
python benchmarks/detr_parity.py --data_root=DATA
"""

import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import transformers

from dldp_tf.cli.command import run
from dldp_tf.data.pictures import list_pictures, read_picture
from dldp_tf.detection.detr import HUB_NAME, Detr
from dldp_tf.settings import Settings, setting


@dataclass(frozen=True)
class Options(Settings):
    data_root: Path = setting(help="Holds prw-c6s1/frames and pets09-s2l1/frames.")


def main(options: Options) -> None:
    folders = [options.data_root / name / "frames" for name in ("prw-c6s1", "pets09-s2l1")]
    pictures = [read_picture(file) for folder in folders for file in list_pictures(folder)[::300]]
    ours = {precision: Detr(None, 512, precision) for precision in ("float32", "int8")}
    resized = [ours["int8"].resize(picture) for picture in pictures]
    processor = transformers.AutoImageProcessor.from_pretrained(HUB_NAME, do_resize=False)
    theirs = transformers.DetrForObjectDetection.from_pretrained(HUB_NAME).eval()
    with torch.inference_mode():
        theirs(**processor(resized[0], return_tensors="pt"))
        start = time.process_time()
        outputs = [theirs(**processor(picture, return_tensors="pt")) for picture in resized]
    milliseconds = 1000 * (time.process_time() - start) / len(pictures)
    true_scores = np.concatenate([output.logits[0].softmax(-1)[:, 1] for output in outputs])
    true_boxes = np.concatenate([output.pred_boxes[0] for output in outputs])
    people = true_scores >= Detr.min_score
    print(f"{len(pictures)} frames; errors are the largest over all queries, boxes in shares of the picture")
    print("| Implementation | CPU ms a frame | People | Score error | Box error |")
    print(f"| transformers | {milliseconds:.0f} | {people.sum()} | | |")
    for precision, detector in ours.items():
        detector.queries(resized[0])
        start = time.process_time()
        scores, boxes = map(np.concatenate, zip(*map(detector.queries, resized), strict=True))
        milliseconds = 1000 * (time.process_time() - start) / len(pictures)
        # Rounding can hand a person to another query, so only float32 compares query by query.
        errors = np.abs(scores - true_scores).max(), np.abs(boxes - true_boxes).max()
        shown = " | ".join(f"{error:.0e}" if precision == "float32" else "" for error in errors)
        print(f"| {precision} | {milliseconds:.0f} | {(scores >= Detr.min_score).sum()} | {shown} |")


if __name__ == "__main__":
    sys.exit(run(main))
