"""Chooses a detector."""

import math
from dataclasses import dataclass
from pathlib import Path

from dldp_tf.detection.boxes import Detections
from dldp_tf.detection.detector import Detector
from dldp_tf.errors import InputError
from dldp_tf.settings import Settings, setting

__all__ = ["Detections", "Detector", "DetectorSettings", "load_detector"]


@dataclass(frozen=True)
class DetectorSettings(Settings):
    detector: str = setting(
        "detr",
        help="What finds people: detr (downloaded on first use), a folder with DETR's model.safetensors, "
        "a TensorFlow Object Detection SavedModel, or a file of boxes (MOT .txt, COCO .json, PRW's dpm_test.mat).",
    )
    min_score: float | None = setting(
        None, minimum=-math.inf, help="The detector score from which a box counts as a person. Default: by detector."
    )
    detector_size: int = setting(
        512, minimum=128, maximum=1600, help="The short side at which DETR sees a picture. Raise it for distant people."
    )
    detector_precision: str = setting("int8", choices=("int8", "float32"), help="The arithmetic of DETR's backbone.")
    person_class: int = setting(1, minimum=0, help="The class of people in a SavedModel's label map.")


def load_detector(settings: DetectorSettings | None = None) -> Detector:
    settings = settings or DetectorSettings()
    detector = _open(settings)
    if settings.min_score is not None:
        detector.min_score = settings.min_score
    return detector


def _open(settings: DetectorSettings) -> Detector:
    # Each kind is imported on demand, as commands that detect nothing still import the settings.
    path = Path(settings.detector).expanduser()
    if settings.detector == "detr" or (path / "model.safetensors").is_file():
        from dldp_tf.detection.detr import Detr

        folder = None if settings.detector == "detr" else path
        return Detr(folder, settings.detector_size, settings.detector_precision)
    for folder in (path, path / "saved_model"):
        if (folder / "saved_model.pb").is_file():
            from dldp_tf.detection.saved_detector import SavedDetector

            return SavedDetector(folder, settings.person_class)
    if path.is_file():
        from dldp_tf.detection.box_files import read_boxes

        return read_boxes(path)
    raise InputError(
        f'detector is "{settings.detector}"; expected detr, a file of boxes, '
        "or a folder that holds saved_model.pb or model.safetensors."
    )
