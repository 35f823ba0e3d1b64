"""Splits a set that comes without splits, as its protocol says. Each such split is a trial."""

import dataclasses
import hashlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

from dldp_tf.data.cards import Protocol
from dldp_tf.data.dataset import Dataset, Sample
from dldp_tf.data.matlab import find_beside, read_variable
from dldp_tf.data.readers.cuhk03 import classic_test_people
from dldp_tf.errors import InputError

Key = TypeVar("Key", bound=Hashable)

_VIDEO_SPLIT_FILES = {"ilids_vid": "ilidsvid", "prid2011": "prid"}


def protocol_of(dataset: Dataset) -> Protocol:
    return dataset.card.protocol if dataset.card else Protocol()


def trials(dataset: Dataset) -> list[Dataset]:
    """Every train, query and gallery split of the set's protocol; the set itself if it needs no splitting."""
    protocol = protocol_of(dataset)
    if protocol.people == "given" or any(sample.split for sample in dataset.samples):
        return [dataset]
    return [trial(dataset, number) for number in range(1, protocol.trials + 1)]


def trial(dataset: Dataset, number: int) -> Dataset:
    """One split, counted from 1."""
    protocol = protocol_of(dataset)
    if protocol.people == "given":
        raise InputError(f"{dataset.name} has one fixed split; leave out @{number}.")
    if not 1 <= number <= protocol.trials:
        raise InputError(f"{dataset.name} has no trial {number}; expected 1 to {protocol.trials}.")
    train, test = _people(dataset, protocol, number)
    # Where CUHK03 is read with both kinds of box, only the detected ones are tested.
    both_boxes = len({getattr(sample.picture, "boxes", None) for sample in dataset.samples}) > 1
    tested = [
        sample
        for sample in dataset.samples
        if sample.person in test and not (both_boxes and getattr(sample.picture, "boxes", None) == "labeled")
    ]
    queries, gallery = _queries_and_gallery(tested, protocol, number)
    if not protocol.tracklets:
        strangers = (sample for sample in dataset.samples if sample.person is None)
        gallery += [sample for sample in strangers if protocol.distractor_camera in (None, sample.camera)]
    parts = {"train": [s for s in dataset.samples if s.person in train], "query": queries, "gallery": gallery}
    samples = tuple(dataclasses.replace(sample, split=split) for split, part in parts.items() for sample in part)
    name = dataset.name if protocol.trials == 1 else f"{dataset.name}@{number}"
    return dataclasses.replace(dataset, name=name, samples=samples)


def shuffled(keys: Iterable[Key], seed: object) -> list[Key]:
    """A seeded order that, unlike a random generator's, no library release can change."""
    return sorted(keys, key=lambda key: hashlib.sha256(ascii((seed, key)).encode()).digest())


def grouped(samples: Iterable[Sample], key: Callable[[Sample], Key]) -> dict[Key, list[Sample]]:
    groups = defaultdict(list)
    for sample in samples:
        groups[key(sample)].append(sample)
    return dict(groups)


def tracklets_of(samples: Iterable[Sample]) -> list[Sequence[Sample]]:
    """Each in frame order. Where none is named, one person's pictures in one camera make one."""

    def key(sample: Sample) -> Any:
        if sample.tracklet is not None:
            return sample.camera, sample.tracklet
        return sample.picture if sample.person is None else (sample.camera, None, sample.person)

    return [sorted(group, key=lambda sample: sample.frame or 0) for group in grouped(samples, key).values()]


def _people(dataset: Dataset, protocol: Protocol, number: int) -> tuple[set[str], set[str]]:
    """The training people and the test people."""
    people = sorted({sample.person for sample in dataset.samples if sample.person is not None})
    match protocol.people:
        case "random":
            test = set(shuffled(people, number)[int(len(people) * (1 - protocol.test_share)) :])
        case "cuhk03":
            test = classic_test_people(dataset.root, number - 1)
        case "grid":
            try:
                partitions = find_beside(dataset.root, "features_and_partitions.mat")
            except InputError:  # PETA's copy has none.
                return _people(dataset, dataclasses.replace(protocol, people="random"), number)
            cell = read_variable(partitions, "trainIdxAll")[number - 1]
            train = {int(person) for person in getattr(cell, cell._fieldnames[2])}
            test = {person for person in people if int(person) not in train}
        case "first_half_trains" | "first_half_tests":
            first, second = _video_halves(dataset, people, number)
            return (first, second) if protocol.people == "first_half_trains" else (second, first)
        case other:
            raise InputError(f'card {dataset.name}: protocol.people is "{other}"; expected given or random.')
    return set(people) - test, test


def _video_halves(dataset: Dataset, people: list[str], number: int) -> tuple[set[str], set[str]]:
    """The halves of a row of `ls_set`, which holds positions in the sorted list of people."""
    assert dataset.card
    stem = _VIDEO_SPLIT_FILES[dataset.card.people_of]
    try:
        path = find_beside(dataset.root, f"splits_{stem}.mat", "video-splits")
    except InputError:
        path = find_beside(dataset.root, f"train_test_splits_{stem}.mat", "train-test people splits")
    row = read_variable(path, "ls_set")[number - 1]
    if len(row) != len(people):
        raise InputError(f"{path} splits {len(row)} people, but {dataset.root} has {len(people)}; is it complete?")
    order = [people[int(position) - 1] for position in row]
    return set(order[: len(order) // 2]), set(order[len(order) // 2 :])


def _queries_and_gallery(tested: Sequence[Sample], protocol: Protocol, seed: int) -> tuple[list[Sample], list[Sample]]:
    queries: list[Sample] = []
    gallery: list[Sample] = []
    for person, samples in grouped(tested, lambda sample: sample.person).items():
        drawn = [samples[position] for position in shuffled(range(len(samples)), (seed, person))]
        match protocol.queries:
            case "first_camera":
                # The person's own first camera, as GRID's probes come from all of them.
                probes = [sample for sample in samples if sample.camera == samples[0].camera]
                chosen = probes if len(probes) < len(samples) else samples[:1]
            case "one_per_camera":
                chosen = [group[0] for group in grouped(drawn, lambda sample: sample.camera).values()]
            case "one_per_person":
                chosen = drawn[:1]
            case other:
                expected = "first_camera, one_per_camera or one_per_person"
                raise InputError(f'protocol.queries is "{other}"; expected {expected}.')
        taken = set(chosen)
        queries += chosen
        rest = [sample for sample in (drawn if protocol.single_shot else samples) if sample not in taken]
        gallery += rest[:1] if protocol.single_shot else rest
    return queries, gallery
