"""The bundled person detector: MobileNetV3, a top-down neck, and one anchor-free head on cells of 8 pixels.

Every layer is a plain convolution, so a tile gives what the whole picture gives, and int8 is quick. For that, batch
norm is folded into the kernels, and so is each squeeze-and-excite gate, at its mean over sample pictures.
"""

from collections.abc import Callable
from functools import partial

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops

from dldp_tf.models.hub import Pretrained
from dldp_tf.models.layers import Tensor, Weights, with_weights
from dldp_tf.models.quick_layers import FusedBatchNorm

_GROUP_STRIDES = (1, 2, 2, 2, 1, 2)
_RELU_GROUPS = 3  # these are also the trunk, which is not trained
_RANGE, _RANGE_QUANTILE = 4.5, 0.9995  # each channel's quantile is scaled to this; ReLU6 cuts the rare values beyond
_BOUND = 12.0  # of the maps between blocks
_FIRST_OUTPUT = (-4.0, 0.3, 1.3, 0.3, 1.3)  # hardly any cell is a person, and people are upright


def person_detector(backbone: Pretrained, samples: np.ndarray) -> tuple[keras.Model, keras.Model, keras.Model]:
    """The trunk, the body and the head, to be applied in turn to pixels [N, H, W, 3] from 0 to 255.

    H and W are multiples of 32. The head gives [N, H / 8, W / 8, 5]: the logit of a person's score, and the logarithms
    of the distances, in cells, from the cell's centre to the left, top, right and bottom of the box.
    """
    pixels = keras.Input((None, None, 3), name="pixels")
    net = _Folding(backbone.weights(), pixels, samples)
    kernel, bias = net.folded("conv_stem", "bn1")
    kernel = kernel / (255 * np.array(backbone.deviation)[:, None])
    bias = bias - np.einsum("hwio,i->o", kernel, 255 * np.array(backbone.mean))
    slopes, offsets = _as_relu(np.asarray(ops.conv(samples.astype(np.float32), kernel.astype(np.float32), 4)) + bias)
    net.convolve(kernel * slopes, bias * slopes + offsets, 2, "relu6")
    for group in range(_RELU_GROUPS):
        net.add_group(group)
    trunk = keras.Model(pixels, net.tensor, name="trunk")

    fine = net.tensor = keras.Input(trunk.output_shape[1:])
    net.add_group(3)
    middle = net.add_group(4)
    body = keras.Model(fine, [fine, middle, net.add_group(5)], name="body")
    return trunk, body, _head([shape[-1] for shape in body.output_shape])


def _head(channels: list[int]) -> keras.Model:
    def convolution(width: int, size: int, features: Tensor, activation: str | None = "relu") -> Tensor:
        features = layers.Conv2D(width, size, padding="same", use_bias=False)(features)
        return layers.Activation(activation)(FusedBatchNorm(momentum=0.97)(features))

    def merged(width: int, coarser: Tensor, finer: Tensor) -> Tensor:
        return Unfold()(convolution(4 * width, 1, coarser)) + convolution(width, 1, finer)

    fine, middle, coarse = inputs = [keras.Input((None, None, count)) for count in channels]
    features = convolution(96, 3, convolution(96, 1, coarse))
    features = convolution(64, 3, merged(96, features, middle))
    features = convolution(48, 3, convolution(48, 3, merged(48, features, fine)))
    last = layers.Conv2D(5, 1, dtype="float32")
    outputs = with_weights(last, features, np.zeros((1, 1, 48, 5)), np.array(_FIRST_OUTPUT))
    return keras.Model(inputs, outputs, name="head")


class Unfold(layers.Layer):
    """Turns each cell into four, of a quarter of the channels. Unlike upsampling, it reads no shape at run time."""

    def call(self, features: Tensor) -> Tensor:
        return tf.nn.depth_to_space(features, 2)


