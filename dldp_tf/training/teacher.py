"""Distillation: what a teacher adds to a baseline's pictures, batches and losses."""

import dataclasses
import functools
from collections.abc import Iterator

import keras
import numpy as np
from keras import layers, ops

from dldp_tf.models.backbones import split_baseline, stages_of
from dldp_tf.models.losses import Loss, imitation, similarity_imitation
from dldp_tf.models.network import Network
from dldp_tf.progress import progress
from dldp_tf.runtime.embeddings import unit_length
from dldp_tf.runtime.model import load
from dldp_tf.training.batches import FeatureFeed, Feed, PictureFeed
from dldp_tf.training.devices import find_strategy, training_copy
from dldp_tf.training.earlier_models import input_sizes, whole_folder
from dldp_tf.training.pool import NOBODY, Crops, Pool
from dldp_tf.training.recolouring import with_recoloured_copies
from dldp_tf.training.records import Pictures, Size, Vectors, blocks_of
from dldp_tf.training.refit import turn_head
from dldp_tf.training.run import Stage
from dldp_tf.training.sampling import Lookalikes, class_centres
from dldp_tf.training.settings import Recipe

_MOST_TURNING_PICTURES = 15_000


@dataclasses.dataclass(frozen=True)
class TeacherVectors:
    """What a baseline trains on."""

    crops: Crops
    teacher: Feed | None = None  # its `enter` gives the mean of the teacher's experts for each crop
    centres: np.ndarray | None = None  # [people, D]: each person's mean direction, to the teacher
    lookalikes: Lookalikes | None = None
    losses: dict[str, Loss] = dataclasses.field(default_factory=dict)  # beside the recipe's own
    vectors: Vectors | None = None  # [N, D]: the teacher's, for the unchanged crops


def prepare_lessons(pool: Pool, recipe: Recipe, stage: Stage) -> TeacherVectors:
    """The teacher's one pass over all crops is kept in the stage's folder."""
    teaching = recipe.teaching
    if teaching.teacher is None:
        return TeacherVectors(pool.training)
    stage.folder.mkdir(exist_ok=True)  # A worker may get here before the chief.
    size, teacher_size = input_sizes(recipe)
    crops_at = functools.cache(functools.partial(_with_more_crops, pool, recipe, stage))

    def embed() -> Iterator[np.ndarray]:
        if (stage.folder / "teacher.npz").exists():  # format version 1
            yield stage.arrays("teacher")["vectors"]
            return
        model, pictures = load(teaching.teacher), crops_at(teacher_size).encoded
        for block in progress(list(blocks_of(len(pictures), 128)), label="teaching", unit="batches"):
            yield unit_length(model.embed(pictures[block]).embeddings.mean(axis=1))

    crops, taught = crops_at(size), Vectors.kept(stage.folder / "teacher.tfrecord", embed)
    centres = class_centres(taught, crops.person, int(crops.person.max()) + 1)
    weights = {imitation: teaching.imitation, similarity_imitation: teaching.similarity_imitation}
    losses = {loss.__name__: _weighted(loss, weight) for loss, weight in weights.items() if weight}
    feed: Feed = FeatureFeed(crops, recipe.batches, taught)
    if teaching.online_teacher:
        feed = _online_feed(crops_at(teacher_size), recipe)
    lookalikes = Lookalikes(centres, teaching.lookalikes) if teaching.lookalikes else None
    return TeacherVectors(crops, feed, centres, lookalikes, losses, taught)


def turn_to_teacher(network: keras.Model, feed: Feed, taught: Vectors) -> None:
    """Moves a trained network's head into the teacher's space, or imitating would first undo its trunk."""
    body, head = split_baseline(network, -1)
    rows = np.arange(0, len(taught), 1 + len(taught) // _MOST_TURNING_PICTURES)
    turn_head(stages_of(head)[0], feed.predict(body, rows), taught[rows])


def _with_more_crops(pool: Pool, recipe: Recipe, stage: Stage, size: Size) -> Crops:
    """The training crops, their recoloured copies, and the unlabelled ones as one more source."""
    crops = dataclasses.replace(pool.training, encoded=pool.training_at[size])
    seed = recipe.data.seed + recipe.teaching.colour_seed
    crops = with_recoloured_copies(crops, recipe.teaching.recoloured, size, seed, stage.folder)
    more = pool.unlabelled.pictures[size]
    added = zip((crops.person, crops.camera, crops.source), (NOBODY, 0, len(pool.sources)), strict=True)
    labels = (np.append(known, np.full(len(more), value)) for known, value in added)
    return Crops(Pictures.of(crops.encoded, size).followed_by(more), *labels)


def _online_feed(crops: Crops, recipe: Recipe) -> PictureFeed:
    """The student's draws, at the teacher's size. Query effects are left out, or it would teach its own failures."""
    (height, width), size = input_sizes(recipe)
    margins = zip(recipe.batches.crop_margin, (size[0] / height, size[1] / width), strict=True)
    margin = tuple(round(pixels * scale) for pixels, scale in margins)
    whole = Network.load(whole_folder(recipe.teaching.teacher, "online_teacher")).assemble()
    mean = keras.Model(whole.input, layers.UnitNormalization()(ops.mean(whole.output["embeddings"], axis=1)))
    teacher = training_copy(mean, recipe.learning.precision, find_strategy(recipe.job.strategy))
    teacher.trainable = False
    return PictureFeed(crops, dataclasses.replace(recipe.batches, crop_margin=margin, query_effects=0), size, teacher)


def _weighted(loss: Loss, weight: float) -> Loss:
    return lambda batch: weight * loss(batch)
