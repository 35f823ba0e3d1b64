"""The deep mode: fine-tunes the network on pseudo-identities, which it finds afresh in each round."""

import dataclasses
import functools
import logging
import math
import zlib
from pathlib import Path

import keras
import numpy as np
from keras import ops

from dldp_tf.adaptation.heads import pooled_features, refit_to_site
from dldp_tf.adaptation.settings import AdaptSettings
from dldp_tf.classic.tracklets import Tracklets
from dldp_tf.models.backbones import split_baseline, stages_of
from dldp_tf.models.layers import Tensor
from dldp_tf.models.losses import Loss, Predictions, contrastive, softmax
from dldp_tf.models.weights import load_model, rebuild, save_model
from dldp_tf.training.batches import PictureFeed
from dldp_tf.training.classification import centre_weights, classification_losses, new_classifier
from dldp_tf.training.devices import POLICIES
from dldp_tf.training.loop import Task, cosine_schedule, fit
from dldp_tf.training.pool import Crops
from dldp_tf.training.run import Stage
from dldp_tf.training.settings import BatchSettings, JobSettings, LearningSettings

_LOG = logging.getLogger(__name__)
_BATCHES = BatchSettings(
    batch_size=48, pictures_per_person=3, people_per_camera=16, crop_margin=(0, 0), camera_effects=0.7
)
_HEAD_RATE_FACTOR = 3.0
_WARMUP_STEPS = 20  # Each round's optimiser starts without moments.


def fine_tune(
    network: keras.Model,
    features: Tracklets,
    crops: Crops,
    learned: np.ndarray,
    stage: Stage,
    settings: AdaptSettings,
) -> tuple[keras.Model, Tracklets]:
    """The trained network, and its head's inputs for the crops; `features` are those of the given network.

    It trains on the tracklets numbered in `learned`. Each round leaves both in the stage's folder, to go on from.
    """
    training = crops.subset(np.flatnonzero(np.isin(crops.person, learned)))
    for number in range(settings.relabelings):
        weights = stage.folder / f"round_{number}.safetensors"
        if not weights.exists():
            site = refit_to_site(network, features[learned])
            _LOG.info("Round %d of %d: %s.", number + 1, settings.relabelings, site.describe())
            labelled = dataclasses.replace(training, person=site.people[training.person])
            embeddings = site.head(features[learned].frames)
            # A checkpoint's classifier fits only the identities that it was trained on.
            checkpoint = stage.folder / f"round_{number}_{zlib.crc32(site.people.tobytes()):08x}_checkpoint.npz"
            save_model(_train_round(network, labelled, embeddings, number, checkpoint, stage.logs, settings), weights)
        network = load_model(weights)
        for checkpoint in stage.folder.glob(f"round_{number}_*checkpoint.npz"):
            checkpoint.unlink()
        features = features.with_frames(pooled_features(network, crops.encoded, stage, f"round_{number}"))
    return network, features


def softmax_within_camera(batch: Predictions, seen: np.ndarray) -> Tensor:
    """Only against identities that the picture's camera saw, by `seen` [cameras, identities].

    Those are strangers for sure. Another camera's may be this very person, whom the matching has missed.
    """
    return softmax(batch._replace(logits=ops.where(ops.take(seen, batch.cameras, axis=0), batch.logits, -1e4)))


def _train_round(
    network: keras.Model,
    crops: Crops,
    embeddings: np.ndarray,
    number: int,
    checkpoint: Path,
    logs: Path,
    settings: AdaptSettings,
) -> keras.Model:
    """Cluster contrast: a classifier that starts at the identities' centres is the cluster memory."""
    assert settings.rate is not None
    network = rebuild(network, policy=POLICIES[settings.precision])
    for frozen in stages_of(network)[:-1][: settings.frozen_stages]:
        frozen.trainable = False
    body, head = split_baseline(network, -1)
    people = int(crops.person.max()) + 1
    classifier = new_classifier(embeddings.shape[1], people, 0, number)
    classifier.set_weights([centre_weights(embeddings, crops.person, people)])
    seen = np.zeros((crops.camera.max() + 1, people), bool)
    seen[crops.camera, crops.person] = True
    losses: dict[str, Loss] = {
        "softmax": functools.partial(softmax_within_camera, seen=seen),
        "contrastive": contrastive,
    }
    steps = math.ceil(settings.epochs * len(crops) / _BATCHES.batch_size / settings.relabelings)
    overall = cosine_schedule(settings.rate, steps * settings.relabelings)
    feed = PictureFeed(crops, _BATCHES, network.input_shape[1:3])
    task = Task(
        name=f"round {number + 1}",
        parts=[(body, 1.0), (head, _HEAD_RATE_FACTOR), (classifier, _HEAD_RATE_FACTOR)],
        losses=classification_losses(feed, network, classifier, crops.person, losses),
        batches=feed.batches(seed=number),
        steps=steps,
        schedule=lambda step: overall(number * steps + step) * min(1, (step + 1) / _WARMUP_STEPS),
    )
    fit(task, checkpoint, logs / f"round_{number}", LearningSettings(), JobSettings())
    return rebuild(network)
