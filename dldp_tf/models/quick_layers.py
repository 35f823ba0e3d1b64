"""Two of Keras's layers, with the same results and weights, that train faster on a CPU.

They exist only while a model trains: a stored graph names Keras's own.
"""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
from keras import layers


@keras.saving.register_keras_serializable("dldp_tf")
class FusedBatchNorm(layers.BatchNormalization):
    """Normalises a float32 map in one kernel, where Keras makes a dozen passes over it."""

    def call(self, inputs: tf.Tensor, training: bool | None = None, mask: None = None) -> tf.Tensor:
        plain_map = len(inputs.shape) == 4 and inputs.dtype == tf.float32
        if not (training and self.trainable and plain_map) or self.synchronized:
            return super().call(inputs, training)
        outputs, *statistics = tf.compat.v1.nn.fused_batch_norm(inputs, self.gamma, self.beta, epsilon=self.epsilon)
        for stored, seen in zip((self.moving_mean, self.moving_variance), statistics, strict=True):
            stored.assign(self.momentum * stored + (1 - self.momentum) * seen)
        return outputs


@keras.saving.register_keras_serializable("dldp_tf")
class Depthwise5x5(layers.DepthwiseConv2D):
    """oneDNN's quick gradient stops at 3x3 kernels, so this one is pieced together from four of those."""

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        if not training or self.use_bias or self.activation is not keras.activations.linear:
            return super().call(inputs)
        options: dict[str, Any] = {"strides": [1, *self.strides, 1], "padding": self.padding.upper()}

        @tf.custom_gradient
        def convolve(features: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable]:
            def gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
                own = tf.nn.depthwise_conv2d_backprop_input(tf.shape(features), kernel, upstream, **options)
                return own, self._kernel_gradient(features, upstream)

            return tf.nn.depthwise_conv2d(features, kernel, **options), gradients

        return convolve(inputs, tf.convert_to_tensor(self.kernel))

    def _kernel_gradient(self, features: tf.Tensor, upstream: tf.Tensor) -> tf.Tensor:
        if self.padding == "same":
            features = tf.pad(features, [(0, 0), (2, 2), (2, 2), (0, 0)])
        _, height, width, channels = features.shape

        def corner(top: int, left: int) -> tf.Tensor:
            window = features[:, top : top + height - 2, left : left + width - 2]
            shape, strides = (3, 3, channels, 1), [1, *self.strides, 1]
            whole = tf.nn.depthwise_conv2d_backprop_filter(window, shape, upstream, strides, "VALID")
            return whole[top // 2 :, left // 2 :]  # The corners overlap by one row and one column.

        return tf.concat([tf.concat([corner(top, left) for left in (0, 2)], axis=1) for top in (0, 2)], axis=0)


# Each with Keras's layer, and the options of that layer that it is written for.
_STANDS_IN_FOR: dict[type, tuple[str, dict[str, Any]]] = {
    FusedBatchNorm: ("BatchNormalization", {"axis": -1, "center": True, "scale": True, "renorm": False}),
    Depthwise5x5: ("DepthwiseConv2D", {"kernel_size": [5, 5], "depth_multiplier": 1, "dilation_rate": [1, 1]}),
}


def as_plain(layer: dict[str, Any]) -> dict[str, Any]:
    """A serialised layer, with Keras's class in place of a quick one."""
    for quick, (plain, _) in _STANDS_IN_FOR.items():
        if layer.get("class_name") == quick.__name__:
            return layer | {"module": "keras.layers", "class_name": plain, "registered_name": None}
    return layer


def as_quick(layer: dict[str, Any]) -> dict[str, Any]:
    """The other way round, where that computes the same."""
    for quick, (plain, needed) in _STANDS_IN_FOR.items():
        if layer.get("class_name") == plain:
            options = layer["config"]
            uneven = options.get("padding") == "same" and options["strides"] != [1, 1]
            if not uneven and all(options.get(name, value) == value for name, value in needed.items()):
                name = keras.saving.get_registered_name(quick)
                return layer | {"module": __name__, "class_name": quick.__name__, "registered_name": name}
    return layer
