"""Users' tables: `path,person,camera,split,tracklet,frame`."""

import os
import re
import sys
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from dldp_tf.data.dataset import SPLITS, Dataset, Sample
from dldp_tf.data.spreadsheets import read_rows, write_csv
from dldp_tf.errors import InputError

JUNK = "-1"  # as in every toolkit that reads Market-1501

# Other toolkits' headings count too: a camera column that went unnoticed would silently raise the scores.
COLUMNS = {
    "path": ("imgpath", "imagepath", "filepath", "filename"),
    "person": ("pid", "personid", "identity"),
    "camera": ("cam", "camid", "cameraid"),
    "split": (),
    "tracklet": ("trackletid", "trackid", "trackerid", "track"),
    "frame": ("frameid",),
}


def read_table(path: Path, need_pictures: bool = True) -> Dataset:
    folder = path.absolute().parent
    samples: list[Sample] = []
    first_rows: dict[Path, tuple[int, Sample]] = {}
    listed_again = set()
    gaps = _Gaps(path)
    for number, cells in read_rows(path, COLUMNS, "path"):
        if "person" not in cells and "camera" not in cells:
            raise InputError(f"{path} has no person column; expected path,person or, to adapt, path,camera.")
        try:
            picture = picture_path(folder, cells["path"], need_pictures)
            sample = _sample(picture, cells)
        except InputError as error:
            raise InputError(f"{path}, row {number}: {error}") from None
        gaps.check(number, sample)
        first_number, first = first_rows.setdefault(picture, (number, sample))
        if first is not sample:
            if (first.person, first.camera) != (sample.person, sample.camera):
                raise InputError(f"{path}, rows {first_number} and {number}: {cells['path']} has two sets of labels.")
            if first.split == sample.split or (picture, sample.split) in listed_again:
                continue
            listed_again.add((picture, sample.split))
        samples.append(sample)
    if not samples:
        raise InputError(f"{path} has a header but no rows.")
    return Dataset(path.stem, folder, tuple(samples))


def write_table(path: Path, samples: Iterable[Sample]) -> None:
    """Pictures under the table's folder get relative paths, so that the two can move together."""
    folder = path.absolute().parent
    rows: list[list[object]] = [list(COLUMNS)]
    for sample in samples:
        picture = Path(str(sample.picture)).absolute()
        name = picture.relative_to(folder) if picture.is_relative_to(folder) else picture
        person = JUNK if sample.junk else sample.person
        rows.append([name.as_posix(), person, sample.camera, sample.split, sample.tracklet, sample.frame])
    write_csv(path, rows)


class _Gaps:
    """Refuses a label that some rows have and others lack. Only gallery rows may show nobody."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._first: dict[tuple[str, str | None], tuple[int, bool]] = {}

    def check(self, number: int, sample: Sample) -> None:
        self._agree(number, "split", None, sample.split is not None)
        self._agree(number, "camera", "train" if sample.split == "train" else None, sample.camera is not None)
        if sample.split != "gallery" and not sample.junk:
            self._agree(number, "person", sample.split, sample.person is not None)

    def _agree(self, number: int, column: str, split: str | None, filled: bool) -> None:
        first_number, first_filled = self._first.setdefault((column, split), (number, filled))
        if filled != first_filled:
            empty, other = (first_number, number) if filled else (number, first_number)
            raise InputError(
                f"{self._path}, row {empty}: {column} is empty, but row {other} has one; fill it in or delete the row."
            )


def _sample(picture: Path, cells: dict[str, str]) -> Sample:
    split = sys.intern(cells.get("split", "").lower()) or None
    if split and split not in SPLITS:
        raise InputError(f'split is "{cells["split"]}"; expected train, query or gallery.')
    frame = frame_number(cells.get("frame"))
    person, camera, tracklet = label(cells.get("person")), label(cells.get("camera")), label(cells.get("tracklet"))
    return Sample(picture, None if person == JUNK else person, camera, split, tracklet, frame, person == JUNK)


def frame_number(cell: str | None) -> int | None:
    if not cell:
        return None
    if not (match := re.fullmatch(r"(\d+)([.,]00?)?", cell)):
        raise InputError(f'frame is "{cell}"; expected a whole number.')
    return int(match[1])


def label(cell: str | None) -> str | None:
    return sys.intern(unicodedata.normalize("NFC", cell)) if cell else None


def picture_path(folder: Path, cell: str, must_exist: bool) -> Path:
    if not cell:
        raise InputError("path is empty; fill it in or delete the row.")
    name = cell.replace("\\", "/")
    # macOS stores accents in another form than keyboards type them.
    spellings = (name, cell, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
    # Path.is_file raises on an overlong name.
    found = next((spelling for spelling in spellings if os.path.isfile(folder / spelling)), None)  # noqa: PTH113
    if must_exist and not found:
        raise InputError(f'there is no picture "{cell}"; a path is absolute, or relative to {folder}.')
    picture = folder / (found or name)
    # One name for one file, so that a query is never its own match.
    return picture.parent.resolve() / picture.name if ".." in picture.parts else picture
