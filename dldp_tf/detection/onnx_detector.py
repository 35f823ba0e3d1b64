"""A YOLO model as Ultralytics exports it to ONNX, run by ONNX Runtime."""

import ast
from pathlib import Path

import numpy as np

from dldp_tf.data.boxes import Detections, from_corners
from dldp_tf.detection.detector import LEAST_SCORE, PERSON_NAMES, Detector, View, resized
from dldp_tf.errors import InputError, missing_module

_USUAL_SIDE = 640
_BLOCK = 32
_INPUT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}


class OnnxDetector(Detector):
    """Takes RGB [1, 3, H, W] from 0 to 1. Reads either of the two layouts of output, in the input's pixels:

    [1, 4 + classes, anchors] of centre, size and each class's score (YOLOv8, YOLO11), or [1, boxes, 6] of corners,
    score and class (YOLOv10, YOLO26, and any export with `nms=True`).
    """

    min_score = 0.4

    def __init__(self, path: Path, person_class: int | None) -> None:
        try:
            import onnxruntime
        except ImportError:
            raise missing_module("onnxruntime", "onnx") from None
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4  # callers bring one picture for each core
        try:
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
            self._read_interface(person_class)
            self._read_layout(self._run(np.zeros((*self._frame[::-1], 3), np.uint8)))
        except InputError as error:
            raise InputError(f"{path} {error}") from None
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise InputError(f"{path} does not work as an ONNX detector ({str(error)[:200]}).") from error

    def _read_interface(self, person_class: int | None) -> None:
        facts = self._session.get_modelmeta().custom_metadata_map
        (self._input, *others) = self._session.get_inputs()
        shape = self._input.shape
        if others or len(shape) != 4 or shape[1] != 3 or self._input.type not in _INPUT_TYPES:
            raise InputError(f"takes {self._input.type} {shape}; expected one input of floats [1, 3, height, width].")
        if (
            facts.get("task", "detect") not in ("detect", "segment", "pose")
            or "RTDETR" in facts.get("description", "").replace("-", "").upper()
        ):
            raise InputError("is not a YOLO model that gives upright boxes; export one whose task is detect.")
        self._fixed = isinstance(shape[2], int) and isinstance(shape[3], int)
        height, width = shape[2:] if self._fixed else ast.literal_eval(facts.get("imgsz", str([_USUAL_SIDE] * 2)))
        self._frame = (width, height)
        self._names: dict[int, str] = ast.literal_eval(facts.get("names", "{}"))
        named = [number for number, name in self._names.items() if name.lower() in PERSON_NAMES]
        if person_class is None and len(self._names) > 1 and not named:
            raise InputError(f'has no class called "person"; give --person_class, from {str(self._names)[:200]}.')
        self._people = (named or [0]) if person_class is None else [person_class]

    def _read_layout(self, output: np.ndarray) -> None:
        if output.ndim != 2 or min(output.shape) < 5:
            raise InputError(
                f"gives {list(output.shape)} for a picture; expected [4 + classes, anchors] or [boxes, 6]."
            )
        # YOLOv5's [anchors, 5 + classes] would pass for either, and give nonsense.
        self._by_anchor = output.shape[0] < output.shape[1] and output.shape[1] != 6
        if not self._by_anchor and (output.shape[1] < 6 or (output[:, 5] % 1).any()):
            raise InputError("has YOLOv5's layout or an unknown one; export it with the current `ultralytics` package.")
        classes = len(self._names) or (len(output) - 4 if self._by_anchor else np.inf)
        if max(self._people) >= classes:
            raise InputError(f"has {classes} classes, counted from 0, but person_class is {max(self._people)}.")

    def working_size(self, width: int, height: int, shortest: float = 0) -> tuple[int, int]:
        scale = min(self._frame[0] / width, self._frame[1] / height)
        return max(1, round(width * scale)), max(1, round(height * scale))

    def _search(self, view: View) -> Detections:
        size = self.working_size(*view.size)
        margins = np.subtract(self._frame, size) if self._fixed else np.negative(size) % _BLOCK
        padding = [(margin // 2, margin - margin // 2) for margin in margins[::-1]]
        output = self._run(np.pad(resized(view.pixels, size), [*padding, (0, 0)], constant_values=114))
        if self._by_anchor:
            centres, sizes = output[:2].T, output[2:4].T
            found = Detections(np.hstack([centres - sizes / 2, sizes]), output[4:][self._people].max(axis=0))
        else:
            found = Detections(from_corners(output[:, :4]), output[:, 4])[np.isin(output[:, 5], self._people)]
        found = found[found.scores >= min(LEAST_SCORE, max(self.min_score, 0.001))].without_duplicates(0.7)
        return Detections.joined([found]).placed((1, 1), -(margins // 2)).placed(np.divide(view.size, size))

    def _run(self, pixels: np.ndarray) -> np.ndarray:
        planes = np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], _INPUT_TYPES[self._input.type])
        planes /= 255
        return np.asarray(self._session.run(None, {self._input.name: planes})[0][0], np.float32)
