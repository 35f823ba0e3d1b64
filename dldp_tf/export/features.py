"""A network's pooled features, computed as the exported model computes them."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np

from dldp_tf.data.pictures import Picture
from dldp_tf.errors import InputError
from dldp_tf.export.litert import convert_embedder
from dldp_tf.runtime.picture_network import PictureNetwork


def int8_features(body: keras.Model, pictures: Sequence[Picture]) -> np.ndarray:
    """The body's outputs [N, F]."""
    with tempfile.TemporaryDirectory() as temporary:
        (file := Path(temporary, "body.tflite")).write_bytes(convert_embedder(body))
        network = PictureNetwork(file, body.input_shape[1:3])
    features = np.empty((len(pictures), body.output_shape[1]), np.float32)
    for row, outcome in enumerate(network.outcomes(pictures)):
        if isinstance(outcome, InputError):
            raise outcome
        (features[row],) = outcome.values()
    return features
