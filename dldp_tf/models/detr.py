"""DETR (Carion et al., 2020) as two Keras models, built from the weights of `facebook/detr-resnet-50`.

The backbone and the transformer are apart because they differ in precision. Both take one picture of any size.
"""

import re
from collections.abc import Mapping

import keras
import numpy as np
from keras import layers, ops

from dldp_tf.models.layers import Block, Tensor
from dldp_tf.models.resnet import resnet_stages, with_timm_names

Weights = Mapping[str, np.ndarray]

_HEADS = 8
_BACKBONE = r"^model\.backbone\.(conv_encoder\.)?model\."


def backbone_weights(weights: Weights) -> Weights:
    return with_timm_names({re.sub(_BACKBONE, "", name): array for name, array in weights.items()})


def detr_backbone(weights: Weights, normalize: Block) -> keras.Model:
    """Pixels [1, H, W, 3] from 0 to 255, to `features` [1, H / 32, W / 32, C]."""
    features = pixels = keras.Input((None, None, 3), batch_size=1, name="pixels")
    for stage in resnet_stages(backbone_weights(weights), 2, normalize):
        features = stage(features)
    kernel, bias = (weights[f"model.input_projection.{part}"] for part in ("weight", "bias"))
    projection = layers.Conv2D(len(bias), 1)
    features = projection(features)
    projection.set_weights([kernel.transpose(2, 3, 1, 0), bias])
    return keras.Model(pixels, {"features": features}, name="detr_backbone")


def detr_transformer(weights: Weights, person_class: int) -> keras.Model:
    """Tokens [1, cells, 2 C], each a cell's features and then its position code, to the person in each query.

    `scores` [queries] are probabilities; `boxes` [queries, 4] are centre and size, as shares of the picture.
    """
    queries = weights["model.query_position_embeddings.weight"]
    width = queries.shape[-1]
    tokens = keras.Input((None, 2 * width), batch_size=1, name="tokens")
    # Without the batch axis, a dense layer is one matrix product and needs no shapes at run time.
    memory, positions = ops.split(ops.reshape(tokens, (-1, 2 * width)), 2, axis=-1)
    for name in _layer_names(weights, "encoder"):
        placed = memory + positions
        memory = _feed_forward(weights, name, _attend(weights, f"{name}.self_attn", memory, placed, placed, memory))
    placed = memory + positions
    # Zeros, but symbolic ones: a functional model has no place for a layer whose inputs are all constant.
    state = 0 * ops.max(memory, axis=0, keepdims=True) + np.zeros_like(queries)
    for name in _layer_names(weights, "decoder"):
        asking = state + queries
        state = _attend(weights, f"{name}.self_attn", state, asking, asking, state)
        state = _attend(weights, f"{name}.encoder_attn", state, state + queries, placed, memory)
        state = _feed_forward(weights, name, state)
    boxes = state = _normalize(weights, "model.decoder.layernorm", state)
    for number, activation in enumerate(("relu", "relu", "sigmoid")):
        boxes = _dense(weights, f"bbox_predictor.layers.{number}", boxes, activation)
    scores = _dense(weights, "class_labels_classifier", state, "softmax")[..., person_class]
    return keras.Model(tokens, {"scores": scores, "boxes": boxes}, name="detr_transformer")


class DetrAttention(layers.Layer):
    """Multi-head attention between the projected tokens [N, C] of one picture.

    Keras's own layer reads shapes at run time, which LiteRT's fast kernels cannot follow.
    """

    def call(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        width = queries.shape[-1]
        queries, keys, values = (
            ops.transpose(ops.reshape(tokens, (-1, _HEADS, width // _HEADS)), (1, 0, 2))
            for tokens in (queries * (width // _HEADS) ** -0.5, keys, values)
        )
        shares = ops.softmax(ops.matmul(queries, ops.transpose(keys, (0, 2, 1))))
        return ops.reshape(ops.transpose(ops.matmul(shares, values), (1, 0, 2)), (-1, width))

    def compute_output_shape(self, queries_shape: tuple, keys_shape: tuple, values_shape: tuple) -> tuple:
        return queries_shape


def _layer_names(weights: Weights, half: str) -> list[str]:
    count = sum(name.startswith(f"model.{half}.layers.") and name.endswith("fc1.weight") for name in weights)
    return [f"model.{half}.layers.{number}" for number in range(count)]


def _dense(weights: Weights, name: str, tokens: Tensor, activation: str | None = None) -> Tensor:
    dense = layers.Dense(len(weights[f"{name}.bias"]), activation)
    tokens = dense(tokens)
    dense.set_weights([weights[f"{name}.weight"].T, weights[f"{name}.bias"]])
    return tokens


def _normalize(weights: Weights, name: str, tokens: Tensor) -> Tensor:
    norm = layers.LayerNormalization(epsilon=1e-5)
    tokens = norm(tokens)
    norm.set_weights([weights[f"{name}.weight"], weights[f"{name}.bias"]])
    return tokens


def _attend(weights: Weights, name: str, state: Tensor, *queries_keys_values: Tensor) -> Tensor:
    parts = zip("qkv", queries_keys_values, strict=True)
    heard = DetrAttention()(*(_dense(weights, f"{name}.{part}_proj", tokens) for part, tokens in parts))
    return _normalize(weights, f"{name}_layer_norm", state + _dense(weights, f"{name}.out_proj", heard))


def _feed_forward(weights: Weights, name: str, state: Tensor) -> Tensor:
    change = _dense(weights, f"{name}.fc2", _dense(weights, f"{name}.fc1", state, "relu"))
    return _normalize(weights, f"{name}.final_layer_norm", state + change)
