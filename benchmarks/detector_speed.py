"""The detectors' time for a frame on one core, beside YOLO11n in ONNX Runtime at the same picture size.

    python benchmarks/detector_speed.py --data_root=DATA --yolo=yolo11n.onnx

If that file is missing, Ultralytics exports it in the peers' environment. Its weights are untrained, which changes no
timing, but it finds nobody: so it is timed without the work on boxes, and ours both without and with.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
from environments import peers_python

from dldp_tf.cli.command import run
from dldp_tf.data.pictures import list_pictures, read_picture
from dldp_tf.detection.fast import BUNDLED_DETECTOR, MODEL_FILE
from dldp_tf.detection.interpreters import AnySizeInterpreters
from dldp_tf.detection.loading import DetectorSettings, load_detector
from dldp_tf.settings import Settings, setting

SIZE = (384, 640)  # at which Ultralytics sees a 16:9 frame
EXPORT = f"import ultralytics; ultralytics.YOLO('yolo11n.yaml').export(format='onnx', imgsz={SIZE}, simplify=False)"


@dataclass(frozen=True)
class Options(Settings):
    data_root: Path = setting(help="Holds pets09-s2l1/frames.")
    yolo: Path = setting(help="YOLO11n's ONNX export for 640 x 384.")


def export_yolo(path: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        offline = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": scratch}
        subprocess.run([peers_python(), "-c", EXPORT], cwd=scratch, env=os.environ | offline, check=True)
        path.write_bytes(Path(scratch, "yolo11n.onnx").read_bytes())


def main(options: Options) -> None:
    if not options.yolo.exists():
        export_yolo(options.yolo)
    one_core = onnxruntime.SessionOptions()
    one_core.intra_op_num_threads = 1
    yolo, network = (
        onnxruntime.InferenceSession(options.yolo, one_core),
        AnySizeInterpreters(BUNDLED_DETECTOR / MODEL_FILE),
    )
    fast, detr = (load_detector(DetectorSettings(detector=name, detector_size=SIZE[0])) for name in ("fast", "detr"))
    runners: dict[str, Callable[[np.ndarray], object]] = {
        "YOLO11n, the network alone": lambda frame: yolo.run(
            None, {"images": frame.transpose(2, 0, 1)[None] / np.float32(255)}
        ),
        "fast, the network alone": lambda frame: network(frame[None].astype(np.float32)),
        "fast, with its coarser level and its boxes": fast.candidates,
        "detr": detr.candidates,
    }
    seconds: dict[str, list[float]] = {name: [] for name in runners}
    for file in list_pictures(options.data_root / "pets09-s2l1/frames")[::25]:
        frame = read_picture(file, SIZE)
        for name, runner in runners.items():  # in turn, so that all meet the same load
            start = time.process_time()
            runner(frame)
            seconds[name].append(time.process_time() - start)
    medians = {name: np.median(own) for name, own in seconds.items()}
    print("| Detector | CPU ms a frame | Times YOLO11n's rate |\n|---|---:|---:|")
    for name, median in medians.items():
        print(f"| {name} | {1000 * median:.1f} | {next(iter(medians.values())) / median:.2f} |")


if __name__ == "__main__":
    sys.exit(run(main))
