from keras import layers

from dldp_tf.models.layers import batch_norm, normalize_pixels


def tiny(settings):
    return [normalize_pixels, lambda pixels: layers.ReLU()(batch_norm()(layers.Conv2D(6, 3, 2)(pixels)))]
