"""Boxes that another program found: MOTChallenge text, COCO JSON, YOLO labels and PRW's DPM detections."""

from pathlib import Path

from dldp_tf.detection.box_files.coco import read_coco
from dldp_tf.detection.box_files.dpm import read_dpm
from dldp_tf.detection.box_files.lookup import BoxFile, FramesBoxes, ScenesBoxes
from dldp_tf.detection.box_files.mot import read_mot
from dldp_tf.detection.box_files.yolo import YoloLabels
from dldp_tf.errors import InputError

__all__ = ["BoxFile", "is_box_file", "read_boxes"]

_MOT_SUFFIXES = (".txt", ".csv", ".tsv")
_MODEL_FILES = ("*.safetensors", "*.tflite", "*.pb", "saved_model/*.pb")


def is_box_file(path: Path) -> bool:
    """Going by its name. A folder counts if it holds text files and no model."""
    if not path.is_dir():
        return path.suffix.lower() in (*_MOT_SUFFIXES, ".json", ".mat")
    return any(path.rglob("*.txt")) and not any(any(path.glob(model)) for model in _MODEL_FILES)


def read_boxes(path: Path, person_class: int | None = None) -> BoxFile:
    """A detector that looks boxes up. Without `person_class`, the file's own classes tell which is the person."""
    suffix = path.suffix.lower()
    if path.is_dir():
        return YoloLabels(path, person_class)
    if suffix in _MOT_SUFFIXES:
        return FramesBoxes(path, read_mot(path, person_class))
    if suffix == ".json":
        return ScenesBoxes(path, read_coco(path, person_class))
    if suffix == ".mat":
        return ScenesBoxes(path, read_dpm(path))
    raise InputError(
        f"{path} is not a file of boxes; expected MOT text (.txt), COCO .json, a folder of YOLO labels "
        "or PRW's dpm_test.mat."
    )
