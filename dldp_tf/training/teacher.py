"""Earlier models that guide a baseline: one to start from, and a teacher that finds lookalikes and can be imitated."""

import dataclasses
from typing import Any

import keras
import numpy as np

from dldp_tf.errors import InputError
from dldp_tf.models.losses import Loss, imitation
from dldp_tf.models.network import WEIGHTS_FILE, Network
from dldp_tf.models.settings import NetworkSettings
from dldp_tf.runtime.card import ModelCard, find_model
from dldp_tf.runtime.embeddings import unit_length
from dldp_tf.runtime.model import load
from dldp_tf.training.pool import Crops
from dldp_tf.training.recolouring import with_recoloured_copies
from dldp_tf.training.run import Stage, flags_of
from dldp_tf.training.sampling import Lookalikes, class_centres
from dldp_tf.training.settings import Recipe


@dataclasses.dataclass(frozen=True)
class Lessons:
    """What a baseline trains on."""

    crops: Crops
    taught: np.ndarray | None = None  # [N, D]: the mean of the teacher's experts for each crop
    lookalikes: Lookalikes | None = None
    losses: dict[str, Loss] = dataclasses.field(default_factory=dict)  # beside the recipe's own


def earlier_models(recipe: Recipe) -> dict[str, ModelCard]:
    """The cards of the models that the recipe names, by their flag."""
    names = {"teacher": recipe.teaching.teacher, "start_from": recipe.baseline.start_from}
    return {flag: ModelCard.read(find_model(name)) for flag, name in names.items() if name is not None}


def starting_card(recipe: Recipe) -> ModelCard | None:
    name = recipe.baseline.start_from
    return None if name is None else ModelCard.read(find_model(name))


def check_earlier_models(recipe: Recipe) -> None:
    for flag, card in earlier_models(recipe).items():
        if recipe.network.dimensions != card.dimensions:
            raise InputError(f"dimensions is {recipe.network.dimensions}; expected {card.dimensions}, as in --{flag}.")
    given, unset = flags_of(recipe.network), flags_of(NetworkSettings())
    for name, value in inherited_shape(recipe).items():
        if given[name] not in (value, unset[name]):
            raise InputError(f"{name} is {given[name]}, but the network of --start_from has {value}; leave one out.")


def inherited_shape(recipe: Recipe) -> dict[str, Any]:
    """The network flags of the model that training starts from, which hold for the new one too."""
    start = starting_card(recipe)
    flags = start.recipe.get("baseline", {}) if start else {}
    return {name: flags[name] for name in flags_of(recipe.network) if name in flags}


def starting_network(name: str) -> keras.Model:
    folder = find_model(name)
    if not (folder / WEIGHTS_FILE).exists():
        raise InputError(f"{folder} has no {WEIGHTS_FILE}; start_from needs the whole model folder.")
    return Network.load(folder).as_baseline(expert=0)


def with_inherited_sources(sources: list[dict[str, Any]], recipe: Recipe) -> list[dict[str, Any]]:
    """A model must not be tested on people whom the models before it saw."""
    for card in earlier_models(recipe).values():
        sources = [*sources, *(source for source in card.sources if source not in sources)]
    return sources


def prepare_lessons(crops: Crops, recipe: Recipe, stage: Stage) -> Lessons:
    """The teacher's one pass over the crops and their recoloured copies is kept in the stage's folder."""
    teaching = recipe.teaching
    if teaching.teacher is None:
        return Lessons(crops)
    card = earlier_models(recipe)["teacher"]
    crops = with_recoloured_copies(crops, teaching.recoloured, (card.height, card.width), recipe.data.seed)

    def compute() -> dict[str, np.ndarray]:
        return {"vectors": unit_length(load(teaching.teacher).embed(list(crops.encoded)).embeddings.mean(axis=1))}

    taught = stage.arrays("teacher", compute)["vectors"]
    lookalikes = None
    if teaching.lookalikes:
        lookalikes = Lookalikes(class_centres(taught, crops.person, int(crops.person.max()) + 1), teaching.lookalikes)
    losses = {"imitation": lambda batch: teaching.imitation * imitation(batch)} if teaching.imitation else {}
    return Lessons(crops, taught, lookalikes, losses)
