"""The deep mode: fine-tunes the network on pseudo-identities, which it finds afresh in each round."""

import dataclasses
import functools
import logging
import math
from pathlib import Path

import keras
import numpy as np

from dldp_tf.adaptation.quick import fit_site
from dldp_tf.adaptation.recordings import Recordings
from dldp_tf.adaptation.settings import AdaptSettings
from dldp_tf.adaptation.training_crops import training_crops
from dldp_tf.models.backbones import stages_of
from dldp_tf.models.layers import chain
from dldp_tf.models.losses import find_losses
from dldp_tf.models.network import Network
from dldp_tf.models.weights import load_model, rebuild, save_model
from dldp_tf.runtime.embeddings import Embeddings, unit_length
from dldp_tf.training.batches import PictureFeed
from dldp_tf.training.classification import aim_at_centres, classification_losses, new_classifier
from dldp_tf.training.devices import POLICIES
from dldp_tf.training.loop import Task, cosine_schedule, fit
from dldp_tf.training.pool import Crops
from dldp_tf.training.run import Stage
from dldp_tf.training.settings import BatchSettings, JobSettings, LearningSettings

_LOG = logging.getLogger(__name__)
# People of one camera are drawn together: their labels come from tracking, not from guessing.
_BATCHES = BatchSettings(batch_size=48, pictures_per_person=4, people_per_camera=6, crop_margin=(0, 0), camera_effects=1)
_WARMUP_STEPS = 10  # Each round's optimiser starts without moments.


def fine_tune(
    network: Network, frames: Embeddings, recordings: Recordings, stage: Stage, settings: AdaptSettings
) -> tuple[Network, Embeddings]:
    """A network with one expert, as one site is one domain, and its embeddings of the recordings.

    Each round leaves its weights and embeddings in the stage's folder, and a stopped run goes on from them.
    """
    expert = int(np.bincount(frames.domain).argmax())
    shape = network.trunk.input_shape[1:]
    model = chain([*stages_of(network.trunk), *stages_of(network.experts[expert])], shape, "baseline")
    owners = np.repeat(np.arange(len(recordings.lengths)), recordings.lengths)
    crops = training_crops(recordings.pictures, owners, recordings.cameras[owners])
    vectors = frames.embeddings[:, expert]
    for number in range(settings.relabelings):
        weights = stage.folder / f"round_{number}.safetensors"
        checkpoint = stage.folder / f"round_{number}_checkpoint.npz"
        if weights.exists():
            model = load_model(weights)
        else:
            site = fit_site(_one_expert(vectors), recordings)
            _LOG.info("Round %d of %d: %s.", number + 1, settings.relabelings, site.describe())
            if not number:
                # The alignment gives training a head start; later rounds keep it as ordinary weights.
                aligned = site.fold_into(Network.from_baseline(model))
                model = chain([*stages_of(aligned.trunk), *stages_of(aligned.experts[0])], shape, "baseline")
                vectors = site.apply(_one_expert(vectors)).embeddings[:, 0]
            labelled = dataclasses.replace(crops, person=site.people[owners])
            model = _train_round(model, labelled, vectors, number, checkpoint, stage.logs, settings)
            save_model(model, weights)
        checkpoint.unlink(missing_ok=True)
        vectors = stage.arrays(f"round_{number}", functools.partial(_embed, model, crops, settings))["embeddings"]
    return Network.from_baseline(model), _one_expert(vectors)


def _train_round(
    model: keras.Model, crops: Crops, vectors: np.ndarray, number: int, checkpoint: Path, logs: Path, settings: AdaptSettings
) -> keras.Model:
    """Cluster contrast: a classifier that starts at the identities' centres is the cluster memory."""
    model = rebuild(model, policy=POLICIES[settings.precision])
    for frozen in stages_of(model)[:1]:
        frozen.trainable = False
    classifier = new_classifier(vectors.shape[1], int(crops.person.max()) + 1, 0, number)
    aim_at_centres(classifier, vectors, crops.person)
    steps = math.ceil(settings.epochs * len(crops) / _BATCHES.batch_size / settings.relabelings)
    overall = cosine_schedule(settings.rate, steps * settings.relabelings)
    feed, learning = PictureFeed(crops, _BATCHES, model.input_shape[1:3]), LearningSettings()
    task = Task(
        name=f"round {number + 1}",
        parts=[(model, 1.0), (classifier, 10.0)],
        losses=classification_losses(feed, model, classifier, crops.person, find_losses(learning.losses)),
        batches=feed.batches(seed=number),
        steps=steps,
        schedule=lambda step: overall(number * steps + step) * min(1, (step + 1) / _WARMUP_STEPS),
    )
    fit(task, checkpoint, logs / f"round_{number}", learning, JobSettings())
    return rebuild(model)


def _embed(model: keras.Model, crops: Crops, settings: AdaptSettings) -> dict[str, np.ndarray]:
    feed = PictureFeed(crops, _BATCHES, model.input_shape[1:3])
    return {"embeddings": feed.predict(rebuild(model, policy=POLICIES[settings.precision]))}


def _one_expert(vectors: np.ndarray) -> Embeddings:
    return Embeddings(unit_length(vectors)[:, None], np.ones((len(vectors), 1), np.float32))
