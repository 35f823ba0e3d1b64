"""What the baseline, the selector and the experts all learn: to tell classes apart by an embedding."""

from collections.abc import Callable, Mapping

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from dldp_tf.models.layers import chain
from dldp_tf.models.losses import Loss, Predictions
from dldp_tf.training.batches import Batch, Feed
from dldp_tf.training.devices import global_batch
from dldp_tf.training.sampling import class_centres

_LOGIT_SCALE = 16  # the logit of an embedding that points straight at its class's centre


def new_classifier(dimensions: int, classes: int, dropout: float, seed: int) -> keras.Model:
    dense = layers.Dense(classes, use_bias=False, kernel_initializer=keras.initializers.RandomNormal(0, 1e-3, seed))
    before = [layers.ReLU(), layers.Dropout(dropout, seed=seed)] if dropout else []
    return chain([*before, dense], (dimensions,), "classifier")


def centre_weights(embeddings: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    """A classifier's start [D, classes] from its classes' means; a random one would first wreck a trained branch."""
    centres = class_centres(embeddings, labels, classes)
    return centres.T * _LOGIT_SCALE / max(np.linalg.norm(embeddings, axis=1).mean(), 1e-6)


def classification_losses(
    feed: Feed,
    branch: keras.Model,
    classifier: keras.Model,
    labels: np.ndarray,
    losses: Mapping[str, Loss],
    *,
    batch_statistics: bool = True,
    taught: np.ndarray | None = None,
) -> Callable[[Batch], dict[str, tf.Tensor]]:
    """A task's losses; `labels` [N] holds the class of each of the feed's pictures, and `taught` a teacher's vectors.

    Without `batch_statistics`, batch norm keeps its stored ones.
    """

    def compute(batch: Batch) -> dict[str, tf.Tensor]:
        embeddings = tf.cast(branch(feed.enter(batch.inputs), training=batch_statistics), tf.float32)
        logits = tf.cast(classifier(embeddings, training=True), tf.float32)
        known = (values for values in (labels, feed.crops.camera, taught) if values is not None)
        local = (embeddings, logits, *(tf.gather(values, batch.rows) for values in known))
        predictions = Predictions(*map(global_batch, local))
        return {name: loss(predictions) for name, loss in losses.items()}

    return compute
