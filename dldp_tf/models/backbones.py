"""Builds a baseline network: a backbone's stages, pooling and an embedding head."""

import logging
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import keras
from keras import layers

from dldp_tf.errors import InputError
from dldp_tf.models.dinov2 import dinov2_stages, is_dinov2
from dldp_tf.models.hub import Pretrained, find_pretrained
from dldp_tf.models.inception import inception_stages, small_stages
from dldp_tf.models.layers import Block, StripePooling, batch_norm, chain, normalize_pixels
from dldp_tf.models.mobilenet import is_mobilenet, mobilenet_stages
from dldp_tf.models.resnet import is_resnet, resnet_stages, with_timm_names
from dldp_tf.models.settings import NetworkSettings
from dldp_tf.plugins import is_plugin, load_plugin

_FROM_SCRATCH: dict[str, Callable[[], list[Block]]] = {
    "inception": inception_stages,
    "inception_narrow": partial(inception_stages, narrow=True),
    "small": small_stages,
}
_KINDS = r"dinov2|mobilenetv3_large_\d+|resnet\d*|wide_resnet\d+_2"  # as timm's and transformers' configs name them
_REQUIRED: dict[str, dict[str, Any]] = {
    "resnet": {"hidden_act": "relu", "downsample_in_first_stage": False, "downsample_in_bottleneck": False},
    "dinov2": {"hidden_act": "gelu", "use_swiglu_ffn": False, "layer_norm_eps": 1e-6},
}
_NOT_BUILT = "no plain ResNet, MobileNetV3-Large or DINOv2; give file.py:function."
_LOG = logging.getLogger(__name__)


def backbone_stages(settings: NetworkSettings) -> list[Block]:
    """Functions that, applied in turn, take RGB pixels in 0..255 to a feature map or vector."""
    name = settings.backbone
    if name in _FROM_SCRATCH:
        return _FROM_SCRATCH[name]()
    if is_plugin(name):
        return list(load_plugin(name)(settings))
    if "/" not in name:
        raise InputError(f'backbone is "{name}"; expected {", ".join(_FROM_SCRATCH)}, a hub name or file.py:function.')
    pretrained = find_pretrained(name)
    _check_config(pretrained)
    weights = pretrained.weights()
    normalize = partial(normalize_pixels, mean=pretrained.mean, deviation=pretrained.deviation)
    if is_dinov2(weights):
        return dinov2_stages(weights, settings, normalize)
    if is_mobilenet(weights):
        return mobilenet_stages(weights, normalize)
    if is_resnet(renamed := with_timm_names(weights)):
        return resnet_stages(renamed, normalize=normalize)
    raise InputError(f'backbone "{name}" is {_NOT_BUILT}')


def _check_config(pretrained: Pretrained) -> None:
    """Weights do not show strides, padding or activations, so a network could fit them and compute something else."""
    config, name = pretrained.config, pretrained.name
    if not config:
        _LOG.warning("%s has no config.json, so it is taken for a plain network with ImageNet's normalisation.", name)
        return
    kind = str(config.get("architecture") or config.get("model_type"))
    if kind.startswith("tf_mobilenetv3"):
        raise InputError(
            f'backbone "{name}" is a {kind}, whose padding and batch norm differ from those built here; '
            "use timm/mobilenetv3_large_100.ra_in1k."
        )
    if not re.fullmatch(_KINDS, kind):
        raise InputError(f'backbone "{name}" is a {kind}, and {_NOT_BUILT}')
    for key, expected in _REQUIRED.get(kind, {}).items():
        if config.get(key, expected) != expected:
            raise InputError(f'backbone "{name}" has {key} = {config[key]}, where {expected} is built here.')


def build_baseline(settings: NetworkSettings) -> keras.Model:
    """Pixels [N, H, W, 3] to embeddings [N, D]. Each stage is a nested model, so it can be split between any two."""
    shape = input_shape = (settings.height, settings.width, 3)
    stages = []
    for index, stage in enumerate(backbone_stages(settings)):
        stages.append(chain([stage], shape, f"stage_{index}"))
        shape = stages[-1].output_shape[1:]
    if len(shape) > 1:
        stages.append(chain([StripePooling(settings.stripes)], shape, "pooling"))
    head = [layers.Dense(settings.dimensions, use_bias=False), batch_norm(center=False)]
    return chain([*stages, chain(head, stages[-1].output_shape[1:], "head")], input_shape, "baseline")


def stages_of(model: keras.Model) -> list[keras.Layer]:
    """The steps of a model that `chain` built."""
    return model.layers[1:]


def split_baseline(baseline: keras.Model, split: int) -> tuple[keras.Model, keras.Model]:
    """The first `split` stages as a trunk, and the rest as a branch. Both share the baseline's weights."""
    stages = stages_of(baseline)
    if not -len(stages) <= split < len(stages):
        raise InputError(
            f"split is {split}; this network has {len(stages)} stages, so expected at most {len(stages) - 1}."
        )
    trunk = chain(stages[:split], baseline.input_shape[1:], "trunk")
    return trunk, chain(stages[split:], trunk.output_shape[1:], "branch")
