"""MSMT17, in both of its releases."""

import re
from collections.abc import Iterator
from pathlib import Path

from dldp_tf.data.cards import Card, Layout
from dldp_tf.data.dataset import Sample
from dldp_tf.errors import InputError

_LINE = re.compile(r"(?P<name>\d+/\d+_\d+_(?P<camera>\d+)_\S+)\s+(?P<person>\d+)")


def read(top: Path, layout: Layout, card: Card) -> Iterator[Sample]:
    lists = dict.fromkeys(card.training_lists, "train") | {"query": "query", "gallery": "gallery"}
    for list_name, split in lists.items():
        part = "train" if split == "train" else "test"
        folder = top / part if (top / part).is_dir() else top / f"mask_{part}_v2"
        path = top / f"list_{list_name}.txt"
        for number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), 1):
            if match := _LINE.fullmatch(line.strip()):
                # Both parts number their people from 0.
                yield Sample(folder / match["name"], f"{part}_{match['person']}", match["camera"], split)
            elif line.strip():
                raise InputError(f'{path}, line {number}: found "{line}"; expected a picture and a person\'s number.')
