"""The pooled training data, and the people who stay out of it."""

import dataclasses
import functools
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from dldp_tf.data.catalogue import unmatched_queries
from dldp_tf.data.dataset import Dataset, Sample
from dldp_tf.data.overlaps import is_among, refuse_shared_people, source_record
from dldp_tf.data.pictures import list_pictures
from dldp_tf.data.sources import load_dataset
from dldp_tf.errors import InputError
from dldp_tf.runtime.card import ModelCard
from dldp_tf.training.builder import build, content_fingerprint
from dldp_tf.training.records import Pictures, Size
from dldp_tf.training.settings import DataSettings

NOBODY = -1  # the person of an unlabelled picture

_USUAL_SHARE = 0.05
_ENOUGH_PEOPLE = 20  # for a score that means something
_CALIBRATION_PEOPLE = 10  # the fewest that give a threshold
_MOST_SCORED_PEOPLE, _MOST_SCORED_PICTURES = 500, 5000  # Scoring grows with the square of their number.
_LOG = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, eq=False)
class Crops:
    """N encoded pictures. People and cameras are numbered across sources."""

    encoded: np.ndarray | Pictures  # [N] bytes objects, in memory or on disk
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
class Built:
    """The TFDS copies of some sets, one after another."""

    pictures: dict[Size, Pictures]
    contents: list[str]  # each set's name and fingerprint
    sources: list[dict[str, Any]]  # for the model card


@dataclasses.dataclass(frozen=True)
class Pool:
    training: Crops
    held_out: Crops
    sources: list[dict[str, Any]]  # for the model card
    identity: dict[str, Any]  # what a stage records, to notice that its data changed
    training_at: dict[Size, Pictures]  # the training pictures at each network's input size
    unlabelled: Built


def load_datasets(settings: DataSettings) -> list[Dataset]:
    if not settings.datasets:
        raise InputError("--datasets is empty; name cards, tables or folders per person, separated by commas.")
    return [load_dataset(name, settings.data_root) for name in settings.datasets]


def training_split(dataset: Dataset) -> Dataset:
    """Only what training reads is built, so that no test picture is ever in the pool's files."""
    return dataclasses.replace(dataset, samples=tuple(dataset.training_samples()))


def unlabelled_set(folder: Path) -> Dataset:
    if not (folder.is_dir() and (pictures := list_pictures(folder))):
        raise InputError(f"unlabelled has {folder}; expected a folder with crops of people.")
    return Dataset(folder.resolve().name, folder, tuple(Sample(picture, None) for picture in pictures))


def build_all(datasets: Sequence[Dataset], sizes: Sequence[Size], tfds_dir: Path | None) -> Built:
    fingerprints: dict[str, str] = {}
    for dataset in datasets:
        if (fingerprint := content_fingerprint(dataset)) in fingerprints:
            raise InputError(f"the pictures of {dataset.name} are given twice; name each set once.")
        fingerprints[fingerprint] = dataset.name

    def copies(size: Size) -> Pictures:
        each = (build(*known, size, tfds_dir) for known in zip(datasets, fingerprints, strict=True))
        return functools.reduce(Pictures.followed_by, each, Pictures.open([], size))

    contents = [f"{name} {fingerprint}" for fingerprint, name in fingerprints.items()]
    return Built({size: copies(size) for size in dict.fromkeys(sizes)}, contents, list(map(source_record, datasets)))


def load_pool(
    settings: DataSettings, sizes: Sequence[Size], start: ModelCard | None = None, unlabelled: Sequence[Path] = ()
) -> Pool:
    """The crops are at the first of `sizes`. Nobody is held out whom `start`, the starting model, trained on."""
    datasets = load_datasets(settings)
    refuse_shared_people(datasets)
    for dataset in datasets:
        if not dataset.training_samples():
            raise InputError(f"{dataset.name} has no labelled training pictures; give some rows the split train.")
        if problem := unmatched_queries(dataset):
            _LOG.warning(problem)
    datasets, others = list(map(training_split, datasets)), list(map(unlabelled_set, unlabelled))
    built = build_all(datasets, sizes, settings.tfds_dir)
    crops = Crops(built.pictures[sizes[0]], *_numbered_labels(datasets))
    identity: dict[str, Any] = {"data": built.contents, "held_out": settings.held_out, "seed": settings.seed}
    if settings.held_out is None and start and start.recipe.get("data") == built.contents:
        identity["held_out"] = start.recipe["held_out"]
    open_sources = _sources_to_hold_out_from(built.sources, identity, start)
    candidates = np.unique(crops.person[np.isin(crops.source, open_sources)])
    share = _default_share(len(candidates)) if identity["held_out"] is None else identity["held_out"]
    random = np.random.default_rng(settings.seed)
    held_people = random.permutation(candidates)[: round(share * len(candidates))]
    if crops.person.max() + 1 - len(held_people) < 2:
        raise InputError(f"{', '.join(settings.datasets)}: training needs at least two people who are not held out.")
    if len(held_people) < _CALIBRATION_PEOPLE:
        _LOG.warning(
            "People held out: %d. With fewer than %d their scores mean little and the model gets no threshold, so its "
            "searches will not say same_person. Label more people, or raise --held_out.",
            *(len(held_people), _CALIBRATION_PEOPLE),
        )
    held = np.isin(crops.person, held_people)
    scored = np.flatnonzero(held)
    if len(scored) > _MOST_SCORED_PICTURES:
        scored = np.flatnonzero(np.isin(crops.person, held_people[:_MOST_SCORED_PEOPLE]))
        scored = np.sort(random.permutation(scored)[:_MOST_SCORED_PICTURES])
    return Pool(
        crops.subset(~held),
        crops.subset(scored),
        built.sources,
        identity | {"held_out": share, "held_out_from": open_sources},
        {size: pictures.subset(~held) for size, pictures in built.pictures.items()},
        build_all(others, sizes, settings.tfds_dir),
    )


def _numbered_labels(datasets: Sequence[Dataset]) -> np.ndarray:
    """Person, camera and source [3, N]."""
    people: dict[tuple[int, str | None], int] = {}
    cameras: dict[tuple[int, str | None], int] = {}
    labels = (
        (
            people.setdefault((source, sample.person), len(people)),
            cameras.setdefault((source, sample.camera), len(cameras)),
            source,
        )
        for source, dataset in enumerate(datasets)
        for sample in dataset.samples
    )
    return np.fromiter(labels, np.dtype((np.int64, 3))).T


def _default_share(people: int) -> float:
    """Of a small set, up to a third; up to half, where it takes that to have a threshold."""
    # Calibration also needs 200 pairs of strangers, which twelve people with two pictures each give.
    affordable = max(people // 3, min(12, people // 2) if people >= 2 * _CALIBRATION_PEOPLE else 0)
    return max(_USUAL_SHARE, min(_ENOUGH_PEOPLE, affordable) / people)


def _sources_to_hold_out_from(
    sources: list[dict[str, Any]], identity: dict[str, Any], start: ModelCard | None
) -> list[int]:
    """Scores and thresholds from people whom a network has trained on are too good."""
    everyone = list(range(len(sources)))
    if start is None or identity["held_out"] == 0:
        return everyone
    if identity.items() <= start.recipe.items() and "adapted_from" not in start.recipe:  # the same draw as its own
        return start.recipe.get("held_out_from", everyone)
    if unseen := [number for number in everyone if not is_among(sources[number], start.sources)]:
        return unseen
    raise InputError(
        "start_from has trained on all of these sets, so none has people to hold out. "
        "Add a set that it has not seen, or give the --datasets, --seed and --held_out of its model_card.json."
    )
