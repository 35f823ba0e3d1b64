"""MobileNetV3-Large, built from weights named as timm names them."""

from functools import partial

from keras import layers

from dldp_tf.models.layers import Block, Tensor, Weights, normalize_pixels, normed_convolution, with_weights

# Each group's stride, which weights do not tell. The last halving is left out, to keep the map large.
_STRIDES = (1, 2, 2, 2, 1, 1)
_RELU_GROUPS = 3


def is_mobilenet(weights: Weights) -> bool:
    """EfficientNets have the same names, but a gate in their first block too."""
    gated = [f"blocks.{group}.0.se.conv_reduce.weight" in weights for group in (0, 2)]
    return "blocks.6.0.conv.weight" in weights and gated == [False, True]


def mobilenet_stages(weights: Weights, normalize: Block = normalize_pixels) -> list[Block]:
    """The stem, one stage for each group of blocks, and the wide last layer."""

    def stem(pixels: Tensor) -> Tensor:
        return normed_convolution(weights, "conv_stem", "bn1", normalize(pixels), 2, "hard_silu")

    def stage(group: int, features: Tensor) -> Tensor:
        count = len({name.split(".")[2] for name in weights if name.startswith(f"blocks.{group}.")})
        activation = "relu" if group < _RELU_GROUPS else "hard_silu"
        for index in range(count):
            outputs = _block(weights, f"blocks.{group}.{index}", features, 1 if index else _STRIDES[group], activation)
            features = layers.Add()([features, outputs]) if features.shape == outputs.shape else outputs
        return features

    widen = partial(normed_convolution, weights, "blocks.6.0.conv", "blocks.6.0.bn1", activation="hard_silu")
    return [stem, *(partial(stage, group) for group in range(len(_STRIDES))), widen]


def _block(weights: Weights, name: str, inputs: Tensor, stride: int, activation: str) -> Tensor:
    def convolve(part: str, norm: int, features: Tensor, stride: int = 1, activation: str | None = None) -> Tensor:
        return normed_convolution(weights, f"{name}.conv_{part}", f"{name}.bn{norm}", features, stride, activation)

    if f"{name}.conv_pwl.weight" not in weights:
        return convolve("pw", 2, convolve("dw", 1, inputs, stride, activation))
    features = convolve("dw", 2, convolve("pw", 1, inputs, 1, activation), stride, activation)
    if f"{name}.se.conv_reduce.weight" in weights:
        gate = layers.GlobalAveragePooling2D(keepdims=True)(features)
        for part, squash in (("reduce", "relu"), ("expand", "hard_sigmoid")):
            kernel, bias = (weights[f"{name}.se.conv_{part}.{kind}"] for kind in ("weight", "bias"))
            gate = with_weights(layers.Conv2D(len(bias), 1, activation=squash), gate, kernel.T, bias)
        features = layers.Multiply()([features, gate])
    return convolve("pwl", 3, features)
