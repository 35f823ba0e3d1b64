"""Detecting, tracking and embedding 1080p H.264 at 30 frames a second, beside decoding plus YOLO11n alone.

    python benchmarks/video_speed.py --data_root=DATA --folder=CLIPS --yolo=yolo11n.onnx --detector=fast

The clips are made once, at 4 Mbit/s, with sensor noise and a running clock in the corner. The busy ones are
TUD-Stadtmitte enlarged, with six or seven people in view; the empty one is a rendered street.
`detector_speed.py` exports the YOLO file. The peer is given every help: the decoder scales for it, it has one frame
on each core, and it does no work on boxes.
"""

import functools
import resource
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import onnxruntime
from av.video.reformatter import VideoReformatter
from PIL import Image, ImageDraw

import dldp_tf
from dldp_tf.cli.command import run
from dldp_tf.data.pictures import list_pictures
from dldp_tf.data.rendered.people import draw_street
from dldp_tf.detection.loading import DetectorSettings, load_detector
from dldp_tf.runtime.interpreters import usable_cores
from dldp_tf.settings import Settings, setting
from dldp_tf.storage import atomic
from dldp_tf.tracking.appearances import find_tracks
from dldp_tf.video.settings import VideoSettings

SIZE, RATE, CLIP_FRAMES = (1920, 1080), 30, 300
PEER_STRIDE = 12  # 2.5 frames a second
CLIPS = {"busy": 3, "busy_without_b_frames": 0, "empty": 3}  # B-frames in a row


@dataclass(frozen=True)
class Options(Settings):
    data_root: Path = setting(help="Holds mot15/.")
    folder: Path = setting(help="Where the clips are kept.")
    yolo: Path = setting(help="YOLO11n's ONNX export for 640 x 384.")
    clips: tuple[str, ...] = setting(tuple(CLIPS), choices=tuple(CLIPS), help="Which to time.")
    loops: int = setting(3, minimum=1, help="How often each clip's ten seconds are repeated in the file.")
    rounds: int = setting(3, minimum=1, help="The median of so many runs counts.")
    every_frame: bool = setting(True, help="Also time YOLO11n on every frame.")


def scenes(name: str, data_root: Path) -> Iterable[Image.Image]:
    if name == "empty":
        street = draw_street(np.random.default_rng([0, 4, 0]), SIZE, horizon=0.4)
        return (street.copy() for _ in range(CLIP_FRAMES))
    files = list_pictures(data_root / "mot15/TUD-Stadtmitte/img1")[: CLIP_FRAMES // 2]
    # There and back, so that the clip can be looped.
    return (Image.open(file).resize(SIZE, Image.Resampling.BILINEAR, (0, 30, 640, 390)) for file in files + files[::-1])


def encode(scenes: Iterable[Image.Image], b_frames: int, path: Path) -> None:
    noise = np.random.default_rng(0).integers(0, 9, (SIZE[1] * 3 // 2 + CLIP_FRAMES, SIZE[0]), np.uint8)
    with atomic(path) as draft, av.open(str(draft), "w") as container:
        options = {"preset": "superfast", "b": "4M", "g": "60", "bf": str(b_frames)}
        stream = container.add_stream("libx264", RATE, options)
        stream.codec_context.width, stream.codec_context.height = SIZE
        for number, scene in enumerate(scenes):
            ImageDraw.Draw(scene).text((40, 20), f"12:00:{number // RATE:02}", "white", font_size=48)
            planes = av.VideoFrame.from_ndarray(np.asarray(scene), "rgb24").to_ndarray(format="yuv420p")
            planes = planes + noise[number : number + len(planes)]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        container.mux(stream.encode())


def looped(name: str, options: Options) -> Path:
    clip, path = options.folder / f"{name}.mp4", options.folder / "looped.mp4"
    if not clip.exists():
        encode(scenes(name, options.data_root), CLIPS[name], clip)
    with av.open(str(path), "w") as joined:
        for position in range(options.loops):
            with av.open(str(clip)) as source:
                stream = source.streams.video[0]
                copy = joined.streams.video[0] if position else joined.add_stream_from_template(stream)
                offset = int(Fraction(position * CLIP_FRAMES, RATE) / stream.time_base)
                for packet in source.demux(stream):
                    if packet.size:
                        packet.pts, packet.dts, packet.stream = packet.pts + offset, packet.dts + offset, copy
                        joined.mux(packet)
    return path


def run_peer(session: onnxruntime.InferenceSession, stride: int, path: Path) -> None:
    """With a stride of 0, it only decodes."""

    def detect(pixels: np.ndarray) -> None:
        planes = np.full((1, 3, 384, 640), 114 / 255, np.float32)
        planes[0, :, 12:372] = pixels.transpose(2, 0, 1) / np.float32(255)
        session.run(None, {"images": planes})

    scaler, pending = VideoReformatter(), deque[Future]()
    with av.open(str(path)) as container, ThreadPoolExecutor(usable_cores()) as pool:
        container.streams.video[0].codec_context.thread_type = "AUTO"
        for number, frame in enumerate(container.decode(video=0)):
            if stride and number % stride == 0:
                pending.append(pool.submit(detect, scaler.reformat(frame, 640, 360, "rgb24", threads=1).to_ndarray()))
                if len(pending) > 2 * usable_cores():
                    pending.popleft().result()


def timed(job: Callable[[Path], object], path: Path) -> tuple[float, float]:
    wall, processor = time.perf_counter(), time.process_time()
    job(path)
    return time.perf_counter() - wall, time.process_time() - processor


def main(options: Options, detection: DetectorSettings, settings: VideoSettings) -> None:
    one_core = onnxruntime.SessionOptions()
    one_core.intra_op_num_threads = 1
    peer = functools.partial(run_peer, onnxruntime.InferenceSession(options.yolo, one_core))
    detector, model, counts = load_detector(detection), dldp_tf.load(), []
    jobs: dict[str, Callable[[Path], object]] = {
        "ours": lambda path: counts.append(sum(1 for _ in find_tracks(path, detector, model, settings))),
        "decoding alone": functools.partial(peer, 0),
        "decoding and YOLO11n, 2.5 a second": functools.partial(peer, PEER_STRIDE),
    }
    if options.every_frame:
        jobs["decoding and YOLO11n, every frame"] = functools.partial(peer, 1)
    seconds = options.loops * CLIP_FRAMES / RATE
    print(
        "| Clip | Job | Hours an hour | CPU ms a second of footage | Our speed over its: wall | CPU |\n"
        + "|---" * 6
        + "|"
    )
    for name in options.clips:
        path = looped(name, options)
        # In turn, so that all meet the same load.
        medians = np.median([[timed(job, path) for job in jobs.values()] for _ in range(options.rounds)], axis=0)
        for job, (wall, processor), ratios in zip(jobs, medians, medians / medians[0], strict=True):
            cells = f"{seconds / wall:.1f} | {1000 * processor / seconds:.0f} | {ratios[0]:.2f} | {ratios[1]:.2f}"
            print(f"| {name} | {job}{f', {counts[-1]} tracks' * (job == 'ours')} | {cells} |", flush=True)
    print(f"Peak memory, the peer's included: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    sys.exit(run(main))
