"""Joins a Keras network to the quick mode, which sees only its head and that head's inputs."""

from collections.abc import Iterable

import keras
import numpy as np

from dldp_tf.classic.tracklets import Tracklets
from dldp_tf.data.pictures import Picture
from dldp_tf.export.features import int8_features
from dldp_tf.models.backbones import split_baseline, stages_of
from dldp_tf.site.alignment import AffineMap
from dldp_tf.site.quick import SiteFit, fit_site
from dldp_tf.training.refit import set_head
from dldp_tf.training.run import Stage


def pooled_features(network: keras.Model, pictures: Iterable[Picture], stage: Stage, name: str) -> np.ndarray:
    """The head's inputs [F, C] for the pictures, kept in the stage's folder under `name`."""
    body = split_baseline(network, -1)[0]
    return stage.arrays(name, lambda: {"features": int8_features(body, list(pictures))})["features"]


def head_map(network: keras.Model) -> AffineMap:
    """What the network's head does, read off its answers to zero and to each axis."""
    head = stages_of(network)[-1]
    size = head.input_shape[1]
    answers = np.asarray(head(np.eye(size + 1, size, dtype=np.float32), training=False))
    return AffineMap(answers[:-1] - answers[-1], answers[-1])


def refit_to_site(network: keras.Model, features: Tracklets) -> SiteFit:
    """Solves the network's head anew, in place, from its inputs."""
    site = fit_site(features, head_map(network))
    set_head(stages_of(network)[-1], site.head.matrix, features.frames)
    return site
