"""MOTChallenge text, as trackers and spreadsheets write it."""

import csv
import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dldp_tf.detection.box_files.checks import class_text, people_among, refuse_shares, report_dropped
from dldp_tf.detection.box_files.lookup import FrameRows
from dldp_tf.errors import InputError

_MOST_TITLE_LINES = 50
_LAST_FRAME = 2**40
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")
_STANDARD = {"frame": 0, "left": 2, "top": 3, "width": 4, "height": 5, "score": 6}
# The surer heading comes first: MOTChallenge's own x and y are places in the world.
_HEADINGS = {
    "frame": ("frame", "frameid", "framenumber", "frameno", "frameindex", "frameidx"),
    "left": ("bbleft", "bboxleft", "left", "x1", "xmin", "x"),
    "top": ("bbtop", "bboxtop", "top", "y1", "ymin", "y"),
    "width": ("bbwidth", "bboxwidth", "width", "w"),
    "height": ("bbheight", "bboxheight", "height", "h"),
    "right": ("right", "x2", "xmax"),
    "bottom": ("bottom", "y2", "ymax"),
    "centre_x": ("xcenter", "xcentre", "centerx", "cx", "xc"),
    "centre_y": ("ycenter", "ycentre", "centery", "cy", "yc"),
    "score": ("conf", "confidence", "score"),
    "class": ("classid", "cls", "class", "categoryid", "category", "classname", "label"),
}
_LAYOUTS = (
    ("left", "top", "right", "bottom"),
    ("centre_x", "centre_y", "width", "height"),
    ("left", "top", "width", "height"),
)


def read_mot(path: Path, person_class: int | None) -> FrameRows:
    """The people's boxes. A header, if there is one, says which column is which."""
    titles: list[list[str]] = []
    lines = _lines(path)
    for number, cells in lines:
        if _is_data(cells) or len(titles) == _MOST_TITLE_LINES:
            lines = itertools.chain([(number, cells)], lines)
            break
        titles.append(cells)
    else:
        if titles and not _named_columns(titles[-1]):
            raise _unreadable(path, 1, titles[0])
    header = _named_columns(titles[-1]) if titles else None
    columns = header or _STANDARD
    layout = next(layout for layout in _LAYOUTS if set(layout) <= set(columns))
    places = [columns[name] for name in ("frame", *layout)]
    by_class: dict[str, list[list[float]]] = defaultdict(list)
    dropped = Counter[str]()
    for number, cells in lines:
        if titles and cells == titles[-1]:
            continue
        try:
            if not all(cells[place] for place in places):
                dropped["with an empty frame or coordinate"] += 1
                continue
            row = [*(_number(cells[place]) for place in places), _number(_cell(cells, columns.get("score")) or "1")]
            row[1:5] = _left_top_width_height(layout, *row[1:5])
            if not (row[0].is_integer() and 0 <= row[0] <= _LAST_FRAME and min(row[3:5]) >= 0):
                raise ValueError
        except (ValueError, IndexError):
            raise _unreadable(path, number, cells) from None
        by_class[class_text(_cell(cells, columns.get("class")) if header else _unnamed_class(cells))].append(row)
    total = sum(map(len, by_class.values())) + dropped.total()
    counts_from_zero = any(row[0] == 0 for rows in by_class.values() for row in rows)
    people = people_among(path, by_class, {}, person_class)
    dropped.update({f"of class {name}": len(rows) for name, rows in sorted(by_class.items()) if name not in people})
    table = np.array([row for name, rows in by_class.items() if name in people for row in rows]).reshape(-1, 6)
    refuse_shares(path, table[:, 1:5])
    report_dropped(path, total, dropped)
    table += [counts_from_zero, -1, -1, 0, 0, 0]  # MOTChallenge counts frames and pixels from 1
    return FrameRows(table, sizes_are_sure=layout != _LAYOUTS[-1])


def _lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The number and cells of each line that has any."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            text = line.strip(" \r\n")
            try:
                cells = [cell.strip() for cell in _split(text.lstrip("# "))]
            except csv.Error:
                raise _unreadable(path, number, [text]) from None
            # A comment may be the header.
            if any(cells) and (not text.startswith("#") or _named_columns(cells)):
                yield number, cells


def _split(text: str) -> list[str]:
    delimiter = next((mark for mark in ";\t|" if mark in text), ",")
    words = text.split()
    if delimiter == "," and len(words) >= 6 and not any(word.startswith(",") or word.endswith(",") for word in words):
        return words
    return (
        next(csv.reader([text], delimiter=delimiter, skipinitialspace=True)) if '"' in text else text.split(delimiter)
    )


def _is_data(cells: list[str]) -> bool:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) >= 3


def _named_columns(cells: list[str]) -> dict[str, int] | None:
    headings = [re.sub(r"[\W_]", "", cell).lower() for cell in cells]
    found = {name: [headings.index(word) for word in words if word in headings] for name, words in _HEADINGS.items()}
    columns = {name: places[0] for name, places in found.items() if places}
    return columns if any({"frame", *layout} <= set(columns) for layout in _LAYOUTS) else None


def _unnamed_class(cells: list[str]) -> str:
    """The eighth cell, unless it starts a place in the world, as in the ten columns of MOT15."""
    in_world = any(class_text(cell) != "-1" for cell in cells[9:10])
    name = class_text(_cell(cells, 7))
    return "" if in_world or "." in name else name


def _cell(cells: list[str], place: int | None) -> str:
    return cells[place] if place is not None and place < len(cells) else ""


def _number(cell: str) -> float:
    if not math.isfinite(number := float(cell.replace(",", "."))):
        raise ValueError
    return number


def _left_top_width_height(layout: tuple[str, ...], x: float, y: float, across: float, down: float) -> list[float]:
    if "right" in layout:
        return [x, y, across - x, down - y]
    return [x - across / 2, y - down / 2, across, down] if "centre_x" in layout else [x, y, across, down]


def _unreadable(path: Path, number: int, cells: list[str]) -> InputError:
    return InputError(
        f"{path}, line {number}: found {','.join(cells)[:60]!r}; "
        "expected UTF-8 text with frame, id, left, top, width, height and score."
    )
