"""A model folder's files, and the card that describes it."""

import dataclasses
import os
from pathlib import Path
from typing import Any, Self

from dldp_tf.errors import InputError
from dldp_tf.storage import read_json, write_json

FORMAT_VERSION = 1
CARD_FILE = "model_card.json"
LITERT_FILE = "model.tflite"
SAVED_MODEL_FOLDER = "saved_model"
BUNDLED_MODELS = Path(__file__).parent.parent / "bundled"


def find_model(name: str | os.PathLike[str] | None) -> Path:
    """The folder of a model, given as a path, as a bundled model's name, or not at all."""
    if name is None:
        return BUNDLED_MODELS / "default"
    for folder in (Path(name).expanduser(), BUNDLED_MODELS / name):
        if (folder / CARD_FILE).is_file():
            return folder
    raise InputError(f"{name} is not a model folder: it has no {CARD_FILE}. A run keeps its model in WORKDIR/model.")


@dataclasses.dataclass(frozen=True)
class ModelCard:
    model_id: str  # a fingerprint of the weights
    height: int
    width: int
    experts: int
    dimensions: int
    litert_checksum: int  # CRC-32, which ties the card to the LiteRT file beside it
    recipe: dict[str, Any] = dataclasses.field(default_factory=dict)
    sources: list[dict[str, Any]] = dataclasses.field(default_factory=list)  # what it learned from
    scores: dict[str, Any] = dataclasses.field(default_factory=dict)
    threshold: dict[str, Any] | None = None  # see site/threshold.py
    terms: str = ""
    weak_spots: list[str] = dataclasses.field(default_factory=list)

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            return cls(**read_json(folder / CARD_FILE, FORMAT_VERSION))
        except TypeError as error:
            raise InputError(f"{folder / CARD_FILE} is not a model card ({error}).") from error

    def write(self, folder: Path) -> None:
        write_json(folder / CARD_FILE, dataclasses.asdict(self), FORMAT_VERSION)
