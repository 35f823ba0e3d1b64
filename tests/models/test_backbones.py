import functools
import json

import numpy as np
import pytest
import safetensors.numpy
from scipy.special import erf, softmax

from dldp_tf import InputError
from dldp_tf.models.backbones import build_baseline, split_baseline, stages_of
from dldp_tf.models.settings import NetworkSettings

RANDOM = np.random.default_rng(0)


def noise(*shape, scale=0.1):
    return RANDOM.normal(0, scale, shape).astype(np.float32)


def pooled_features(folder, weights, pixels, **settings):
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    height, width, _ = pixels.shape
    baseline = build_baseline(NetworkSettings(backbone=str(folder), height=height, width=width, **settings))
    return np.asarray(split_baseline(baseline, -1)[0](pixels[None]))[0]


def normalized(pixels):
    return (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]


def windows(image, size, stride, padding):
    padded = np.pad(image, ((padding, padding), (padding, padding), (0, 0)))
    return np.lib.stride_tricks.sliding_window_view(padded, (size, size), (0, 1))[::stride, ::stride]


def test_inception_has_the_sizes_of_table_2():
    baseline = build_baseline(NetworkSettings(backbone="inception", height=160, width=64, dimensions=512))
    assert [stage.output_shape[1:] for stage in stages_of(baseline)] == [
        *[(80, 32, 32), (80, 32, 256), (40, 16, 384), (40, 16, 512), (20, 8, 768), (20, 8, 1024), (10, 4, 1536)],
        *[(1536,), (512,)],
    ]


def normed_convolution(weights, image, name, norm, channels, size, stride, depthwise=False):
    """Draws its own weights, and adds them to `weights`."""
    kernel = weights[f"{name}.weight"] = noise(channels, 1 if depthwise else image.shape[-1], size, size, scale=0.3)
    parts = {"weight": 1 + noise(channels), "bias": noise(channels), "running_mean": noise(channels)}
    parts["running_var"] = 1 + noise(channels)
    weights.update({f"{norm}.{part}": values for part, values in parts.items()})
    formula = "hwcij,coij->hwc" if depthwise else "hwcij,ocij->hwo"
    image = np.einsum(formula, windows(image, size, stride, size // 2), kernel)
    return (image - parts["running_mean"]) / np.sqrt(parts["running_var"] + 1e-5) * parts["weight"] + parts["bias"]


def test_mobilenet_equals_a_literal_one(tmp_path):
    weights = {}
    convolve = functools.partial(normed_convolution, weights)

    def hard_sigmoid(values):
        return (values / 6 + 0.5).clip(0, 1)

    def activate(values, group):
        return values.clip(0) if group in range(3) else values * hard_sigmoid(values)

    def dense(values, name, units):
        weights[f"{name}.weight"], weights[f"{name}.bias"] = noise(units, len(values), 1, 1, scale=2), noise(units)
        return weights[f"{name}.weight"][..., 0, 0] @ values + weights[f"{name}.bias"]

    pixels = RANDOM.uniform(0, 255, (64, 32, 3)).astype(np.float32)
    image = activate(convolve(normalized(pixels), "conv_stem", "bn1", 4, 3, 2), None)
    inner = convolve(image, "blocks.0.0.conv_dw", "blocks.0.0.bn1", 4, 3, 1, depthwise=True).clip(0)
    image = image + convolve(inner, "blocks.0.0.conv_pw", "blocks.0.0.bn2", 4, 1, 1)
    for group, (size, stride) in enumerate([(3, 2), (5, 2), (3, 2), (3, 1), (5, 1)], 1):
        for index in range(2):
            name = f"blocks.{group}.{index}"
            inner = activate(convolve(image, f"{name}.conv_pw", f"{name}.bn1", 12, 1, 1), group)
            inner = convolve(inner, f"{name}.conv_dw", f"{name}.bn2", 12, size, 1 if index else stride, depthwise=True)
            inner = activate(inner, group)
            if group in (2, 4, 5):
                squeezed = dense(inner.mean(axis=(0, 1)), f"{name}.se.conv_reduce", 3).clip(0)
                inner = inner * hard_sigmoid(dense(squeezed, f"{name}.se.conv_expand", 12))
            image = convolve(inner, f"{name}.conv_pwl", f"{name}.bn3", 4 + group, 1, 1) + (image if index else 0)
    expected = activate(convolve(image, "blocks.6.0.conv", "blocks.6.0.bn1", 16, 1, 1), None).mean(axis=(0, 1))
    np.testing.assert_allclose(pooled_features(tmp_path, weights, pixels), expected, rtol=1e-3, atol=1e-4)


def test_resnet_equals_a_literal_one(tmp_path):
    weights = {}
    convolve = functools.partial(normed_convolution, weights)
    pixels = RANDOM.uniform(0, 255, (64, 32, 3)).astype(np.float32)
    image = windows(convolve(normalized(pixels), "conv1", "bn1", 4, 7, 2).clip(0), 3, 2, 1).max(axis=(3, 4))
    for number, stride in enumerate((1, 2, 2, 1), 1):
        name, channels = f"layer{number}.0", 4 + number
        inner = convolve(image, f"{name}.conv1", f"{name}.bn1", channels, 3, stride).clip(0)
        shortcut = convolve(image, f"{name}.downsample.0", f"{name}.downsample.1", channels, 1, stride)
        image = (convolve(inner, f"{name}.conv2", f"{name}.bn2", channels, 3, 1) + shortcut).clip(0)
    expected = np.concatenate([image[:2].mean(axis=(0, 1)), image[2:].mean(axis=(0, 1))])
    np.testing.assert_allclose(pooled_features(tmp_path, weights, pixels, stripes=2), expected, rtol=1e-3, atol=1e-3)


def test_a_transformers_resnet_is_read_with_its_own_normalisation(tmp_path):
    weights = {}

    def convolve(image, name, *shape):
        return normed_convolution(weights, image, f"resnet.{name}.convolution", f"resnet.{name}.normalization", *shape)

    pixels = RANDOM.uniform(0, 255, (32, 16, 3)).astype(np.float32)
    image = windows(convolve(pixels / 127.5 - 1, "embedder.embedder", 4, 7, 2).clip(0), 3, 2, 1).max(axis=(3, 4))
    for number, stride in enumerate((1, 2, 2, 1)):
        name, inner = f"encoder.stages.{number}.layers.0", image
        for place, shape in enumerate([(3, 1, 1), (3, 3, stride), (5 + number, 1, 1)]):
            inner = convolve(inner.clip(0), f"{name}.layer.{place}", *shape)
        image = (inner + convolve(image, f"{name}.shortcut", 5 + number, 1, stride)).clip(0)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "resnet", "hidden_act": "relu"}))
    (tmp_path / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.5] * 3, "image_std": [0.5] * 3}))
    np.testing.assert_allclose(pooled_features(tmp_path, weights, pixels), image.mean((0, 1)), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"architecture": "tf_mobilenetv3_large_100"}, "padding and batch norm"),
        ({"architecture": "resnetblur50"}, "is a resnetblur50"),
        ({"model_type": "dinov2_with_registers"}, "is a dinov2_with_registers"),
        ({"model_type": "resnet", "downsample_in_bottleneck": True}, "downsample_in_bottleneck = True"),
        ([1], "not a model's config"),
    ],
)
def test_a_network_that_would_compute_something_else_is_refused_by_its_config(tmp_path, config, message):
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match=message):
        pooled_features(tmp_path, {}, np.zeros((32, 16, 3)))


