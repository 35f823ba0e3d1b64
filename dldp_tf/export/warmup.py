"""TensorFlow Serving's warm-up requests."""

from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

WARMUP_FILE = "assets.extra/tf_serving_warmup_requests"
_BATCH_SIZES = (1, 8)


def write_warmup(saved_model: Path, size: tuple[int, int]) -> None:
    picture = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    encoded = tf.io.encode_jpeg(picture).numpy()
    (saved_model / WARMUP_FILE).parent.mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(saved_model / WARMUP_FILE)) as writer:
        for count in _BATCH_SIZES:
            writer.write(_prediction_log("serving_default", "image_bytes", np.array([encoded] * count, object)))
            writer.write(_prediction_log("pixels", "images", np.stack([picture] * count)))


def _prediction_log(signature: str, input_name: str, values: np.ndarray) -> bytes:
    request = {
        "model_spec": {"name": "dldp", "signature_name": signature},
        "inputs": {input_name: tf.make_tensor_proto(values)},
    }
    return PredictionLog(predict_log={"request": request}).SerializeToString()
