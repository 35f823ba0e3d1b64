"""Solves the embedding head in closed form.

A head that gradient descent shaped for the pool's people throws away what other people differ by. Linear
discriminant analysis on the pooled features keeps it, and mutes what changes between one person's pictures.
"""

import keras
import numpy as np
import scipy.linalg
from sklearn.linear_model import Ridge

from dldp_tf.models.backbones import stages_of
from dldp_tf.training.pool import Crops
from dldp_tf.training.records import Vectors, blocks_of
from dldp_tf.training.settings import BaselineSettings

_MOST_CENTRED = 30_000  # pictures: enough for a mean and a variance
_RIDGE = 0.1  # of a feature's usual variance


def refit_head(head: keras.Model, features: np.ndarray | Vectors, crops: Crops, settings: BaselineSettings) -> None:
    """Sets the head's weights from its inputs `features` [N, F]; F is at least the embedding's size."""
    # Differences between cameras count as noise: they must not be what makes a direction worth keeping.
    wanted, nuisance = _scatter_within(features, crops.camera), _scatter_within(features, crops.person)
    size, between_cameras = len(nuisance), _scatter_within(features, np.zeros(len(features), int)) - wanted
    nuisance += settings.refit_shrinkage * max(np.trace(nuisance) / size, 1e-6) * np.eye(size)
    nuisance += settings.refit_camera_weight * between_cameras
    directions = scipy.linalg.eigh(wanted, nuisance, subset_by_index=(size - head.output_shape[1], size - 1))[1]
    set_head(head, directions, features[:: 1 + len(features) // _MOST_CENTRED])


def turn_head(head: keras.Model, features: np.ndarray, targets: np.ndarray) -> None:
    """Makes the head give `targets` [N, D] for `features` [N, F], as nearly as a ridge regression can."""
    dense, norm = stages_of(head)
    directions = Ridge(alpha=_RIDGE * len(features) * features.var(axis=0).mean()).fit(features, targets).coef_.T
    # The weights keep their sizes, which decide how much a step of the optimiser changes them.
    length = np.linalg.norm(norm.gamma)
    set_head(head, directions * np.linalg.norm(dense.kernel) / np.linalg.norm(directions), features)
    norm.gamma.assign(norm.gamma * length / np.linalg.norm(norm.gamma))


def set_head(head: keras.Model, directions: np.ndarray, features: np.ndarray) -> None:
    """Makes the head centre inputs like `features` [N, F], and project them on `directions` [F, D]."""
    dense, norm = stages_of(head)
    directions = directions.astype(np.float32)
    projected = features @ directions
    mean, variance = projected.mean(axis=0), projected.var(axis=0)
    dense.set_weights([directions])
    norm.set_weights([np.sqrt(variance + norm.epsilon), mean, variance])  # centres, and leaves the scale alone


def _scatter_within(features: np.ndarray | Vectors, labels: np.ndarray) -> np.ndarray:
    _, groups, counts = np.unique(labels, return_inverse=True, return_counts=True)
    means, scatter = np.zeros((len(counts), features.shape[1]), np.float32), np.zeros(2 * features.shape[1:])
    for block in blocks_of(len(features)):
        np.add.at(means, groups[block], features[block] / counts[groups[block], None].astype(np.float32))
    for block in blocks_of(len(features)):
        residuals = features[block] - means[groups[block]]
        scatter += residuals.T @ residuals
    return scatter / len(features)
