"""A network's pooled features, computed as the exported model computes them."""

import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keras
import numpy as np

from dldp_tf.data.pictures import Picture, read_picture
from dldp_tf.export.litert import convert_embedder
from dldp_tf.progress import progress
from dldp_tf.runtime.interpreters import Interpreters, usable_cores


def int8_features(body: keras.Model, pictures: Sequence[Picture]) -> np.ndarray:
    """The body's outputs [N, F]."""
    with tempfile.TemporaryDirectory() as temporary:
        (file := Path(temporary, "body.tflite")).write_bytes(convert_embedder(body))
        network = Interpreters(file)

    def forward(picture: Picture) -> np.ndarray:
        (output,) = network(read_picture(picture, body.input_shape[1:3])[None].astype(np.float32)).values()
        return output[0]

    workers = ThreadPoolExecutor(usable_cores())
    try:
        outputs = progress(workers.map(forward, pictures), label="embedding", unit="pictures", total=len(pictures))
        return np.fromiter(outputs, (np.float32, body.output_shape[1]), len(pictures))
    finally:
        workers.shutdown(cancel_futures=True)
