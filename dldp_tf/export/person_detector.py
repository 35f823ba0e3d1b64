"""Converts the person detector to LiteRT, with weights and activations in int8."""

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert.schema_py_generated import BufferT
from ai_edge_litert.tools import flatbuffer_utils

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
        return with_matching_biases(converter.convert())


def with_matching_biases(content: bytes) -> bytes:
    """A bias must count in its input's step times its kernel's.

    Where the model fixes an input's range, the converter still derives the bias's step from the calibrated one.
    """
    litert = flatbuffer_utils.read_model_from_bytearray(bytearray(content))
    graph = litert.subgraphs[0]
    for operator in graph.operators:
        if len(operator.inputs) == 3:  # only convolutions have three
            features, kernel, bias = (graph.tensors[index] for index in operator.inputs)
            steps, stored = (
                np.float32(features.quantization.scale) * kernel.quantization.scale,
                litert.buffers[bias.buffer],
            )
            values = np.frombuffer(stored.data, np.int32) * np.float64(bias.quantization.scale)
            bias.buffer, bias.quantization.scale = len(litert.buffers), steps  # Equal biases may share a buffer.
            litert.buffers.append(BufferT())
            litert.buffers[-1].data = np.rint(values / steps).clip(-(2**30), 2**30).astype(np.int32).tobytes()
    return bytes(flatbuffer_utils.convert_object_to_bytearray(litert))
