import keras
import numpy as np
import pytest
import tensorflow as tf

from dldp_tf.models.quick_layers import Depthwise5x5, FusedBatchNorm


def training_step(layer, shape):
    """The outputs, every gradient and the weights afterwards, from seeded inputs and weights."""
    random = np.random.default_rng(0)
    inputs = tf.constant(random.normal(1, 2, shape), tf.float32)
    layer.build(shape)
    layer.set_weights([random.uniform(0.5, 1.5, weight.shape) for weight in layer.weights])
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        outputs = layer(inputs, training=True)
        loss = tf.reduce_sum(outputs * random.normal(size=outputs.shape).astype(np.float32))
    return [outputs, *tape.gradient(loss, [inputs, *layer.trainable_weights]), *layer.get_weights()]


def assert_same_step(ours, stock, shape):
    for found, expected in zip(training_step(ours, shape), training_step(stock, shape), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(("stride", "padding"), [(1, "same"), (2, "valid")])
@pytest.mark.parametrize("shape", [(3, 8, 5, 6), (2, 11, 10, 17)])
def test_the_depthwise_gradient_is_that_of_keras(stride, padding, shape):
    ours, stock = (kind(5, stride, padding, use_bias=False) for kind in (Depthwise5x5, keras.layers.DepthwiseConv2D))
    assert_same_step(ours, stock, shape)


@pytest.mark.parametrize("options", [{"use_bias": True}, {"use_bias": False, "activation": "tanh"}])
def test_a_depthwise_bias_or_activation_counts_in_training(options):
    assert_same_step(Depthwise5x5(5, **options), keras.layers.DepthwiseConv2D(5, **options), (2, 8, 6, 3))


@pytest.mark.parametrize("trainable", [True, False])
@pytest.mark.parametrize("shape", [(16, 12, 8, 5), (16, 5)])
def test_fused_batch_norm_steps_as_that_of_keras(trainable, shape):
    kinds = (FusedBatchNorm, keras.layers.BatchNormalization)
    assert_same_step(*(kind(momentum=0.9, trainable=trainable) for kind in kinds), shape)
