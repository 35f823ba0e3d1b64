"""Writes model folders."""

import dataclasses
import shutil
import tempfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from dldp_tf.errors import InputError
from dldp_tf.export.litert import convert_embedder
from dldp_tf.export.saved_model import write_saved_model
from dldp_tf.models.network import WEIGHTS_FILE, Network
from dldp_tf.models.weights import fingerprint, load_model
from dldp_tf.runtime.card import CARD_FILE, LITERT_FILE, SAVED_MODEL_FOLDER, ModelCard
from dldp_tf.runtime.model import Model
from dldp_tf.storage import atomic, exclusive


def write_model_folder(
    network: Network,
    folder: Path,
    description: Mapping[str, Any],
    *,
    finish: Callable[[Model], Mapping[str, Any]] = lambda model: {},
    version: int | None = 1,
) -> ModelCard:
    """`description` holds card fields, such as `recipe` and `sources`.

    `finish` gets the working int8 model before anyone else can see it. It returns more card fields, such as
    `threshold` and `scores`, and may add files to `model.folder`. With `version` None there is no SavedModel.
    """
    with tempfile.TemporaryDirectory() as temporary:
        draft = Path(temporary)
        network.save(draft)
        # Everything derives from the weights as stored, so that a later export gives the very same model.
        model = load_model(draft / WEIGHTS_FILE)
        model_id = fingerprint(model)
        _check_destination(folder, model_id, version)
        litert = convert_embedder(model)
        (draft / LITERT_FILE).write_bytes(litert)
        sizes = (*model.input_shape[1:3], *model.output["embeddings"].shape[1:])
        card = ModelCard(model_id, *sizes, zlib.crc32(litert), **description)  # type: ignore[call-arg]
        card.write(draft)
        dataclasses.replace(card, **finish(Model(draft))).write(draft)
        return publish(draft, folder, version)


def publish(source: Path, folder: Path, version: int | None) -> ModelCard:
    """Copies a model folder's files to `folder` and adds its SavedModel. Earlier versions there stay."""
    card = ModelCard.read(source)
    _check_destination(folder, card.model_id, version)
    if folder.exists():
        with exclusive(folder):
            _fill(folder, source, card, version)
    else:
        with atomic(folder) as draft:
            _fill(draft, source, card, version)
    return card


def _fill(folder: Path, source: Path, card: ModelCard, version: int | None) -> None:
    files = [] if source == folder else [path for path in source.glob("[!.]*") if path.is_file()]
    # The card names the model, so it goes last; until then its checksum keeps readers off a half-replaced folder.
    for path in sorted(files, key=lambda path: path.name == CARD_FILE):
        with atomic(folder / path.name) as draft:
            shutil.copyfile(path, draft)
    saved_model = folder / SAVED_MODEL_FOLDER / str(version)
    if version is not None and not saved_model.exists():
        write_saved_model(load_model(folder / WEIGHTS_FILE), card.model_id, saved_model)


def _check_destination(folder: Path, model_id: str, version: int | None) -> None:
    if not (folder / CARD_FILE).exists():
        if folder.exists() and any(path.name not in (".lock", WEIGHTS_FILE, LITERT_FILE) for path in folder.iterdir()):
            raise InputError(f"{folder} holds other files and no model; give a new or an empty folder.")
    elif ModelCard.read(folder).model_id != model_id:
        versions = [int(path.name) for path in (folder / SAVED_MODEL_FOLDER).glob("*") if path.name.isdecimal()]
        newest = max(versions, default=1)
        if (version or 0) <= newest:
            raise InputError(
                f"{folder} holds another model; give a new folder, or replace it with --version={newest + 1}."
            )
