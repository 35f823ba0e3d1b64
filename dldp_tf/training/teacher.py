"""An earlier model that guides a baseline: it finds lookalikes, starts the classifier, and can be imitated."""

from typing import Any

import keras
import numpy as np

from dldp_tf.errors import InputError
from dldp_tf.models.network import WEIGHTS_FILE, Network
from dldp_tf.runtime.card import ModelCard, find_model
from dldp_tf.runtime.embeddings import unit_length
from dldp_tf.runtime.model import load
from dldp_tf.training.pool import Crops
from dldp_tf.training.recolouring import with_recoloured_copies
from dldp_tf.training.run import Stage
from dldp_tf.training.settings import Recipe


def teacher_card(recipe: Recipe) -> ModelCard | None:
    """The card of the recipe's teacher, if it has one, once the flags that depend on it have been checked."""
    if recipe.teaching.teacher is None:
        return None
    folder = find_model(recipe.teaching.teacher)
    card = ModelCard.read(folder)
    if recipe.network.dimensions != card.dimensions:
        raise InputError(f"dimensions is {recipe.network.dimensions}; expected the teacher's {card.dimensions}.")
    if recipe.teaching.start_from_teacher and not (folder / WEIGHTS_FILE).exists():
        raise InputError(f"{folder} has no {WEIGHTS_FILE}; start_from_teacher needs the whole model folder.")
    return card


def teacher_network(recipe: Recipe) -> keras.Model:
    return Network.load(find_model(recipe.teaching.teacher)).as_baseline(expert=0)


def with_teacher_sources(sources: list[dict[str, Any]], recipe: Recipe) -> list[dict[str, Any]]:
    """A student must not be tested on people whom its teacher saw."""
    card = teacher_card(recipe)
    return [*sources, *(source for source in (card.sources if card else []) if source not in sources)]


def lesson_crops(crops: Crops, recipe: Recipe) -> Crops:
    """What the baseline trains on: the crops, and any recoloured copies at the teacher's size."""
    card = teacher_card(recipe)
    if card is None:
        return crops
    return with_recoloured_copies(crops, recipe.teaching.recoloured, (card.height, card.width), recipe.data.seed)


def teacher_vectors(crops: Crops, recipe: Recipe, stage: Stage) -> np.ndarray:
    """The mean [N, D] of the teacher's experts for each crop. One pass is kept in the stage's folder."""

    def compute() -> dict[str, np.ndarray]:
        experts = load(recipe.teaching.teacher).embed(list(crops.encoded)).embeddings
        return {"vectors": unit_length(experts.mean(axis=1))}

    return stage.arrays("teacher", compute)["vectors"]
