"""MARS. The official gallery is all test tracklets, the queries among them; torchreid's leaves those out."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from dldp_tf.data.cards import Card, Layout
from dldp_tf.data.dataset import Sample
from dldp_tf.data.folders import picture_names
from dldp_tf.data.matlab import find_beside, read_variable
from dldp_tf.errors import InputError

_INFO_FOLDERS = ("info", "MARS-evaluation/info", "MARS-evaluation-master/info")


def read(top: Path, layout: Layout, card: Card) -> Iterator[Sample]:
    info = find_beside(top, "query_IDX.mat", *_INFO_FOLDERS).parent
    if (top / "bbox_train").is_dir():
        for tracklet in _tracklets(top, info, "train", "train"):
            yield from tracklet
    gallery = list(_tracklets(top, info, "test", "gallery"))
    queries = [int(number) - 1 for number in np.atleast_1d(read_variable(info / "query_IDX.mat", "query_IDX"))]
    for number in queries:
        yield from (dataclasses.replace(sample, split="query") for sample in gallery[number])
    left_out = set() if card.protocol.queries_in_gallery else set(queries)
    for number, tracklet in enumerate(gallery):
        yield from () if number in left_out else tracklet


def _tracklets(top: Path, info: Path, part: str, split: str) -> Iterator[Sequence[Sample]]:
    folder, name_list = top / f"bbox_{part}", info / f"{part}_name.txt"
    if name_list.is_file():
        names = name_list.read_text(encoding="utf-8-sig").split()
    else:
        names = [name.rpartition("/")[2] for name in picture_names(folder)]
    table = info / f"tracks_{part}_info.mat"
    rows = np.reshape(read_variable(table, f"track_{part}_info"), (-1, 4)).astype(int).tolist()
    for number, (first, last, person, camera) in enumerate(rows, 1):
        label = "00-1" if person < 0 else f"{person:04d}"
        frames = names[first - 1 : last]
        if len(frames) != last - first + 1 or any(not name.startswith(f"{label}C{camera}") for name in frames):
            raise InputError(
                f"{table}, row {number} does not fit the {len(names):,} pictures of {folder}; is it complete?"
            )
        own_folder, labels = folder / label, (label if person > 0 else None, str(camera), split, f"{part}{number}")
        yield [Sample(own_folder / name, *labels, frame, person < 0) for frame, name in enumerate(frames, 1)]
