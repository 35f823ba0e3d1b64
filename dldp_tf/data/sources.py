"""Loads a data set from whatever names it."""

import importlib
from pathlib import Path

from dldp_tf.data.cards import Card, card_names, named_card
from dldp_tf.data.dataset import Dataset
from dldp_tf.data.trials import trial
from dldp_tf.errors import InputError


def load_dataset(name_or_path: str, data_root: Path | None) -> Dataset:
    if name_or_path not in card_names() or data_root is None:
        raise InputError(f"{name_or_path} is not a data set under --data_root.")
    return _from_card(named_card(name_or_path), data_root)


def _from_card(card: Card, data_root: Path) -> Dataset:
    for layout, top in card.places(data_root):
        reader = importlib.import_module(f"dldp_tf.data.readers.{layout.reader}")
        if samples := tuple(reader.read(top, layout, card)):
            dataset = Dataset(card.name, top, samples, card.terms, card)
            return trial(dataset, 1) if card.protocol.people != "given" and card.protocol.trials == 1 else dataset
    raise InputError(f"{card.name} is not under {data_root}. {card.download}")
