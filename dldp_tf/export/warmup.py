"""TensorFlow Serving's warm-up requests, encoded here because its own package pins a TensorFlow release."""

from pathlib import Path

import numpy as np
import tensorflow as tf

WARMUP_FILE = "assets.extra/tf_serving_warmup_requests"
_BATCH_SIZES = (1, 8)


def write_warmup(saved_model: Path, size: tuple[int, int]) -> None:
    picture = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    encoded = tf.io.encode_jpeg(picture).numpy()
    (saved_model / WARMUP_FILE).parent.mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(saved_model / WARMUP_FILE)) as writer:
        for count in _BATCH_SIZES:
            writer.write(_prediction_log(b"serving_default", b"image_bytes", np.array([encoded] * count, object)))
            writer.write(_prediction_log(b"pixels", b"images", np.stack([picture] * count)))


def _prediction_log(signature: bytes, input_name: bytes, values: np.ndarray) -> bytes:
    model_spec = _field(1, b"dldp") + _field(3, signature)
    input_entry = _field(1, input_name) + _field(2, tf.make_tensor_proto(values).SerializeToString())
    request = _field(1, model_spec) + _field(2, input_entry)
    return _field(6, _field(1, request))


def _field(number: int, content: bytes) -> bytes:
    """A length-delimited protocol buffer field."""
    header, length = [number << 3 | 2], len(content)
    while length > 127:
        header.append(length & 127 | 128)
        length >>= 7
    return bytes([*header, length]) + content
