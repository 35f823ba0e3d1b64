"""DINOv2 vision transformers at any input shape, built from weights named as `transformers` names them."""

import math
from functools import partial

import keras
import numpy as np
from keras import layers, ops
from PIL import Image

from dldp_tf.errors import InputError
from dldp_tf.models.layers import Block, StripePooling, Tensor, Weights, normalize_pixels, with_weights
from dldp_tf.models.settings import NetworkSettings

PATCH_KERNEL = "embeddings.patch_embeddings.projection.weight"
_HEAD_WIDTH = 64
# GELU is close to silu(1.702 x) / 1.702, which a CPU trains five times faster; fine-tuning absorbs the difference.
_GELU_SLOPE = 1.702


@keras.saving.register_keras_serializable("dldp_tf")
class Tokens(layers.Layer):
    """Puts the class token before a map's cells and adds their positions: [N, H, W, C] to [N, 1 + H * W, C]."""

    def build(self, shape: tuple[int, ...]) -> None:
        self.positions = self.add_weight((1 + shape[1] * shape[2], shape[3]), "zeros", name="positions")

    def call(self, patches: Tensor) -> Tensor:
        count, channels = self.positions.shape
        # The class token is a constant, so it lives in its position's row.
        return ops.pad(ops.reshape(patches, (-1, count - 1, channels)), ((0, 0), (1, 0), (0, 0))) + self.positions


@keras.saving.register_keras_serializable("dldp_tf")
class Attention(layers.Layer):
    """Multi-head attention over projected queries, keys and values [N, T, C]."""

    def call(self, projections: list[Tensor]) -> Tensor:
        _, count, channels = projections[0].shape
        by_head = (-1, count, channels // _HEAD_WIDTH, _HEAD_WIDTH)
        query, key, value = (ops.transpose(ops.reshape(part, by_head), (0, 2, 1, 3)) for part in projections)
        attention = ops.softmax(ops.matmul(query * _HEAD_WIDTH**-0.5, ops.swapaxes(key, -1, -2)))
        return ops.reshape(ops.transpose(ops.matmul(attention, value), (0, 2, 1, 3)), (-1, count, channels))


@keras.saving.register_keras_serializable("dldp_tf")
class ChannelScale(layers.Layer):
    """A learned factor for each channel."""

    def build(self, shape: tuple[int, ...]) -> None:
        self.scale = self.add_weight(shape[-1:], "ones", name="scale")

    def call(self, features: Tensor) -> Tensor:
        return features * self.scale


def is_dinov2(weights: Weights) -> bool:
    """Without registers or a gated feed-forward layer."""
    needed = {PATCH_KERNEL, "encoder.layer.0.layer_scale1.lambda1", "encoder.layer.0.mlp.fc1.weight"}
    return needed <= weights.keys() and "embeddings.register_tokens" not in weights


def dinov2_stages(weights: Weights, settings: NetworkSettings, normalize: Block = normalize_pixels) -> list[Block]:
    """The patch embedding, one stage for each block, and the class token beside the pooled stripes."""
    patch = weights[PATCH_KERNEL].shape[-1]
    if settings.height % patch or settings.width % patch:
        raise InputError(
            f"height x width is {settings.height}x{settings.width}; {settings.backbone} needs multiples of {patch}."
        )
    depth = sum(name.endswith(".norm1.weight") for name in weights)
    if (settings.blocks or depth) > depth:
        raise InputError(f"blocks is {settings.blocks}; {settings.backbone} has only {depth}.")
    grid = (settings.height // patch, settings.width // patch)
    blocks = [partial(_block, weights, f"encoder.layer.{index}") for index in range(settings.blocks or depth)]
    return [partial(_embed, weights, grid, normalize), *blocks, partial(_pool, weights, grid, settings.stripes)]


def _dense(weights: Weights, name: str, inputs: Tensor, before: float = 1.0, after: float = 1.0) -> Tensor:
    """A dense layer with factors on its inputs and outputs folded in."""
    kernel, bias = weights[f"{name}.weight"].T * (before * after), weights[f"{name}.bias"] * after
    return with_weights(layers.Dense(len(bias)), inputs, kernel, bias)


def _norm(weights: Weights, name: str, inputs: Tensor) -> Tensor:
    return with_weights(
        layers.LayerNormalization(epsilon=1e-6), inputs, weights[f"{name}.weight"], weights[f"{name}.bias"]
    )


def _embed(weights: Weights, grid: tuple[int, int], normalize: Block, pixels: Tensor) -> Tensor:
    kernel = weights[PATCH_KERNEL].transpose(2, 3, 1, 0)
    convolution = layers.Conv2D(kernel.shape[-1], len(kernel), len(kernel))
    patches = with_weights(convolution, normalize(pixels), kernel, weights[PATCH_KERNEL.replace("weight", "bias")])
    positions = weights["embeddings.position_embeddings"][0]
    side = math.isqrt(len(positions) - 1)
    planes = [Image.fromarray(plane.reshape(side, side)) for plane in positions[1:].T]
    cells = np.stack(
        [np.asarray(plane.resize(grid[::-1], Image.Resampling.BICUBIC)).ravel() for plane in planes], axis=1
    )
    return with_weights(Tokens(), patches, np.concatenate([positions[:1] + weights["embeddings.cls_token"][0], cells]))


def _block(weights: Weights, name: str, tokens: Tensor) -> Tensor:
    normed = _norm(weights, f"{name}.norm1", tokens)
    projections = [_dense(weights, f"{name}.attention.attention.{part}", normed) for part in ("query", "key", "value")]
    update = _dense(weights, f"{name}.attention.output.dense", Attention()(projections))
    tokens = layers.Add()([tokens, with_weights(ChannelScale(), update, weights[f"{name}.layer_scale1.lambda1"])])
    hidden = _dense(weights, f"{name}.mlp.fc1", _norm(weights, f"{name}.norm2", tokens), after=_GELU_SLOPE)
    update = _dense(weights, f"{name}.mlp.fc2", layers.Activation("silu")(hidden), before=1 / _GELU_SLOPE)
    return layers.Add()([tokens, with_weights(ChannelScale(), update, weights[f"{name}.layer_scale2.lambda1"])])


def _pool(weights: Weights, grid: tuple[int, int], stripes: int, tokens: Tensor) -> Tensor:
    tokens = _norm(weights, "layernorm", tokens)
    class_token = layers.Flatten()(layers.Cropping1D((0, grid[0] * grid[1]))(tokens))
    cells = layers.Reshape((*grid, tokens.shape[-1]))(layers.Cropping1D((1, 0))(tokens))
    return layers.Concatenate()([class_token, StripePooling(stripes)(cells)])
