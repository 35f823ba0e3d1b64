"""The multiple granularity network (Wang et al., ACM MM 2018), on any backbone that gives a feature map."""

import keras
from keras import layers, ops

from dldp_tf.errors import InputError
from dldp_tf.models.backbones import backbone_stages
from dldp_tf.models.layers import StripePooling, batch_norm, chain
from dldp_tf.models.settings import NetworkSettings

BRANCH_STRIPES = (0, 2, 3)
PART_DIMENSIONS = 256
_OWN_STAGES = 2  # each branch has its own copy of the backbone's last stages


def build_mgn(settings: NetworkSettings) -> keras.Model:
    """Pixels [N, H, W, 3] to parts [N, 8, 256]: the three branches' whole maps, then two stripes, then three."""
    pixels = keras.Input((settings.height, settings.width, 3))
    shared = chain(backbone_stages(settings)[:-_OWN_STAGES], pixels.shape[1:], "shared")(pixels)
    wholes, stripes = [], []
    for count in BRANCH_STRIPES:
        features = chain(backbone_stages(settings)[-_OWN_STAGES:], shared.shape[1:], f"branch_{count}")(shared)
        if len(features.shape) != 4:
            raise InputError(f'backbone "{settings.backbone}" ends in shape {features.shape}; MGN needs a feature map.')
        wholes.append(StripePooling(1)(features))
        if count:
            stripes += ops.split(StripePooling(count)(features), count, axis=-1)
    parts = [layers.ReLU()(batch_norm()(layers.Dense(PART_DIMENSIONS, use_bias=False)(v))) for v in wholes + stripes]
    return keras.Model(pixels, ops.stack(parts, axis=1), name="mgn")
