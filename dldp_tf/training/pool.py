"""The pooled training data, and the people who stay out of it."""

import dataclasses
from pathlib import Path
from typing import Any, Self

import numpy as np
import tensorflow_datasets as tfds

from dldp_tf.data.dataset import Dataset
from dldp_tf.data.overlaps import is_among, refuse_shared_people, source_record
from dldp_tf.data.sources import load_dataset
from dldp_tf.errors import InputError
from dldp_tf.runtime.card import ModelCard
from dldp_tf.training.builder import DldpPeople, build
from dldp_tf.training.settings import DataSettings


@dataclasses.dataclass(frozen=True, eq=False)
class Crops:
    """N encoded pictures. People and cameras are numbered across sources."""

    encoded: np.ndarray  # [N] bytes objects
    person: np.ndarray
    camera: np.ndarray  # a source without cameras counts as one
    source: np.ndarray

    def __len__(self) -> int:
        return len(self.person)

    def subset(self, rows: np.ndarray) -> Self:
        """The given pictures, with their people numbered from 0 again."""
        person = np.unique(self.person[rows], return_inverse=True)[1]
        return type(self)(self.encoded[rows], person, self.camera[rows], self.source[rows])

    def as_arrays(self) -> dict[str, np.ndarray]:
        """A form that an .npz can hold without pickle."""
        ends = np.cumsum([len(picture) for picture in self.encoded], dtype=np.int64)
        return vars(self) | {"encoded": np.frombuffer(b"".join(self.encoded), np.uint8), "ends": ends}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        encoded = [picture.tobytes() for picture in np.split(arrays["encoded"], arrays["ends"])[:-1]]
        return cls(np.array(encoded, object), arrays["person"], arrays["camera"], arrays["source"])


@dataclasses.dataclass(frozen=True)
class Pool:
    training: Crops
    held_out: Crops
    sources: list[dict[str, Any]]  # for the model card
    identity: dict[str, Any]  # what a stage records, to notice that its data changed


def load_datasets(settings: DataSettings) -> list[Dataset]:
    if not settings.datasets:
        raise InputError("--datasets is empty; name cards, tables or folders per person, separated by commas.")
    return [load_dataset(name, settings.data_root) for name in settings.datasets]


def build_training_split(dataset: Dataset, tfds_dir: Path | None) -> DldpPeople:
    """Builds only what training reads, so that no test picture is ever in the pool's files."""
    return build(dataclasses.replace(dataset, samples=tuple(dataset.training_samples())), tfds_dir)


def load_pool(settings: DataSettings, start: ModelCard | None = None) -> Pool:
    """`start` is the model that training goes on from. Nobody whom it trained on is held out."""
    datasets = load_datasets(settings)
    refuse_shared_people(datasets)
    for dataset in datasets:
        if not dataset.training_samples():
            raise InputError(f"{dataset.name} has no labelled training pictures; give some rows the split train.")
    encoded, labels, fingerprints = [], [], []
    people: dict[tuple[int, str | None], int] = {}
    cameras: dict[tuple[int, str | None], int] = {}
    for source, dataset in enumerate(datasets):
        builder = build_training_split(dataset, settings.tfds_dir)
        if builder.fingerprint in fingerprints:
            raise InputError(f"datasets has the pictures of {dataset.name} twice; name each set once.")
        fingerprints.append(builder.fingerprint)
        examples = builder.as_dataset("train", batch_size=1024, decoders={"image": tfds.decode.SkipDecoding()})
        encoded += [batch["image"].numpy() for batch in examples]
        for sample in builder.dataset.samples:
            person = people.setdefault((source, sample.person), len(people))
            labels.append((person, cameras.setdefault((source, sample.camera), len(cameras)), source))
    crops = Crops(np.concatenate(encoded), *np.array(labels).T)
    contents = [f"{dataset.name} {fingerprint}" for dataset, fingerprint in zip(datasets, fingerprints, strict=True)]
    identity = {"data": contents, "held_out": settings.held_out, "seed": settings.seed}
    sources = [source_record(dataset) for dataset in datasets]
    open_sources = _sources_to_hold_out_from(sources, identity, start)
    candidates = np.unique(crops.person[np.isin(crops.source, open_sources)])
    shuffled = np.random.default_rng(settings.seed).permutation(candidates)
    held_people = shuffled[: round(settings.held_out * len(candidates))]
    if len(people) - len(held_people) < 2:
        raise InputError(f"{', '.join(settings.datasets)}: training needs at least two people who are not held out.")
    held = np.isin(crops.person, held_people)
    return Pool(crops.subset(~held), crops.subset(held), sources, identity | {"held_out_from": open_sources})


def _sources_to_hold_out_from(
    sources: list[dict[str, Any]], identity: dict[str, Any], start: ModelCard | None
) -> list[int]:
    """Scores and thresholds from people whom a network has trained on are too good."""
    everyone = list(range(len(sources)))
    if start is None or not identity["held_out"]:
        return everyone
    if identity.items() <= start.recipe.items() and "adapted_from" not in start.recipe:  # the same draw as its own
        return start.recipe.get("held_out_from", everyone)
    if unseen := [number for number in everyone if not is_among(sources[number], start.sources)]:
        return unseen
    raise InputError(
        "start_from has trained on all of these sets, so none has people to hold out. "
        "Add a set that it has not seen, or give the --datasets, --seed and --held_out of its model_card.json."
    )
