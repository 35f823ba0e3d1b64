"""Trains MGN on pseudo-labels, as VGFL does for its deep frame features."""

import hashlib
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from dldp_tf.adaptation.settings import MgnSettings
from dldp_tf.adaptation.training_crops import training_crops
from dldp_tf.data.pictures import Picture, read_picture
from dldp_tf.models.losses import Predictions, softmax, triplet
from dldp_tf.models.mgn import BRANCH_STRIPES, build_mgn
from dldp_tf.models.settings import NetworkSettings
from dldp_tf.runtime.embeddings import unit_length
from dldp_tf.training.batches import Batch, PictureFeed
from dldp_tf.training.classification import new_classifier
from dldp_tf.training.loop import Task, cosine_schedule, fit
from dldp_tf.training.settings import BatchSettings, JobSettings, LearningSettings

_RATE = 2e-4
_TRIPLET_WEIGHT = 2
_PICTURES_AT_ONCE = 32


def train_mgn(
    pictures: Sequence[Picture], people: np.ndarray, cameras: np.ndarray, settings: MgnSettings, workdir: Path | None
) -> Callable[[list], np.ndarray]:
    """Returns what gives pictures their unit descriptors [N, 2048]. With a `workdir`, training resumes."""
    size = (settings.mgn_height, settings.mgn_width)
    keras.utils.set_random_seed(0)
    model = build_mgn(NetworkSettings(backbone=settings.mgn_backbone, height=size[0], width=size[1]))
    _, count, dimensions = model.output_shape
    classifiers = [new_classifier(dimensions, int(people.max()) + 1, 0, seed) for seed in range(count)]
    crops = training_crops(pictures, people, cameras, size)

    def losses(batch: Batch) -> dict[str, tf.Tensor]:
        labels = tf.gather(people, batch.rows), tf.gather(cameras, batch.rows)
        parts = zip(tf.unstack(model(batch.inputs, training=True), axis=1), classifiers, strict=True)
        predictions = [Predictions(part, classifier(part), *labels) for part, classifier in parts]
        wholes = predictions[: len(BRANCH_STRIPES)]
        return {
            "softmax": tf.reduce_mean([softmax(prediction) for prediction in predictions]),
            "triplet": _TRIPLET_WEIGHT * tf.reduce_mean([triplet(prediction) for prediction in wholes]),
        }

    batches = PictureFeed(crops, BatchSettings(crop_margin=(0, 0), camera_effects=0.5), size).batches(seed=0)
    parts = [(part, 1.0) for part in (model, *classifiers)]
    task = Task("MGN", parts, losses, batches, settings.mgn_steps, cosine_schedule(_RATE, settings.mgn_steps))
    # Each split and each setting gets a folder of its own, so that no run resumes from another's weights.
    recipe = repr((settings.mgn_backbone, size, settings.mgn_steps, people.tolist())).encode()
    name = hashlib.sha256(b"".join([recipe, *crops.encoded])).hexdigest()[:16]
    with tempfile.TemporaryDirectory() as temporary:
        folder = (workdir or Path(temporary)) / name
        fit(task, folder / "checkpoint.npz", folder / "tensorboard", LearningSettings(), JobSettings())

    @tf.function(input_signature=[tf.TensorSpec((None, *size, 3))], autograph=False)
    def with_mirror(pixels: tf.Tensor) -> tf.Tensor:
        return model(pixels, training=False) + model(pixels[:, :, ::-1], training=False)

    def describe(pictures: list) -> np.ndarray:
        chunks = (pictures[start : start + _PICTURES_AT_ONCE] for start in range(0, len(pictures), _PICTURES_AT_ONCE))
        outputs = [with_mirror(np.array([read_picture(one, size) for one in chunk], np.float32)) for chunk in chunks]
        return unit_length(np.concatenate(outputs).reshape(len(pictures), -1))

    return describe
