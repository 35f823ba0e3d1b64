"""Keeps the people that a model learned from out of its tests."""

import hashlib
import itertools
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from dldp_tf.data.dataset import Dataset, Sample
from dldp_tf.errors import InputError

# A benchmark is known by its card, so a few of its pictures are enough to know it again in a user's table.
_SIGNED_BENCHMARK_PICTURES = 32
_SIGNED_USER_PICTURES = 5000


def source_record(dataset: Dataset) -> dict[str, Any]:
    """What a model card keeps of a set that the model learned from. It holds no path, and no name of a user's."""
    unlabelled_too = [sample for sample in dataset.samples if sample.split in ("train", None)]
    samples = dataset.training_samples() or unlabelled_too
    people = sorted({sample.person for sample in samples if sample.person is not None})
    record: dict[str, Any] = {
        "name": dataset.name,
        "split": "train" if dataset.split("train") else "all",
        "terms": dataset.terms,
        "pictures": len(samples),
        "people": len(people),
    }
    if card := dataset.card:
        labels = " ".join(map(_word, people))
        record |= {"people_of": card.people_of, "overlaps": list(card.overlaps), "labels": labels}
    one_each = list({sample.person or sample.picture: sample for sample in reversed(samples)}.values())
    step = math.ceil(len(one_each) / (_SIGNED_BENCHMARK_PICTURES if card else _SIGNED_USER_PICTURES)) or 1
    return record | {"signatures": " ".join(_signature(file, size) for file, size in _files(one_each[::step]))}


def refuse_overlap(sources: list[dict[str, Any]], test: Dataset) -> None:
    """Stops if any of the `source_record`s shows people whom `test` asks for."""
    tested = [sample for sample in test.samples if sample.split != "train" and sample.person is not None]
    for source in sources:
        if reason := _shared_people(source, test, tested):
            raise _leak(source, test, reason)
    signed = _by_signature(sources)
    sizes = {int(signature.partition(":")[0]) for signature in signed}
    for file, size in _files(tested if signed else []):
        if size in sizes and (found := signed.get(_signature(file, size))):
            raise _leak(found, test, f"{file} is one of its pictures")


def is_among(source: dict[str, Any], sources: Sequence[dict[str, Any]]) -> bool:
    """Whether a `source_record` shares its benchmark, or a picture, with any of the others."""
    benchmarks = {other["people_of"] for other in sources if "people_of" in other}
    return source.get("people_of") in benchmarks or not _by_signature(sources).keys().isdisjoint(
        _by_signature([source])
    )


def refuse_shared_people(datasets: Sequence[Dataset]) -> None:
    """Stops if two training sets would give one person two labels."""
    for first, second in itertools.combinations(datasets, 2):
        if not (first.card and second.card):
            continue
        families = {first.card.people_of, second.card.people_of}
        labels = [{sample.person for sample in dataset.training_samples()} for dataset in (first, second)]
        # Other overlaps are only suspected; the published pool itself has 3DPeS with SARC3D.
        if families == {"cuhk01", "cuhk02"} or (len(families) == 1 and labels[0] & labels[1]):
            raise InputError(f"{first.name} and {second.name} show the same people; train on only one of them.")


def _by_signature(sources: Sequence[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    return {signature: source for source in sources for signature in source.get("signatures", "").split()}


def _shared_people(source: dict[str, Any], test: Dataset, tested: Sequence[Sample]) -> str | None:
    if not test.card or "people_of" not in source:
        return None
    if source["people_of"] in test.card.overlaps or test.card.people_of in source["overlaps"]:
        return "the two sets were cut from the same recordings"
    if source["people_of"] != test.card.people_of:
        return None
    shared = set(source["labels"].split()) & set(map(_word, {str(sample.person) for sample in tested}))
    return f"{len(shared)} people are in both" if shared else None


def _leak(source: dict[str, Any], test: Dataset, reason: str) -> InputError:
    return InputError(
        f"a model that learned from {source['name']} ({source['split']}) cannot be tested on {test.name}: {reason}. "
        "Test on other people, or train without them."
    )


def _word(label: str) -> str:
    return "_".join(label.split())


def _files(samples: Iterable[Sample]) -> Iterable[tuple[Path, int]]:
    """The samples' files with their sizes, by which most are ruled out unread."""
    for sample in samples:
        if isinstance(sample.picture, Path):
            try:
                yield sample.picture, sample.picture.stat().st_size
            except FileNotFoundError:  # Stored embeddings are scored without their pictures.
                continue


def _signature(file: Path, size: int) -> str:
    return f"{size}:{hashlib.sha256(file.read_bytes()).hexdigest()[:12]}"
