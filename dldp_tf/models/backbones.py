"""Builds a baseline network: a backbone's stages, pooling and an embedding head."""

import keras
from keras import layers

from dldp_tf.errors import InputError
from dldp_tf.models.dinov2 import PATCH_KERNEL, dinov2_stages
from dldp_tf.models.hub import pretrained_weights
from dldp_tf.models.inception import inception_stages, small_stages
from dldp_tf.models.layers import Block, StripePooling, batch_norm, chain
from dldp_tf.models.mobilenet import is_mobilenet, mobilenet_stages
from dldp_tf.models.resnet import resnet_stages
from dldp_tf.models.settings import NetworkSettings
from dldp_tf.plugins import is_plugin, load_plugin

_FROM_SCRATCH = {"inception": inception_stages, "small": small_stages}


def backbone_stages(settings: NetworkSettings) -> list[Block]:
    """Functions that, applied in turn, take RGB pixels in 0..255 to a feature map or vector."""
    name = settings.backbone
    if name in _FROM_SCRATCH:
        return _FROM_SCRATCH[name]()
    if is_plugin(name):
        return list(load_plugin(name)(settings))
    if "/" not in name:
        raise InputError(f'backbone is "{name}"; expected inception, small, a hub name or file.py:function.')
    weights = pretrained_weights(name)
    if PATCH_KERNEL in weights and "encoder.layer.0.layer_scale1.lambda1" in weights:
        return dinov2_stages(weights, settings)
    if is_mobilenet(weights):
        return mobilenet_stages(weights)
    plain_stem = "conv1.weight" in weights and "layer4.0.downsample.0.weight" in weights
    if plain_stem and not any(".se." in key for key in weights):
        return resnet_stages(weights)
    raise InputError(f'backbone "{name}" is no plain ResNet, MobileNetV3-Large or DINOv2; give file.py:function.')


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
