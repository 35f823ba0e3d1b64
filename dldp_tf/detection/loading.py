"""Chooses a detector. A new kind needs a file with its `Detector`, and a row in `_KINDS`."""

import dataclasses
import math
from collections.abc import Callable
from pathlib import Path

from dldp_tf.data.boxes import Detections
from dldp_tf.detection import detr, fast
from dldp_tf.detection.box_files import read_boxes
from dldp_tf.detection.detector import Detector
from dldp_tf.detection.onnx_detector import OnnxDetector
from dldp_tf.detection.saved_detector import SavedDetector
from dldp_tf.errors import InputError
from dldp_tf.settings import Settings, setting

__all__ = ["BUILT_IN", "Detections", "Detector", "DetectorSettings", "load_detector"]

BUILT_IN = ("detr", "fast")  # names that are never taken for paths
_CHOICES = (
    "detr (downloaded on first use), fast (bundled), a YOLO .onnx file, a folder from train_detector, "
    "a folder with DETR's model.safetensors, a TensorFlow Object Detection SavedModel, "
    "a file of boxes (MOT .txt, COCO .json, PRW's dpm_test.mat) or a folder of YOLO labels"
)


@dataclasses.dataclass(frozen=True)
class DetectorSettings(Settings):
    """What `load_detector` takes. Each field is also a flag of the commands that detect.

    >>> load_detector(DetectorSettings(detector="fast", min_score=0.6)).min_score
    0.6
    """

    detector: str = setting("detr", help=f"What finds people: {_CHOICES}. {{name}} stands for each video's name.")
    min_score: float | None = setting(
        None, minimum=-math.inf, help="The detector score from which a box counts as a person. Default: by detector."
    )
    detector_size: int = setting(
        512, minimum=128, maximum=1600, help="The short side at which detr and fast see a picture of up to 1080p."
    )
    detector_precision: str = setting("int8", choices=("int8", "float32"), help="The arithmetic of DETR's backbone.")
    close_ups: bool = setting(True, help="DETR also looks at tiles, where there is a crowd or someone distant.")
    person_class: int | None = setting(
        None, minimum=0, help="The class of people in your own model or boxes. Default: by name, or the usual one."
    )

    def idle_flags(self) -> tuple[list[str], str]:
        """The flags that the chosen detector would not obey, and the reason to give a user who wrote one."""
        template = "{" in self.detector and not Path(self.detector).exists()
        kind = _KINDS[-1] if template else _kind_of(self.detector)
        optional = dict.fromkeys(flag for other in _KINDS for flag in other.flags)
        return [flag for flag in optional if flag not in kind.flags], f"the detector is {kind.name}"


def load_detector(settings: DetectorSettings | None = None) -> Detector:
    """Opens the detector that the settings name. Only DETR's first use and a SavedModel need TensorFlow.

    Args:
        settings: left out, those of the commands when no flag is given.

    Raises:
        InputError: the detector is missing, damaged, or of an unknown kind.

    >>> import numpy as np
    >>> detector = load_detector(DetectorSettings(detector="fast"))
    >>> len(detector.detect(np.zeros((480, 640, 3), np.uint8)))
    0
    """
    settings = settings or DetectorSettings()
    detector = _kind_of(settings.detector).load(Path(settings.detector).expanduser(), settings)
    if settings.min_score is not None:
        detector.min_score = settings.min_score
    return detector


@dataclasses.dataclass(frozen=True)
class _Kind:
    name: str  # for messages, and for --detector if it is built in
    flags: tuple[str, ...]  # those that it obeys, besides min_score
    load: Callable[[Path, DetectorSettings], Detector]
    fits: Callable[[Path], bool] = lambda path: False


def _detr(folder: Path | None, settings: DetectorSettings) -> Detector:
    size = settings.detector_size
    scout = fast.FastDetector(fast.BUNDLED_DETECTOR, size) if settings.close_ups else None
    return detr.Detr(folder, size, settings.detector_precision, settings.person_class if folder else None, scout)


def _saved_model(path: Path) -> Path | None:
    return next((folder for folder in (path, path / "saved_model") if (folder / "saved_model.pb").is_file()), None)


_DETR_FLAGS = ("detector_size", "detector_precision", "close_ups")
_KINDS = (
    _Kind("detr", _DETR_FLAGS, lambda _, settings: _detr(None, settings)),
    _Kind(
        "fast", ("detector_size",), lambda _, settings: fast.FastDetector(fast.BUNDLED_DETECTOR, settings.detector_size)
    ),
    _Kind(
        "one from train_detector",
        ("detector_size",),
        lambda path, settings: fast.FastDetector(path, settings.detector_size),
        lambda path: (path / fast.CARD_FILE).is_file(),
    ),
    _Kind(
        "a DETR of your own", (*_DETR_FLAGS, "person_class"), _detr, lambda path: (path / "model.safetensors").is_file()
    ),
    _Kind(
        "an ONNX model",
        ("person_class",),
        lambda path, settings: OnnxDetector(path, settings.person_class),
        lambda path: path.suffix.lower() == ".onnx" and path.is_file(),
    ),
    _Kind(
        "a SavedModel",
        ("person_class",),
        lambda path, settings: SavedDetector(_saved_model(path) or path, settings.person_class),
        lambda path: _saved_model(path) is not None,
    ),
    _Kind(
        "a file of boxes",
        ("person_class",),
        lambda path, settings: read_boxes(path, settings.person_class),
        lambda path: path.is_file() or (path.is_dir() and any(path.rglob("*.txt"))),
    ),
)


def _kind_of(detector: str) -> _Kind:
    for kind in _KINDS:
        if kind.name == detector if detector in BUILT_IN else kind.fits(Path(detector).expanduser()):
            return kind
    raise InputError(f'detector is "{detector}"; expected {_CHOICES}.')
