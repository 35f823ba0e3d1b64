"""Networks that train from scratch: Table 2 of the DLDP paper, and a small one for demos and tests."""

from functools import partial

from keras import layers

from dldp_tf.models.layers import Block, Tensor, batch_norm, normalize_pixels


def inception_stages(narrow: bool = False) -> list[Block]:
    """`narrow` has half the filters in the stem and a quarter in the blocks, for a CPU."""
    # Table 2 prints 128 filters for the last pair, but its output sizes need 256.
    stem, *widths = (16, 16, 32, 64) if narrow else (32, 64, 128, 256)
    blocks = [partial(block, filters=filters) for filters in widths for block in (_block_a, _block_b)]
    return [partial(_stem, filters=stem), *blocks]


def small_stages() -> list[Block]:
    def stage(features: Tensor, filters: int) -> Tensor:
        return _convolve(_convolve(features, filters, 3, stride=2), filters, 3)

    return [
        lambda pixels: _convolve(normalize_pixels(pixels), 16, 3, stride=2),
        partial(stage, filters=32),
        partial(stage, filters=64),
    ]


def _convolve(features: Tensor, filters: int, size: int, stride: int = 1) -> Tensor:
    convolution = layers.Conv2D(filters, size, stride, "same", use_bias=False, kernel_initializer="he_normal")
    return layers.ReLU()(batch_norm()(convolution(features)))


def _stem(pixels: Tensor, filters: int) -> Tensor:
    features = normalize_pixels(pixels)
    for _ in range(4):
        features = _convolve(features, filters, 3)
    return layers.MaxPooling2D(2)(features)


def _towers(features: Tensor, filters: int, stride: int) -> list[Tensor]:
    shallow = _convolve(_convolve(features, filters, 1), filters, 3, stride)
    deep = _convolve(_convolve(_convolve(features, filters, 1), filters, 3), filters, 3, stride)
    return [shallow, deep]


def _block_a(features: Tensor, filters: int) -> Tensor:
    pooled = _convolve(layers.AveragePooling2D(3, 1, "same")(features), filters, 1)
    return layers.Concatenate()([_convolve(features, filters, 1), *_towers(features, filters, 1), pooled])


def _block_b(features: Tensor, filters: int) -> Tensor:
    return layers.Concatenate()([*_towers(features, filters, 2), layers.MaxPooling2D(3, 2, "same")(features)])