def test_dinov2_equals_a_literal_one_but_for_its_gelu(tmp_path):
    weights, block = {}, "encoder.layer.0"

    def drawn(name, *shape, mean=0):
        weights[name] = mean + noise(*shape)
        return weights[name]

    def dense(tokens, name, units):
        return tokens @ drawn(f"{name}.weight", units, tokens.shape[1]).T + drawn(f"{name}.bias", units)

    def norm(tokens, name):
        standard = (tokens - tokens.mean(1, keepdims=True)) / np.sqrt(tokens.var(1, keepdims=True) + 1e-6)
        return standard * drawn(f"{name}.weight", 128, mean=1) + drawn(f"{name}.bias", 128)

    pixels = RANDOM.uniform(0, 255, (16, 16, 3)).astype(np.float32)
    name = "embeddings.patch_embeddings.projection"
    patches = np.einsum("hwcij,ocij->hwo", windows(normalized(pixels), 8, 8, 0), drawn(f"{name}.weight", 128, 3, 8, 8))
    tokens = np.vstack(
        [drawn("embeddings.cls_token", 1, 1, 128)[0], patches.reshape(4, 128) + drawn(f"{name}.bias", 128)]
    )
    tokens = tokens + drawn("embeddings.position_embeddings", 1, 5, 128)[0]
    normed = norm(tokens, f"{block}.norm1")
    query, key, value = (
        dense(normed, f"{block}.attention.attention.{part}", 128) for part in ("query", "key", "value")
    )
    heads = [softmax(query[:, h] @ key[:, h].T / 8, axis=1) @ value[:, h] for h in (slice(0, 64), slice(64, 128))]
    update = dense(np.hstack(heads), f"{block}.attention.output.dense", 128)
    tokens = tokens + update * drawn(f"{block}.layer_scale1.lambda1", 128, mean=1)
    hidden = dense(norm(tokens, f"{block}.norm2"), f"{block}.mlp.fc1", 32)
    update = dense(hidden * (1 + erf(hidden / 2**0.5)) / 2, f"{block}.mlp.fc2", 128)
    tokens = norm(tokens + update * drawn(f"{block}.layer_scale2.lambda1", 128, mean=1), "layernorm")
    expected = np.concatenate([tokens[0], tokens[1:3].mean(0), tokens[3:].mean(0)])
    np.testing.assert_allclose(pooled_features(tmp_path, weights, pixels, stripes=2), expected, atol=0.02)
    with pytest.raises(InputError, match="multiples of 8"):
        build_baseline(NetworkSettings(backbone=str(tmp_path), height=20))


@pytest.mark.parametrize("split", [0, 2, -1])
def test_any_split_computes_the_same(split):
    baseline = build_baseline(NetworkSettings(backbone="small", height=32, width=16))
    trunk, branch = split_baseline(baseline, split)
    pixels = RANDOM.uniform(0, 255, (2, 32, 16, 3))
    np.testing.assert_allclose(branch(trunk(pixels)), baseline(pixels), atol=1e-6)
    assert bool(trunk.weights) == (split != 0)
