"""Hours of 1080p footage at 30 frames a second that are detected, tracked and embedded in an hour.

    python benchmarks/video_speed.py --folder=CLIPS

The clips are rendered into the folder once: H.264 at 4 Mbit/s, with sensor noise and a running clock in the corner.
"""

import resource
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw

import dldp_tf
from dldp_tf.cli.command import run
from dldp_tf.data.rendered.people import draw_street
from dldp_tf.data.rendered.scenes import street_frames
from dldp_tf.detection.loading import load_detector
from dldp_tf.settings import Settings, setting
from dldp_tf.storage import atomic
from dldp_tf.tracking.appearances import find_tracks
from dldp_tf.video.decoding import open_video

SIZE, RATE, CLIP_FRAMES = (1920, 1080), 30, 300


@dataclass(frozen=True)
class Options(Settings):
    folder: Path = setting(help="Where the rendered clips are kept.")


def encode(scenes: Iterable[Image.Image], path: Path) -> None:
    noise = np.random.default_rng(0).integers(0, 9, (SIZE[1] * 3 // 2 + CLIP_FRAMES, SIZE[0]), np.uint8)
    with atomic(path) as draft, av.open(str(draft), "w") as container:
        stream = container.add_stream("libx264", RATE, {"preset": "superfast", "b": "4M", "g": "60"})
        stream.width, stream.height = SIZE
        for number, scene in enumerate(scenes):
            ImageDraw.Draw(scene).text((40, 20), f"12:00:{number // RATE:02}", "white", font_size=48)
            planes = av.VideoFrame.from_ndarray(np.asarray(scene), "rgb24").to_ndarray(format="yuv420p")
            planes = planes + noise[number : number + len(planes)]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        container.mux(stream.encode())


def join(clips: list[Path], path: Path) -> None:
    """Copies the clips' packets into one file."""
    with av.open(str(path), "w") as joined:
        for position, clip in enumerate(clips):
            with av.open(str(clip)) as source:
                stream = source.streams.video[0]
                copy = joined.streams.video[0] if position else joined.add_stream_from_template(stream)
                offset = int(Fraction(position * CLIP_FRAMES, RATE) / stream.time_base)
                for packet in source.demux(stream):
                    if packet.size:
                        packet.pts, packet.dts, packet.stream = packet.pts + offset, packet.dts + offset, copy
                        joined.mux(packet)


def main(options: Options) -> None:
    empty, busy = options.folder / "empty.mp4", options.folder / "busy.mp4"
    if not busy.exists():
        street = draw_street(np.random.default_rng([0, 4, 0]), SIZE, horizon=0.4)
        encode((street.copy() for _ in range(CLIP_FRAMES)), empty)
        encode((scene for scene, _ in street_frames(people=8, frames=CLIP_FRAMES, seed=0, size=SIZE)), busy)
    detector, model = load_detector(), dldp_tf.load()
    print("| People in view | Seconds of footage | Appearances | Hours an hour | Peak memory so far, MB |")
    cases = {"never": [empty] * 10, "a tenth of the time": [empty] * 5 + [busy] + [empty] * 4, "always": [busy] * 3}
    for name, clips in cases.items():
        join(clips, options.folder / "joined.mp4")
        start = time.perf_counter()
        video = open_video(options.folder / "joined.mp4")
        count = sum(1 for _ in find_tracks(video, detector, model))
        speed = video.duration / (time.perf_counter() - start)
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"| {name} | {video.duration:.0f} | {count} | {speed:.1f} | {megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    sys.exit(run(main))
