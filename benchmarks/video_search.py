"""Searches videos made from PETS09 S2L1 for people cut out of a frame three seconds after each video's end."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from commands import command
from PIL import Image

from dldp_tf.cli.command import run
from dldp_tf.data.boxes import cut_out, iou
from dldp_tf.data.pictures import list_pictures, read_picture
from dldp_tf.settings import Settings, setting

RATE = 7
CLIPS = ((1, 125), (171, 325), (451, 700))  # first and last frame
GAP = 3 * RATE


@dataclass(frozen=True)
class Options(Settings):
    data_root: Path = setting(help="The folder that holds pets09-s2l1.")
    workdir: Path = setting(help="Gets the videos, queries, indexes and reports. A rerun with it detects nothing.")


def write_video(path: Path, frames: list[Path]) -> None:
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", RATE, {"preset": "veryfast"})
        stream.height, stream.width, _ = read_picture(frames[0]).shape
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(read_picture(frame), "rgb24")))
        container.mux(stream.encode())


def dldp(stage: str, **flags: object) -> bytes:
    return subprocess.run(command(stage, **flags), check=True, stdout=subprocess.PIPE).stdout


def person_of(match: dict, truth: np.ndarray, first_frame: int) -> int | None:
    present = truth[truth[:, 0] == match["frame"] + first_frame - 1]
    overlaps = iou(np.array([match["box"]]), present[:, 2:6])[0]
    return int(present[overlaps.argmax(), 1]) if overlaps.max() >= 0.4 else None


def main(options: Options) -> None:
    frames = list_pictures(options.data_root / "pets09-s2l1" / "frames")
    truth = np.loadtxt(options.data_root / "pets09-s2l1" / "gt" / "gt.txt", delimiter=",")
    truth[:, 2:4] -= 1
    options.workdir.mkdir(parents=True, exist_ok=True)
    print("| Frames | Appearances | Queries | Right at rank 1 | Within rank 3 | Marked same: right | wrong |")
    print("|---" * 7 + "|")
    for first, last in CLIPS:
        video, index = options.workdir / f"from-{first}.mp4", options.workdir / f"index-{first}"
        if not video.exists():
            write_video(video, frames[first - 1 : last])
        dldp("index", index=index, input=video, rebuild=index.exists())
        in_video = truth[(truth[:, 0] >= first) & (truth[:, 0] <= last), 1]
        counts = np.zeros(5, int)
        for _, person, *box in truth[(truth[:, 0] == last + GAP) & np.isin(truth[:, 1], in_video), :6]:
            query = options.workdir / f"from-{first}-person-{person:.0f}.png"
            Image.fromarray(cut_out(read_picture(frames[last + GAP - 1]), box)).save(query)
            found = json.loads(dldp("search", query=query, gallery=index, json=True, report=query.with_suffix(".html")))
            right = np.array([person_of(match, truth, first) == person for match in found["matches"]])
            same = np.array([bool(match["same_person"]) for match in found["matches"]])
            counts += [1, right[0], right[:3].any(), (same & right).sum(), (same & ~right).sum()]
        print(f"| {first} to {last} | {found['gallery']} | {' | '.join(map(str, counts))} |", flush=True)


if __name__ == "__main__":
    sys.exit(run(main))
