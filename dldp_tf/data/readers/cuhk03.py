"""CUHK03: the official HDF5 file, and a common copy of its detected boxes as JPEG files."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dldp_tf.data.cards import Card, Layout
from dldp_tf.data.dataset import Sample
from dldp_tf.data.folders import picture_names
from dldp_tf.data.matlab import find_beside, read_variable
from dldp_tf.errors import InputError

ARCHIVE = "cuhk-03.mat"
_PEOPLE_BY_PAIR = (843, 440, 77, 58, 49)
_COLUMNS_PER_VIEW = 5


@dataclass(frozen=True, slots=True)
class ArchivedPicture:
    file: Path
    boxes: str
    pair: int  # these three count from 1
    person: int
    column: int

    def __str__(self) -> str:
        return f"{self.boxes}/{_official_name(self.pair, self.person, self.column)}"

    def pixels(self) -> np.ndarray:
        archive = _open(self.file)
        table = archive[archive[self.boxes][0, self.pair - 1]]
        return np.ascontiguousarray(archive[table[self.column - 1, self.person - 1]][()].T)


def read(top: Path, layout: Layout, card: Card) -> Iterator[Sample]:
    from_archive = layout.holds == ARCHIVE
    for boxes in card.boxes if from_archive else {"detected"} & set(card.boxes):
        splits = _new_protocol(top, boxes) if card.protocol.people == "given" else {}
        for picture, pair, person, column in _archived(top / ARCHIVE, boxes) if from_archive else _copied(top):
            split = splits.get(_official_name(pair, person, column))
            if split or not splits:
                yield Sample(picture, f"{pair}_{person:03d}", f"{pair}_{_view(column)}", split)


def classic_test_people(top: Path, trial: int) -> set[str]:
    if not (top / ARCHIVE).is_file():
        raise InputError(f"CUHK03's classic splits are in {ARCHIVE}, which is not in {top}; use cuhk03_np_detected.")
    archive = _open(top / ARCHIVE)
    return {f"{int(pair)}_{int(person):03d}" for pair, person in archive[archive["testsets"][0, trial]][()].T}


def _open(file: Path) -> Any:
    return _open_version(file, file.stat().st_mtime_ns)


@functools.lru_cache(maxsize=1)
def _open_version(file: Path, modified: int) -> Any:
    import h5py

    try:
        return h5py.File(file, "r", locking=False)
    except OSError as error:
        raise InputError(f"{file} is damaged or is not CUHK03's HDF5 file ({error}); download it again.") from error


def _archived(file: Path, boxes: str) -> Iterator[tuple[Any, int, int, int]]:
    archive = _open(file)
    if boxes not in archive:
        raise InputError(f"{file} has no variable {boxes}; is it the right file?")
    for pair, table in enumerate(archive[boxes][0], 1):
        for person, references in enumerate(archive[table][()].T, 1):
            for column, reference in enumerate(references, 1):
                if reference and archive[reference].ndim == 3 and archive[reference].size:
                    yield ArchivedPicture(file, boxes, pair, person, column), pair, person, column


def _copied(top: Path) -> Iterator[tuple[Any, int, int, int]]:
    """Files `PPPP_KK.jpg`: the person's rank among all pairs, and the column, both from 0."""
    people = [(pair, person + 1) for pair, count in enumerate(_PEOPLE_BY_PAIR, 1) for person in range(count)]
    for name in picture_names(top):
        if (match := re.fullmatch(r"(\d{4})_(0\d)\.jpg", name)) and int(match[1]) < len(people):
            yield top / name, *people[int(match[1])], int(match[2]) + 1


def _new_protocol(top: Path, boxes: str) -> dict[str, str]:
    path = find_beside(top, f"cuhk03_new_protocol_config_{boxes}.mat", "cuhk03-np")
    names = read_variable(path, "filelist")
    return {
        names[int(number) - 1]: split
        for split in ("train", "query", "gallery")
        for number in np.atleast_1d(read_variable(path, f"{split}_idx"))
    }


def _view(column: int) -> int:
    return 1 if column <= _COLUMNS_PER_VIEW else 2


def _official_name(pair: int, person: int, column: int) -> str:
    return f"{pair}_{person:03d}_{_view(column)}_{column:02d}.png"
