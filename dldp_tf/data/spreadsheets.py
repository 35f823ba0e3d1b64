"""CSV files as spreadsheets write and read them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from dldp_tf.errors import InputError
from dldp_tf.storage import write_text

_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 50
_FORMULA = re.compile(r"(?!-\d+(\.\d+)?\Z)'*[=+\-@\t\r]")


def read_rows(path: Path, columns: Mapping[str, Sequence[str]], key: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Yields each row's number and its cells in `columns`, which maps a name to the other headings that mean it.

    The header is the first line that has the column `key`. Other columns and empty rows are skipped.
    """
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            titles, delimiter = _find_header(path, islice(file, _MOST_TITLE_LINES), columns, key)
            file.seek(0)
            rows = csv.reader(islice(file, titles, None), delimiter=delimiter, skipinitialspace=True)
            header = [_heading(cell) for cell in next(rows)]
            places = _places(path, header, columns)
            for number, row in enumerate(rows, titles + 2):
                if len(row) > len(header) and any(cell.strip() for cell in row[len(header) :]):
                    raise InputError(
                        f"{path}, row {number}: {len(row)} cells under {len(header)} headings; "
                        f"put quotes around values that hold {delimiter!r}."
                    )
                cells = {name: _unguarded(row[at].strip()) if at < len(row) else "" for name, at in places.items()}
                if any("\n" in cell or "\r" in cell for cell in cells.values()):
                    raise InputError(f"{path}, row {number}: a cell runs over several lines; close its quote.")
                if any(cells.values()) and cells[key].lower() != header[places[key]]:
                    yield number, cells
    except UnicodeDecodeError as error:
        raise InputError(f'{path} is not UTF-8 text ({error.reason}); save it as "CSV UTF-8".') from error
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV table ({error}); look for a quote that is never closed.") from error


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """CSV in which text that a spreadsheet would run as a formula stands behind an apostrophe."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row] for row in rows
    )
    return text.getvalue()


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    write_text(path, csv_text(rows))


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell).lower()


def _find_header(path: Path, lines: Iterable[str], columns: Mapping[str, Sequence[str]], key: str) -> tuple[int, str]:
    """The number of lines above the header, and the delimiter."""
    for number, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            cells = [_heading(cell) for cell in line.split(delimiter)]
            if sum(map(bool, cells)) > 1 and {key, *columns[key]} & set(cells):
                return number, delimiter
    raise InputError(f"{path} has no header; expected a line of column names such as {','.join(list(columns)[:3])}.")


def _places(path: Path, header: list[str], columns: Mapping[str, Sequence[str]]) -> dict[str, int]:
    places = {}
    for name, others in columns.items():
        headings = [name] if name in header else others
        found = [place for place, heading in enumerate(header) if heading in headings]
        if len(found) > 1:
            raise InputError(f"{path}: columns {found[0] + 1} and {found[1] + 1} both mean {name}; rename one.")
        if found:
            places[name] = found[0]
    return places
