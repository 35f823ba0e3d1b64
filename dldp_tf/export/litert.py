"""Converts a Keras model to LiteRT."""

import keras
import tensorflow as tf

from dldp_tf.quiet import silenced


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


def holder_of(model: keras.Model) -> tf.Module:
    """The model's variables alone, so that nothing of Keras or of this package is saved with them."""
    holder = tf.Module()
    holder.weights = [variable.value for variable in model.variables]
    return holder
