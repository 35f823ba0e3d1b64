"""Losses over one global batch, in `keras.ops`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from keras import ops

from dldp_tf.errors import InputError
from dldp_tf.models.layers import Tensor
from dldp_tf.plugins import is_plugin, load_plugin


class Predictions(NamedTuple):
    """What a loss sees of a batch."""

    embeddings: Tensor  # [N, D] float32, of any length
    logits: Tensor  # [N, classes] float32
    labels: Tensor  # [N] class numbers
    cameras: Tensor  # [N] camera numbers, distinct between sources
    taught: Tensor = None  # [N, D] unit vectors of the teacher, if there is one


Loss = Callable[[Predictions], Tensor]


def softmax(batch: Predictions, smoothing: float = 0.0) -> Tensor:
    # Written out, because Keras warns of the one class that a single domain has.
    classes = batch.logits.shape[-1]
    targets = (1 - smoothing) * ops.one_hot(batch.labels, classes) + smoothing / classes
    shifted = batch.logits - ops.logsumexp(batch.logits, axis=1, keepdims=True)
    return -ops.mean(ops.sum(targets * shifted, axis=1))


def smoothed_softmax(batch: Predictions) -> Tensor:
    return softmax(batch, smoothing=0.1)


def triplet(batch: Predictions, margin: float = 0.3) -> Tensor:
    """Batch-hard: each anchor's farthest match against its nearest stranger, between unit vectors."""
    cosines, same = _pairs(batch)
    distances = ops.sqrt(ops.maximum(2 - 2 * cosines, 1e-12))
    farthest_match = ops.max(ops.where(same, distances, 0.0), axis=1)
    nearest_stranger = ops.min(ops.where(same, 1e3, distances), axis=1)
    return ops.mean(ops.relu(farthest_match - nearest_stranger + margin))


def contrastive(batch: Predictions, temperature: float = 0.07) -> Tensor:
    """Each match against all strangers in the batch. It needs no classifier, so it teaches from the first step."""
    cosines, same = _pairs(batch)
    logits = cosines / temperature
    strangers = ops.logsumexp(ops.where(same, -1e4, logits), axis=1, keepdims=True)
    matches = ops.cast(same, "float32") - ops.eye(ops.shape(logits)[0])
    return ops.sum(matches * ops.softplus(strangers - logits)) / ops.maximum(ops.sum(matches), 1.0)


_BUILT_IN: dict[str, Loss] = {loss.__name__: loss for loss in (softmax, smoothed_softmax, triplet, contrastive)}


def imitation(batch: Predictions) -> Tensor:
    """The mean cosine distance from the teacher's embeddings."""
    return 1 - ops.mean(ops.sum(ops.normalize(batch.embeddings) * batch.taught, axis=1))


def similarity_imitation(batch: Predictions, temperature: float = 0.1) -> Tensor:
    """How far each picture's softmax over the others in the batch is from the teacher's, as a KL divergence."""
    itself = 1e4 * ops.eye(ops.shape(batch.taught)[0])
    ours, theirs = (
        ops.log_softmax(ops.matmul(unit, ops.transpose(unit)) / temperature - itself)
        for unit in (ops.normalize(batch.embeddings), batch.taught)
    )
    return ops.mean(ops.sum(ops.exp(theirs) * (theirs - ours), axis=1))


def find_losses(names: Sequence[str]) -> dict[str, Loss]:
    """Built-in losses by name, and researchers' own as `file.py:function`."""
    for name in names or [""]:
        if name not in _BUILT_IN and not is_plugin(name):
            raise InputError(f'losses has "{name}"; expected {", ".join(_BUILT_IN)} or file.py:function.')
    return {name.rpartition(":")[2]: _BUILT_IN.get(name) or load_plugin(name) for name in names}


def _pairs(batch: Predictions) -> tuple[Tensor, Tensor]:
    unit = ops.normalize(batch.embeddings)
    return ops.matmul(unit, ops.transpose(unit)), ops.equal(batch.labels[:, None], batch.labels[None])
