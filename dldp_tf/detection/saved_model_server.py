"""Runs a TensorFlow Object Detection SavedModel for `detection.saved_detector`, as a process: FOLDER PERSON_CLASS.

A request is a line "HEIGHT WIDTH" and then RGB bytes. The reply is a line of JSON.
"""

import json
import os
import sys

import numpy as np

from dldp_tf.quiet import start_tensorflow

_OUTPUTS = ("detection_boxes", "detection_scores", "detection_classes")


class ObjectDetectionModel:
    def __init__(self, folder: str) -> None:
        import tensorflow as tf

        self._model = tf.saved_model.load(folder)  # The signature does not keep its variables alive.
        self._signature = self._model.signatures.get("serving_default")
        if self._signature is None or not set(_OUTPUTS) <= set(self._signature.structured_outputs):
            raise ValueError(f"expected a serving_default signature that gives {', '.join(_OUTPUTS)}")
        ((self._input_name, self._input),) = self._signature.structured_input_signature[1].items()

    def find(self, pixels: np.ndarray, wanted_class: int) -> np.ndarray:
        """Rows of top, left, bottom, right (as shares of the picture) and score."""
        import tensorflow as tf

        if self._input.dtype == tf.string:
            batch = tf.io.encode_png(pixels, compression=0)[None]
        else:
            size = self._input.shape[1:3]
            resized = tf.image.resize(pixels, size, antialias=True) if size.is_fully_defined() else pixels
            batch = tf.saturate_cast(resized, self._input.dtype)[None]
        outputs = self._signature(**{self._input_name: batch})
        count = int(outputs["num_detections"][0]) if "num_detections" in outputs else None
        boxes, scores, classes = (outputs[name][0].numpy()[:count] for name in _OUTPUTS)
        return np.column_stack([boxes, scores])[classes == wanted_class]


def _serve(folder: str, person_class: int) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What the graph prints must not pass for a reply.
    start_tensorflow()
    model = ObjectDetectionModel(folder)
    while line := sys.stdin.buffer.readline():
        height, width = map(int, line.split())
        pixels = np.frombuffer(sys.stdin.buffer.read(height * width * 3), np.uint8).reshape(height, width, 3)
        print(json.dumps(model.find(pixels, person_class).tolist()), file=replies, flush=True)


if __name__ == "__main__":
    try:
        _serve(sys.argv[1], int(sys.argv[2]))
    except Exception as error:  # TensorFlow raises many kinds, and the parent shows only the last line.
        sys.exit(f"{sys.argv[1]} does not work as an Object Detection SavedModel: {' '.join(str(error).split())[:300]}")
