"""Tracklets from the user's own tracker: tables with `path,camera,tracklet`, and which of their pictures count."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from dldp_tf.data.spreadsheets import read_rows
from dldp_tf.data.tables import COLUMNS, frame_number, label, picture_path
from dldp_tf.errors import InputError
from dldp_tf.ingest.clocks import parse_clock

TABLE_EXTENSIONS = (".csv", ".tsv")

_MOST_PICTURES = 32  # of one tracklet; neighbouring frames add time and storage, but hardly change the mean
_UNTRACKED = "-1"  # what trackers call a box that belongs to no track
_COLUMNS = {name: COLUMNS[name] for name in ("path", "camera", "tracklet", "frame")} | {"clock": ()}

_Picture = TypeVar("_Picture")


class Row(NamedTuple):
    path: Path
    camera: str | None
    tracklet: str | None
    frame: int | None
    clock: float | None


def table_rows(table: Path) -> list[list[Row]]:
    """The rows of each tracklet, in frame order. A row that names no tracklet stands alone."""
    folder = table.absolute().parent
    groups: dict[object, list[Row]] = defaultdict(list)
    listed: dict[Path, tuple[int, Row]] = {}
    for number, cells in read_rows(table, _COLUMNS, "path"):
        try:
            row = _row(folder, cells)
        except InputError as error:
            raise InputError(f"{table}, row {number}: {error}") from None
        first_number, first = listed.setdefault(row.path, (number, row))
        if first is row:
            groups[(row.camera, row.tracklet) if row.tracklet else row.path].append(row)
        elif (first.camera, first.tracklet) != (row.camera, row.tracklet):
            raise InputError(f"{table}, rows {first_number} and {number}: {cells['path']} has two sets of labels.")
    if not listed:
        raise InputError(f"{table} has a header but no rows.")
    if not any(map(os.path.exists, listed)):
        raise InputError(f"{table}: none of its files exists; a path is absolute, or relative to {folder}.")
    return [sorted(rows, key=lambda row: row.frame or 0) for rows in groups.values()]


def _row(folder: Path, cells: dict[str, str]) -> Row:
    camera, tracklet = label(" ".join(cells.get("camera", "").split())), label(cells.get("tracklet"))
    if camera and not camera.isprintable():
        raise InputError(f"camera is {camera!r}; expected a name in printable characters.")
    return Row(
        picture_path(folder, cells["path"], must_exist=False),
        camera,
        None if tracklet == _UNTRACKED else tracklet,
        frame_number(cells.get("frame")),
        parse_clock("clock", cells["clock"]) if cells.get("clock") else None,
    )


def best_first(pictures: Sequence[_Picture], size: Callable[[_Picture], int]) -> list[_Picture]:
    """The best picture of each stretch of a tracklet. The largest file counts as best: near, sharp crops make those."""
    stretches = np.array_split(np.arange(len(pictures)), min(len(pictures), _MOST_PICTURES))
    sizes = np.array([size(picture) for picture in pictures])
    chosen = [rows[sizes[rows].argmax()] for rows in stretches]
    return [pictures[row] for row in sorted(chosen, key=lambda row: -sizes[row])]
