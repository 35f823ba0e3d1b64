"""Converts a Keras model to LiteRT."""

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert.schema_py_generated import TensorType
from ai_edge_litert.tools import flatbuffer_utils

from dldp_tf.quiet import silenced

_SMALL_KERNEL = 25_000  # weights. It covers MobileNet's depthwise kernels, for which int8 has no quick code.


def convert_to_litert(model: keras.Model, *, int8: bool = True) -> bytes:
    """A model for one picture at a time.

    Weights are stored as int8 and activations are scaled to int8 as they come. That needs no calibration pictures,
    and holds up on transformers, whose outliers defeat fixed ranges.
    """
    forward = tf.function(lambda pixels: model(pixels, training=False), autograph=False)
    function = forward.get_concrete_function(tf.TensorSpec((1, *model.input_shape[1:]), name="pixels"))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], holder_of(model))
    converter.optimizations = [tf.lite.Optimize.DEFAULT] if int8 else []
    with silenced():
        return converter.convert()


def convert_embedder(model: keras.Model) -> bytes:
    """As int8, but layers with small kernels compute in float32.

    Scaling their large maps to int8 costs more time than it saves, and nearly all of a MobileNet's lost accuracy.
    """
    litert = flatbuffer_utils.read_model_from_bytearray(bytearray(convert_to_litert(model)))
    for tensor in litert.subgraphs[0].tensors:
        if tensor.type == TensorType.INT8 and np.prod(tensor.shape) < _SMALL_KERNEL:
            stored, steps = litert.buffers[tensor.buffer], tensor.quantization
            kernel = np.frombuffer(stored.data, np.int8).reshape(tensor.shape).swapaxes(steps.quantizedDimension, -1)
            stored.data = (kernel * np.float32(steps.scale)).swapaxes(steps.quantizedDimension, -1).tobytes()
            tensor.type, tensor.quantization = TensorType.FLOAT32, None
    return bytes(flatbuffer_utils.convert_object_to_bytearray(litert))


def holder_of(model: keras.Model) -> tf.Module:
    """The model's variables alone, so that nothing of Keras or of this package is saved with them."""
    holder = tf.Module()
    holder.weights = [variable.value for variable in model.variables]
    return holder
