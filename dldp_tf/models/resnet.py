"""ResNets of any depth, built from weights named as timm and torchvision name them."""

from functools import partial

from keras import layers

from dldp_tf.models.layers import Block, Tensor, Weights, normalize_pixels, normed_convolution


def resnet_stages(weights: Weights, last_stride: int = 1) -> list[Block]:
    """The stem and the four stages. Re-identification keeps the last map large with a stride of 1."""
    strides = enumerate((1, 2, 2, last_stride), 1)
    return [partial(_stem, weights), *(partial(_stage, weights, f"layer{n}", stride) for n, stride in strides)]


def _stem(weights: Weights, pixels: Tensor) -> Tensor:
    features = normed_convolution(weights, "conv1", "bn1", normalize_pixels(pixels), 2, "relu")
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
        shortcut = normed_convolution(weights, f"{name}.downsample.0", f"{name}.downsample.1", features, stride)
    strides = (1, stride, 1) if f"{name}.conv3.weight" in weights else (stride, 1)
    for number, step in enumerate(strides, 1):
        activation = "relu" if number < len(strides) else None
        features = normed_convolution(weights, f"{name}.conv{number}", f"{name}.bn{number}", features, step, activation)
    return layers.ReLU()(layers.Add()([features, shortcut]))
