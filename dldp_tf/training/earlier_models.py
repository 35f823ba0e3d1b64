"""The models that a baseline leans on: one to start from, and a teacher. A run keeps its own copy of each."""

import dataclasses
import shutil
from pathlib import Path
from typing import Any

import keras

from dldp_tf.errors import InputError
from dldp_tf.models.network import WEIGHTS_FILE, Network
from dldp_tf.models.settings import NetworkSettings
from dldp_tf.runtime.card import CARD_FILE, LITERT_FILE, ModelCard, find_model
from dldp_tf.storage import atomic
from dldp_tf.training.records import Size
from dldp_tf.training.run import Stage, flags_of
from dldp_tf.training.settings import Recipe

_GIVEN_AS_FILE = "given_as.txt"


def earlier_models(recipe: Recipe) -> dict[str, ModelCard]:
    """The cards of the models that the recipe names, by their flag."""
    return {flag: ModelCard.read(find_model(name)) for flag, name in _names(recipe).items()}


def starting_card(recipe: Recipe) -> ModelCard | None:
    name = recipe.baseline.start_from
    return None if name is None else ModelCard.read(find_model(name))


def input_sizes(recipe: Recipe) -> list[Size]:
    """That of the new network, and then its teacher's if it has one."""
    cards = earlier_models(recipe)
    shapes: list[Any] = [cards.get("start_from", recipe.network), cards.get("teacher")]
    return [(shape.height, shape.width) for shape in shapes if shape]


def keep_earlier_models(recipe: Recipe, stage: Stage) -> None:
    """An upgrade replaces the bundled models, and a folder may be moved or retrained before a stopped run goes on."""
    for flag, name in _names(recipe).items():
        if not (stage.kept / flag).exists():
            with atomic(stage.kept / flag) as draft:
                draft.mkdir()
                (draft / _GIVEN_AS_FILE).write_bytes(ascii(name).encode())
                needs_weights = flag == "start_from" or recipe.teaching.online_teacher
                for file in (CARD_FILE, LITERT_FILE, *[WEIGHTS_FILE] * needs_weights):
                    shutil.copyfile(find_model(name) / file, draft / file)


def with_kept_models(recipe: Recipe, stage: Stage) -> Recipe:
    """A name that the stage was started with means its own copy of that model."""

    def kept(flag: str, name: str | None) -> str | None:
        given_as = stage.kept / flag / _GIVEN_AS_FILE
        same = stage.has_work and given_as.exists() and given_as.read_bytes() == ascii(name).encode()
        return str(given_as.parent) if same else name

    return dataclasses.replace(
        recipe,
        teaching=dataclasses.replace(recipe.teaching, teacher=kept("teacher", recipe.teaching.teacher)),
        baseline=dataclasses.replace(recipe.baseline, start_from=kept("start_from", recipe.baseline.start_from)),
    )


def check_earlier_models(recipe: Recipe) -> None:
    for flag, card in earlier_models(recipe).items():
        if recipe.network.dimensions != card.dimensions:
            raise InputError(f"dimensions is {recipe.network.dimensions}; expected {card.dimensions}, as in --{flag}.")
    given, unset = flags_of(recipe.network), flags_of(NetworkSettings())
    for name, value in inherited_shape(recipe).items():
        if given[name] not in (value, unset[name]):
            raise InputError(f"{name} is {given[name]}, but the network of --start_from has {value}; leave one out.")
    if recipe.teaching.online_teacher:
        whole_folder(recipe.teaching.teacher, "online_teacher")


def inherited_shape(recipe: Recipe) -> dict[str, Any]:
    """The network flags of the model that training starts from, which hold for the new one too."""
    start = starting_card(recipe)
    flags = start.recipe.get("baseline", {}) if start else {}
    return {name: flags[name] for name in flags_of(recipe.network) if name in flags}


def starting_network(name: str) -> keras.Model:
    return Network.load(whole_folder(name, "start_from")).as_baseline(expert=0)


def whole_folder(name: str | None, flag: str) -> Path:
    folder = find_model(name)
    if not (folder / WEIGHTS_FILE).exists():
        raise InputError(f"{folder} has no {WEIGHTS_FILE}; {flag} needs the whole model folder.")
    return folder


def with_inherited_sources(sources: list[dict[str, Any]], recipe: Recipe) -> list[dict[str, Any]]:
    """A model must not be tested on people whom the models before it saw."""
    for card in earlier_models(recipe).values():
        sources = [*sources, *(source for source in card.sources if source not in sources)]
    return sources


def _names(recipe: Recipe) -> dict[str, str]:
    names = {"teacher": recipe.teaching.teacher, "start_from": recipe.baseline.start_from}
    return {flag: name for flag, name in names.items() if name is not None}
