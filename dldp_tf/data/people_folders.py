"""Users' folders: one for each person, or pictures named as in Market-1501."""

import logging
import re
import unicodedata
from pathlib import Path

from dldp_tf.data.dataset import Dataset, Sample
from dldp_tf.data.folders import picture_names
from dldp_tf.data.tables import JUNK
from dldp_tf.errors import InputError

_MARKET_NAME = re.compile(r"(?P<person>-1|\d+)_c(?P<camera>\d+)", re.IGNORECASE)
_SPLIT_FOLDERS: dict[str, tuple[str, ...]] = {
    "train": ("train",),
    "bounding_box_train": ("train",),
    "query": ("query",),
    "gallery": ("gallery",),
    "bounding_box_test": ("gallery",),
    "test": ("query", "gallery"),
    **dict.fromkeys(("val", "valid", "validation", "train_all", "multi-query"), ()),
}


def read_folder(folder: Path) -> Dataset:
    names = picture_names(folder)
    if not names:
        raise InputError(f"{folder} holds no pictures.")
    tops = {name.partition("/")[0] for name in names}
    if len(tops) == 1 and all(name.count("/") > 1 for name in names) and not tops & _SPLIT_FOLDERS.keys():
        return read_folder(folder / tops.pop())  # An archive often unpacks into one more folder.
    split_folders = {top: _SPLIT_FOLDERS[top.lower()] for top in sorted(tops) if top.lower() in _SPLIT_FOLDERS}
    # One person may be called "test"; two such names are no accident.
    if len(split_folders) < min(2, len(tops)):
        return Dataset(folder.resolve().name, folder, tuple(_labelled(folder, names, None)))
    # test/ stands in for a query or gallery folder that is not there.
    folder_of = {
        split: top
        for top in sorted(split_folders, key=lambda top: top.lower() != "test")
        for split in split_folders[top]
    }
    if unused := sorted(tops - set(folder_of.values())):
        logging.getLogger(__name__).warning(
            "%s: left out %s; the splits are train, query and gallery.", folder, ", ".join(unused[:5])
        )
    samples = []
    for split, top in folder_of.items():
        inside = [name.removeprefix(f"{top}/") for name in names if name.startswith(f"{top}/")]
        samples += _labelled(folder / top, inside, split) if inside else []
    return Dataset(folder.resolve().name, folder, tuple(samples))


def _labelled(folder: Path, names: list[str], split: str | None) -> list[Sample]:
    matches = [_MARKET_NAME.match(name.rpartition("/")[2]) for name in names]
    cameras_known = all(matches)
    in_folders = "/" in names[len(names) // 2]
    samples = []
    for name, match in zip(names, matches, strict=True):
        if in_folders and "/" in name:
            person = unicodedata.normalize("NFC", name.partition("/")[0])
        elif match:
            person = match["person"]
        else:
            raise InputError(
                f"{folder / name} belongs to nobody; put each person's pictures in a folder of their own, "
                "name all of them like 0001_c1_000123.jpg, or list them in a table."
            )
        camera = str(int(match["camera"])) if match and cameras_known else None
        samples.append(Sample(folder / name, None if person == JUNK else person, camera, split, junk=person == JUNK))
    return samples
