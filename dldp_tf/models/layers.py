"""Layers that several backbones share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from dldp_tf.models.hub import IMAGENET_DEVIATION, IMAGENET_MEAN
from dldp_tf.models.quick_layers import Depthwise5x5, FusedBatchNorm

Tensor = Any  # a symbolic or a backend tensor
Block = Callable[[Tensor], Tensor]
Weights = Mapping[str, np.ndarray]  # a pretrained model's arrays, by name


def normalize_pixels(
    pixels: Tensor, mean: Sequence[float] = IMAGENET_MEAN, deviation: Sequence[float] = IMAGENET_DEVIATION
) -> Tensor:
    """From 0..255 to the range that a pretrained model expects."""
    scale, offset = 1 / (255 * np.array(deviation)), -np.array(mean) / deviation
    return layers.Rescaling(scale.tolist(), offset.tolist())(pixels)


def batch_norm(**options: Any) -> layers.BatchNormalization:
    # Keras's momentum of 0.99 leaves stale statistics after a short run.
    return FusedBatchNorm(momentum=0.9, epsilon=1e-5, **options)


def with_weights(layer: layers.Layer, inputs: Tensor, *arrays: np.ndarray) -> Tensor:
    outputs = layer(inputs)
    layer.set_weights(arrays)
    return outputs


def normed_convolution(
    weights: Weights, name: str, norm_name: str, features: Tensor, stride: int = 1, activation: str | None = None
) -> Tensor:
    """A pretrained convolution, full or depthwise, and its batch norm."""
    kernel = weights[f"{name}.weight"].transpose(2, 3, 1, 0)
    size, padding = len(kernel), "same"
    if stride > 1 and size > 1:  # "same" would pad unevenly and shift the map
        features, padding = layers.ZeroPadding2D(size // 2)(features), "valid"
    if kernel.shape[2] == features.shape[-1]:
        convolution = layers.Conv2D(kernel.shape[-1], size, stride, padding, use_bias=False)
    else:
        depthwise = Depthwise5x5 if size == 5 else layers.DepthwiseConv2D
        convolution, kernel = depthwise(size, stride, padding, use_bias=False), kernel.swapaxes(2, 3)
    statistics = [weights[f"{norm_name}.{part}"] for part in ("weight", "bias", "running_mean", "running_var")]
    features = with_weights(batch_norm(), with_weights(convolution, features, kernel), *statistics)
    return layers.Activation(activation)(features) if activation else features


def chain(stages: Sequence[Block], input_shape: Sequence[int], name: str) -> keras.Model:
    """A functional model that applies the stages in turn."""
    outputs = inputs = keras.Input(tuple(input_shape))
    for stage in stages or [layers.Identity()]:
        outputs = stage(outputs)
    return keras.Model(inputs, outputs, name=name)


@keras.saving.register_keras_serializable("dldp_tf")
class StripePooling(layers.Layer):
    """Averages a map [N, H, W, C] in horizontal stripes, giving [N, stripes * C]."""

    def __init__(self, stripes: int, **options: Any) -> None:
        super().__init__(**options)
        self.stripes = stripes

    def call(self, features: Tensor) -> Tensor:
        height = features.shape[1]
        # Stripes share a row where the height does not divide evenly.
        bounds = [(i * height // self.stripes, -(-(i + 1) * height // self.stripes)) for i in range(self.stripes)]
        return ops.concatenate([ops.mean(features[:, top:bottom], axis=(1, 2)) for top, bottom in bounds], axis=-1)
