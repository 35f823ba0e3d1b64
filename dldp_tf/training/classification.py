"""What the baseline, the selector and the experts all learn: to tell classes apart by an embedding."""

from collections.abc import Callable, Mapping

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from dldp_tf.metrics.ranking import row_blocks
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
    length = np.sqrt(np.einsum("nd,nd->n", embeddings, embeddings)).mean()
    return weights_at(class_centres(embeddings, labels, classes), length)


def weights_at(centres: np.ndarray, length: float) -> np.ndarray:
    """The same from unit `centres` [classes, D], for embeddings of that usual length."""
    return centres.T * _LOGIT_SCALE / max(length, 1e-6)


def classify(classifier: keras.Model, embeddings: np.ndarray) -> np.ndarray:
    """Each embedding's most likely class."""
    blocks = row_blocks(len(embeddings), max(classifier.output_shape[1], embeddings.shape[1]))
    return np.concatenate([np.argmax(classifier(embeddings[block]), axis=1) for block in blocks])


def classification_losses(
    feed: Feed,
    branch: keras.Model,
    classifier: keras.Model,
    labels: np.ndarray,
    losses: Mapping[str, Loss],
    *,
    batch_statistics: bool = True,
    teacher: Feed | None = None,
    teacher_losses: Mapping[str, Loss] | None = None,
) -> Callable[[Batch], dict[str, tf.Tensor]]:
    """A task's losses; `labels` [N] holds the class of each of the feed's pictures.

    Without `batch_statistics`, batch norm keeps its stored ones. Only `teacher_losses` see unlabelled pictures.
    """
    tables = [tf.constant(values) for values in (labels, feed.crops.camera)]

    def compute(batch: Batch) -> dict[str, tf.Tensor]:
        embeddings = tf.cast(branch(feed.enter(batch.inputs), training=batch_statistics), tf.float32)
        logits = tf.cast(classifier(embeddings, training=True), tf.float32)
        local = [embeddings, logits, *(tf.gather(values, batch.rows) for values in tables)]
        if teacher:
            local.append(tf.cast(teacher.enter(batch.teacher_inputs), tf.float32))
        whole = Predictions(*map(global_batch, local))
        labelled = Predictions(*(values[: feed.settings.batch_size] for values in whole[: len(local)]))
        own = {name: loss(labelled) for name, loss in losses.items()}
        return own | {name: loss(whole) for name, loss in (teacher_losses or {}).items()}

    return compute
