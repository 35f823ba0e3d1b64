"""The start that the paper compares with: an embedding that never saw a person's label."""

import dataclasses

import keras
import tensorflow as tf
from keras import layers, ops

from dldp_tf.models.layers import chain
from dldp_tf.models.weights import rebuild
from dldp_tf.training.batches import Batch, Feed, PictureFeed
from dldp_tf.training.devices import find_strategy, global_batch, training_copy
from dldp_tf.training.loop import Task, cosine_schedule, fit
from dldp_tf.training.records import Pictures
from dldp_tf.training.run import Stage
from dldp_tf.training.settings import Recipe

_TARGET_SIZE = (32, 16)
_RATE = 1e-3


class _Targets(PictureFeed):
    """Thumbnails of the unchanged pictures."""

    def __init__(self, feed: Feed, thumbnails: Pictures) -> None:
        super().__init__(dataclasses.replace(feed.crops, encoded=thumbnails), feed.settings, _TARGET_SIZE)

    def _example(self, record: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        return self.records.decode(record)


def train_autoencoder(branch: keras.Model, feed: Feed, stage: Stage, recipe: Recipe) -> keras.Model:
    """A branch of the same shape, trained from random weights to redraw each picture from its embedding."""
    keras.utils.set_random_seed(recipe.data.seed)
    decoding = [
        layers.Dense(8 * 4 * 32, "relu"),
        layers.Reshape((8, 4, 32)),
        layers.Conv2DTranspose(32, 4, 2, "same", activation="relu"),
        layers.Conv2DTranspose(3, 4, 2, "same"),
    ]
    strategy = find_strategy(recipe.job.strategy)
    encoder = training_copy(keras.models.clone_model(branch, recursive=True), "float32", strategy)
    decoder = training_copy(chain(decoding, branch.output_shape[1:], "decoder"), "float32", strategy)
    targets = Pictures.of(feed.crops.encoded, _TARGET_SIZE, stage.folder)

    def losses(batch: Batch) -> dict[str, tf.Tensor]:
        drawn = decoder(encoder(feed.enter(batch.inputs), training=True))
        errors = ops.square(drawn - batch.teacher_inputs / 255)
        return {"reconstruction": ops.mean(global_batch(errors))}

    steps = recipe.discovery.autoencoder_steps
    batches = feed.batches(recipe.data.seed, independent=True, teacher=_Targets(feed, targets))
    task = Task("autoencoder", [(encoder, 1.0), (decoder, 1.0)], losses, batches, steps, cosine_schedule(_RATE, steps))
    learning = dataclasses.replace(recipe.learning, optimizer="adamw")
    fit(task, stage.folder / "autoencoder.npz", stage.logs / "autoencoder", learning, recipe.job)
    return rebuild(encoder)
