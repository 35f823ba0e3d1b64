"""Converts the person detector to LiteRT, with weights and activations in int8."""

import keras
import numpy as np
import tensorflow as tf

from dldp_tf.export.litert import holder_of
from dldp_tf.quiet import silenced


def convert_calibrated(model: keras.Model, samples: np.ndarray) -> bytes:
    """One picture of any size to `cells`. The sample pictures [N, H, W, 3] fix each map's range."""
    forward = tf.function(lambda pixels: {"cells": model(pixels, training=False)}, autograph=False)
    function = forward.get_concrete_function(tf.TensorSpec((1, None, None, 3), name="pixels"))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], holder_of(model))
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([sample[None].astype(np.float32)] for sample in samples)
    with silenced():
        return converter.convert()
