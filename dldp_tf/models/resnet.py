"""ResNets of any depth, built from weights named as timm and torchvision name them."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from keras import layers

from dldp_tf.models.layers import Stage, Tensor, batch_norm, normalize_pixels

Weights = Mapping[str, np.ndarray]


def resnet_stages(weights: Weights, last_stride: int = 1) -> list[Stage]:
    """The stem and the four stages. Re-identification keeps the last map large with a stride of 1."""
    strides = enumerate((1, 2, 2, last_stride), 1)
    return [partial(_stem, weights), *(partial(_stage, weights, f"layer{n}", stride) for n, stride in strides)]


def _convolve(weights: Weights, convolution_name: str, norm_name: str, stride: int, features: Tensor) -> Tensor:
    kernel = weights[f"{convolution_name}.weight"].transpose(2, 3, 1, 0)
    size, padding = len(kernel), "same"
    if stride > 1 and size > 1:  # "same" would pad unevenly and shift the map
        features, padding = layers.ZeroPadding2D(size // 2)(features), "valid"
    convolution, norm = layers.Conv2D(kernel.shape[-1], size, stride, padding, use_bias=False), batch_norm()
    features = norm(convolution(features))
    convolution.set_weights([kernel])
    norm.set_weights([weights[f"{norm_name}.{part}"] for part in ("weight", "bias", "running_mean", "running_var")])
    return features


def _stem(weights: Weights, pixels: Tensor) -> Tensor:
    features = layers.ReLU()(_convolve(weights, "conv1", "bn1", 2, normalize_pixels(pixels)))
    return layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(features))


def _stage(weights: Weights, name: str, stride: int, features: Tensor) -> Tensor:
    index = 0
    while f"{name}.{index}.conv1.weight" in weights:
        features = _block(weights, f"{name}.{index}", stride if index == 0 else 1, features)
        index += 1
    return features


def _block(weights: Weights, name: str, stride: int, features: Tensor) -> Tensor:
    shortcut = features
    if f"{name}.downsample.0.weight" in weights:
        shortcut = _convolve(weights, f"{name}.downsample.0", f"{name}.downsample.1", stride, features)
    strides = (1, stride, 1) if f"{name}.conv3.weight" in weights else (stride, 1)
    for number, step in enumerate(strides, 1):
        features = _convolve(weights, f"{name}.conv{number}", f"{name}.bn{number}", step, features)
        if number < len(strides):
            features = layers.ReLU()(features)
    return layers.ReLU()(layers.Add()([features, shortcut]))
