"""Loads a data set from whatever names it."""

import dataclasses
import difflib
import importlib
import pkgutil
import re
from pathlib import Path

from dldp_tf.data import readers
from dldp_tf.data.cards import Card, card_names, named_card, read_card
from dldp_tf.data.dataset import Dataset
from dldp_tf.data.people_folders import read_folder
from dldp_tf.data.tables import read_table
from dldp_tf.data.trials import trial
from dldp_tf.errors import InputError


class MissingDatasetError(InputError):
    """None of a card's layouts is under the data root."""


def load_dataset(name_or_path: str, data_root: Path | None, *, need_pictures: bool = True) -> Dataset:
    """Reads a card's name, or the path of a card, a table or a folder. `NAME@3` is the card's third trial.

    Without `need_pictures`, a table may list files that are not there.
    """
    path = Path(name_or_path).expanduser()
    if not path.exists() and (match := re.fullmatch(r"(.+)@(\d+)", name_or_path)):
        whole = load_dataset(match[1], data_root)
        return trial(whole, int(match[2]))
    if name_or_path in card_names() and (data_root or not path.exists()):
        if data_root is None:
            raise InputError(f"{name_or_path} is looked up under --data_root; give the folder that holds it.")
        dataset = from_card(named_card(name_or_path), data_root)
    elif name_or_path and path.is_dir():
        dataset = known_folder(path.absolute()) or _recognised(read_folder(path.absolute()))
    elif not path.is_file():
        close = difflib.get_close_matches(name_or_path.lower(), card_names(), n=3) or card_names()
        raise InputError(f'"{name_or_path}" is neither a file, a folder nor a card, such as {", ".join(close)}.')
    elif path.suffix.lower() == ".toml":
        dataset = from_card(read_card(path), *filter(None, [data_root, path.parent]))
    else:
        dataset = read_table(path, need_pictures)
    _refuse_people_on_both_sides(dataset, name_or_path)
    return dataset


def from_card(card: Card, *data_roots: Path) -> Dataset:
    known_readers = [module.name for module in pkgutil.iter_modules(readers.__path__)]
    for layout, top in (place for root in data_roots for place in card.places(root.absolute())):
        if layout.reader not in known_readers:
            raise InputError(f'card {card.name}: reader is "{layout.reader}"; expected {", ".join(known_readers)}.')
        reader = importlib.import_module(f"{readers.__name__}.{layout.reader}")
        if samples := tuple(reader.read(top, layout, card)):
            as_found = dataclasses.replace(card, expected={**card.expected, **layout.expected})
            dataset = Dataset(card.name, top, samples, card.terms, as_found)
            return trial(dataset, 1) if card.protocol.people != "given" and card.protocol.trials == 1 else dataset
    raise MissingDatasetError(card.not_found(data_roots[0]))


def known_folder(folder: Path) -> Dataset | None:
    """A benchmark given by its path. Read as a user's folder, its cameras could pass for people."""
    for card in map(named_card, card_names()):
        if card.name == card.people_of and any(top == folder for _, top in card.places(folder)):
            try:
                return from_card(card, folder)
            except MissingDatasetError:
                continue
    return None


def _recognised(dataset: Dataset) -> Dataset:
    """Market-1501 under another folder name still overlaps PRW and MARS."""
    market = named_card("market1501")
    is_market = all(len(dataset.split(split)) == market.expected[split] for split in ("train", "query"))
    return dataclasses.replace(dataset, terms=market.terms, card=market) if is_market else dataset


def _refuse_people_on_both_sides(dataset: Dataset, place: str) -> None:
    trained = {sample.person for sample in dataset.split("train")} - {None}
    for sample in dataset.samples:
        if sample.split in ("query", "gallery") and sample.person in trained:
            raise InputError(
                f'{place}: person "{sample.person}" is in both train and {sample.split} ({sample.picture}). '
                "Keep each person on one side; if these are two people, give them different names."
            )
