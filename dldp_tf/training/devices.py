"""Where training runs: one device, all local GPUs, or several workers."""

import functools
import logging
import os

import keras
import tensorflow as tf

from dldp_tf.errors import InputError
from dldp_tf.models.weights import rebuild

POLICIES = {"float32": "float32", "bfloat16": "mixed_bfloat16"}
_LOG = logging.getLogger(__name__)


@functools.cache
def find_strategy(name: str) -> tf.distribute.Strategy:
    """Call it before any other TensorFlow work: workers can only connect at start-up."""
    if name == "workers":
        if "TF_CONFIG" not in os.environ:
            raise InputError("strategy is workers, but TF_CONFIG is not set; it must list every worker's address.")
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
    else:
        strategy = tf.distribute.MirroredStrategy() if name == "mirrored" else tf.distribute.get_strategy()
    gpus = tf.config.get_visible_devices("GPU")[: 1 if name == "single" else None]
    names = [tf.config.experimental.get_device_details(gpu).get("device_name", gpu.name) for gpu in gpus]
    _LOG.info("Training on %s, with %d replica(s).", ", ".join(names) or "the CPU", strategy.num_replicas_in_sync)
    return strategy


def is_chief(strategy: tf.distribute.Strategy) -> bool:
    """Whether this process is the one that writes to the run folder."""
    return bool(strategy.extended.should_checkpoint)


def training_copy(model: keras.Model, precision: str, strategy: tf.distribute.Strategy) -> keras.Model:
    """A copy whose weights live on every replica, and whose batch norm sees the global batch."""
    with strategy.scope():
        return rebuild(model, policy=POLICIES[precision], synchronized=strategy.num_replicas_in_sync > 1)


def global_batch(local: tf.Tensor) -> tf.Tensor:
    """Inside a training step: every replica's rows, in order. Gradients flow back to each."""
    context = tf.distribute.get_replica_context()
    if context.num_replicas_in_sync == 1:
        return local
    return tf.ensure_shape(context.all_gather(local, axis=0), (None, *local.shape[1:]))