class Pointwise(layers.Layer):
    """A 1x1 convolution that stores each output's weights in units of their own size.

    Folding leaves channels of very different sizes. With no batch norm, one learning rate would wreck the small ones.
    """

    def __init__(self, kernel: np.ndarray, bias: np.ndarray) -> None:
        super().__init__()
        self._units = np.sqrt(np.mean(kernel**2, axis=(0, 1, 2))).astype(np.float32) + 1e-9
        self.kernel, self.bias = (self.add_weight(array.shape, "zeros") for array in (kernel, bias))
        self.set_weights([kernel / self._units, bias / self._units])

    def call(self, features: Tensor) -> Tensor:
        return tf.nn.bias_add(tf.nn.conv2d(features, self.kernel * self._units, 1, "VALID"), self.bias * self._units)


class Bounded(layers.Layer):
    """Cuts and rounds a map as int8 will. Left to calibration, rare outliers would make the steps coarse."""

    def call(self, features: Tensor) -> Tensor:
        return _as_int8(features, -_BOUND, _BOUND)


class HardSwish(layers.Layer):
    """Six times the usual function, cut off as ReLU6 is. LiteRT's own is slow in int8; a sum and a product are not."""

    def call(self, features: Tensor, training: bool | None = None) -> Tensor:
        if training:
            return _hard_swish_for_training(features)
        features = _as_int8(features, -3, 6)
        return _as_int8(features * _as_int8(features + 3, 0, 6), -2.25, 36)


def _as_int8(features: Tensor, low: float, high: float) -> Tensor:
    return tf.quantization.fake_quant_with_min_max_args(features, low, high)


@tf.function(jit_compile=True, autograph=False)
def _hard_swish(features: Tensor) -> Tensor:
    return tf.minimum(features, 6) * tf.nn.relu6(features + 3)


@tf.function(jit_compile=True, autograph=False)
def _hard_swish_gradient(features: Tensor, upstream: Tensor) -> Tensor:
    return upstream * tf.where((features > -3) & (features < 6), tf.where(features < 3, 2 * features + 3, 6), 0)


@tf.custom_gradient
def _hard_swish_for_training(features: Tensor) -> tuple[Tensor, Callable]:
    """One pass over the map each way, where TensorFlow would make ten."""
    return _hard_swish(features), lambda upstream: _hard_swish_gradient(features, upstream)


