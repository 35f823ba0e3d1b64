"""ResNets of any depth, built from weights named as timm and torchvision name them."""

import re
from functools import partial

from keras import layers

from dldp_tf.models.layers import Block, Tensor, Weights, normalize_pixels, normed_convolution


def is_resnet(weights: Weights) -> bool:
    """Other kinds have a deeper stem, gates, or grouped convolutions."""
    inner = weights.get("layer1.0.conv2.weight")
    plain = "conv1.weight" in weights and "layer4.0.downsample.0.weight" in weights
    return plain and inner is not None and len(inner) == inner.shape[1] and not any(".se." in key for key in weights)


def with_timm_names(weights: Weights) -> Weights:
    """The weights of a ResNet that `transformers` saved."""

    def renamed(name: str) -> str:
        name = re.sub(r"encoder\.stages\.(\d)\.layers", lambda found: f"layer{int(found[1]) + 1}", name)
        name = name.removeprefix("resnet.").replace("embedder.embedder", "layer.0")
        for part, short, place in (("convolution", "conv", 0), ("normalization", "bn", 1)):
            name = name.replace(f"shortcut.{part}", f"downsample.{place}")
            for number in range(3):
                name = name.replace(f"layer.{number}.{part}", f"{short}{number + 1}")
        return name

    return {renamed(name): array for name, array in weights.items()}


def resnet_stages(weights: Weights, last_stride: int = 1, normalize: Block = normalize_pixels) -> list[Block]:
    """The stem and the four stages. Re-identification keeps the last map large with a stride of 1."""
    strides = enumerate((1, 2, 2, last_stride), 1)
    return [partial(_stem, weights, normalize), *(partial(_stage, weights, f"layer{n}", step) for n, step in strides)]


def _stem(weights: Weights, normalize: Block, pixels: Tensor) -> Tensor:
    features = normed_convolution(weights, "conv1", "bn1", normalize(pixels), 2, "relu")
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
