"""How well a handed-over clip hides other people on PETS09, by its true boxes, and the processor time that it takes.

python benchmarks/clips.py --data_root=DATA --detector=detr
"""

import shutil
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import dldp_tf
from dldp_tf.cli.command import run
from dldp_tf.data.boxes import covered_share, cut_out, iou
from dldp_tf.data.pictures import list_pictures, read_picture
from dldp_tf.detection.loading import DetectorSettings
from dldp_tf.ingest.reading import Reader
from dldp_tf.ingest.records import InputFile
from dldp_tf.search.clips import box_at, write_clip
from dldp_tf.settings import Settings, setting
from dldp_tf.video.decoding import open_video
from dldp_tf.video.settings import VideoSettings

RATE, FRAMES = 7, 70


@dataclass(frozen=True)
class Options(Settings):
    data_root: Path = setting(help="Holds pets09-s2l1/.")
    starts: tuple[int, ...] = setting((100, 400, 700), help="The frames after which ten-second stretches start.")


def head_of(box: np.ndarray) -> np.ndarray:
    return box * [1, 1, 0.5, 0.2] + [box[2] / 4, 0, 0, 0]


def detail_kept(shown: np.ndarray, original: np.ndarray, box: np.ndarray) -> float:
    """Of the gradients in a head, the top fifth of a box: 1 if untouched, 0 if blurred away."""
    a, b = (np.diff(cut_out(pixels, head_of(box)).mean(axis=2), axis=1) for pixels in (shown, original))
    return (a * b).sum() / (b * b).sum() if b.any() else np.nan


def main(options: Options, detection: DetectorSettings) -> None:
    pictures = list_pictures(options.data_root / "pets09-s2l1/frames")
    truth = np.loadtxt(options.data_root / "pets09-s2l1/gt/gt.txt", delimiter=",")
    reader = Reader(dldp_tf.load(), detection, VideoSettings(frame_rate=RATE))
    own, others, inside, spent, frames = [], [], [], 0.0, 0
    for start in options.starts:
        with tempfile.TemporaryDirectory() as name:
            for picture in pictures[start : start + FRAMES]:
                shutil.copy(picture, name)
            tracks = [seen for batch in reader.batches([InputFile(Path(name), "video")]) for seen in batch.appearances]
            seen = max(tracks, key=lambda track: track.last_time - track.first_time)
            rows = truth[truth[:, 0] == start + seen.frame]
            subject = rows[iou(rows[:, 2:6], np.array([seen.box])).argmax(), 1]
            began = time.process_time()
            clip = write_clip(Path(name, "clip.mp4"), seen, reader, blur=True)
            spent += time.process_time() - began
            for frame in open_video(Path(name, "clip.mp4")).frames():
                number, frames = start + round(clip.first_time * RATE) + frame.number, frames + 1
                original = read_picture(pictures[number - 1])
                outline = box_at(seen.trail, clip.first_time + frame.time)
                for _, person, *box in truth[truth[:, 0] == number, :6]:
                    (own if person == subject else others).append(detail_kept(frame.pixels, original, np.array(box)))
                    if person != subject and outline is not None:
                        share = covered_share(head_of(np.array(box))[None], outline[None]).item()
                        inside += others[-1:] if share > 0.3 else []
    own, others, inside = (np.array(kept)[~np.isnan(kept)] for kept in (own, others, inside))
    print(f"Other people's heads with under a third of their detail: {np.mean(others < 1 / 3):.1%} of {len(others)}")
    print(f"Of those that reach into the person's box: {np.sum(inside < 1 / 3)} of {len(inside)}")
    print(f"The person's head with over half of its detail: {np.mean(own > 0.5):.1%} of {len(own)}")
    print(f"Processor seconds for a second of clip: {spent / (frames / RATE):.2f}")


if __name__ == "__main__":
    sys.exit(run(main))