class _Folding:
    """Adds MobileNet's layers to a graph, and carries sample pictures along to measure gates and ranges.

    In int8 a map has one step size, so wherever the activation allows it, all channels are scaled to one range.
    """

    def __init__(self, weights: Weights, tensor: Tensor, samples: np.ndarray) -> None:
        self._weights, self.tensor, self._samples = weights, tensor, samples.astype(np.float32)
        self._scales = np.ones(3)  # what each channel holds, as a multiple of MobileNet's

    def folded(self, name: str, norm: str) -> tuple[np.ndarray, np.ndarray]:
        """Kernel [H, W, in, out] and bias of a convolution with its batch norm."""
        gain, bias, mean, variance = (
            self._weights[f"{norm}.{part}"] for part in ("weight", "bias", "running_mean", "running_var")
        )
        gain = gain / np.sqrt(variance + 1e-5)
        return self._weights[f"{name}.weight"].transpose(2, 3, 1, 0) * gain, bias - mean * gain

    def convolve(
        self,
        kernel: np.ndarray,
        bias: np.ndarray,
        stride: int = 1,
        activation: str | None = None,
        scales: np.ndarray | None = None,
    ) -> None:
        size, padding, depthwise = len(kernel), "same", kernel.shape[2] == 1
        if stride > 1:  # "same" would pad unevenly and shift the map
            self._apply(layers.ZeroPadding2D(size // 2))
            padding = "valid"
        kernel = kernel / (self._scales if depthwise else self._scales[:, None])

        def scaled_layer(scales: np.ndarray) -> layers.Layer:
            if size == 1 and activation != "relu6":
                return Pointwise(kernel * scales, bias * scales)
            # Depthwise kernels are not trained: their gradients are the slowest on a CPU, and few scenes teach little.
            kind = layers.DepthwiseConv2D if depthwise else partial(layers.Conv2D, len(bias))
            layer = kind(
                size, stride, padding, activation=activation if activation == "relu6" else None, trainable=False
            )
            layer.build(self.tensor.shape)
            layer.set_weights([_rounded(kernel * scales).reshape(layer.kernel.shape), bias * scales])
            return layer

        if activation == "hard_swish":
            scales = np.ones(len(bias))
        elif scales is None:
            tiny = np.full(len(bias), 2**-10)  # too small for ReLU6 to cut
            scales = _even_scales(np.asarray(scaled_layer(tiny)(self._samples)) / tiny)
        self._apply(scaled_layer(scales))
        self._scales = 6 * scales if activation == "hard_swish" else scales
        if activation != "relu6":
            self._apply(HardSwish() if activation else Bounded())

    def add_group(self, group: int) -> Tensor:
        activation = "relu6" if group < _RELU_GROUPS else "hard_swish"
        for index in range(len({name.split(".")[2] for name in self._weights if name.startswith(f"blocks.{group}.")})):
            self._add_block(f"blocks.{group}.{index}", 1 if index else _GROUP_STRIDES[group], activation)
        return self.tensor

    def _add_block(self, name: str, stride: int, activation: str) -> None:
        tensor, samples, scales = self.tensor, self._samples, self._scales
        expands = f"{name}.conv_pwl.weight" in self._weights
        if expands:
            self.convolve(*self.folded(f"{name}.conv_pw", f"{name}.bn1"), 1, activation)
        self.convolve(*self.folded(f"{name}.conv_dw", f"{name}.bn{1 + expands}"), stride, activation)
        kernel, bias = self.folded(f"{name}.conv_{'pwl' if expands else 'pw'}", f"{name}.bn{2 + expands}")
        residual = stride == 1 and len(bias) == len(scales)
        self.convolve(
            kernel * self._mean_gate(f"{name}.se")[:, None], bias, scales=scales if residual and expands else None
        )
        if residual and not expands:  # This branch dwarfs its input, so the input takes the branch's scales.
            rescale = layers.DepthwiseConv2D(1, use_bias=False)
            tensor, samples = (
                with_weights(rescale, tensor, (self._scales / scales).reshape(1, 1, -1, 1)),
                rescale(samples),
            )
        if residual:
            self.tensor, self._samples = self.tensor + tensor, self._samples + samples
            self._apply(Bounded())

    def _mean_gate(self, name: str) -> np.ndarray:
        if f"{name}.conv_reduce.weight" not in self._weights:
            return np.ones(1)
        gate = np.asarray(self._samples, np.float32).mean(axis=(1, 2)) / self._scales
        for part, squash in (("reduce", ops.relu), ("expand", ops.hard_sigmoid)):
            kernel, bias = (self._weights[f"{name}.conv_{part}.{kind}"] for kind in ("weight", "bias"))
            gate = np.asarray(squash(gate @ kernel[:, :, 0, 0].T + bias))
        return gate.mean(axis=0)

    def _apply(self, layer: layers.Layer) -> None:
        self.tensor, self._samples = layer(self.tensor), layer(self._samples)


def _rounded(kernel: np.ndarray) -> np.ndarray:
    """To the values that int8 will store, so that training allows for the rounding of the kernels that it leaves."""
    steps = np.abs(kernel).max(axis=(0, 1, 2)) / 127 + 1e-12
    return np.round(kernel / steps) * steps


def _even_scales(features: np.ndarray) -> np.ndarray:
    ranges = np.quantile(np.abs(features.reshape(-1, features.shape[-1])[::3]), _RANGE_QUANTILE, axis=0)
    return _RANGE / np.maximum(ranges, 0.02 * np.median(ranges) + 1e-3)


def _as_relu(features: np.ndarray) -> np.ndarray:
    """Slopes and offsets [2, channels] with which a ReLU, whose channels can be scaled, stands in for hard swish."""
    lit = [np.append(channel[channel > 0], [1, 3]) for channel in features.reshape(-1, features.shape[-1]).T]
    return np.transpose([np.polyfit(values, values * np.minimum(values + 3, 6) / 6, 1) for values in lit])
