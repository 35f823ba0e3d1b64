"""People as text: for the terminal, as CSV and as JSON."""

import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

from tabulate import tabulate

from dldp_tf.ingest.records import printable
from dldp_tf.outputs import OutputKind
from dldp_tf.search import wording
from dldp_tf.search.people import People, Person

_COLUMNS = (
    *("person", "key", "camera", "first_clock", "last_clock", "person_stay", "person_seconds_in_view"),
    *("path", "tracklet", "track", "frame", "time", "first_time", "last_time", "x", "y", "width", "height"),
)
PEOPLE_CSV = OutputKind("a table of people", ",".join(_COLUMNS).encode() + rb"\r?\n")
_NAMED_CAMERAS = 6


def count_text(people: People) -> str:
    """How many came, with the filters that the count is under."""
    scope = f" {wording.filters_text(people.filters)}".rstrip()
    if not people.total:
        return f"Nobody was seen{scope}."
    appearances = f"{people.appearance_count:,} appearance{'s' * (people.appearance_count > 1)}"
    return f"About {people.total:,} {'people' if people.total > 1 else 'person'} in {appearances}{scope}."


def cameras_text(person: Person) -> str:
    names = person.cameras
    more = f" and {len(names) - _NAMED_CAMERAS} more" if len(names) > _NAMED_CAMERAS else ""
    return printable(", ".join(names[:_NAMED_CAMERAS])) + more


def duration_text(seconds: float | None) -> str:
    return "" if seconds is None else wording.offset_text(seconds, 0)


def people_table(people: Sequence[Person]) -> str:
    """A line for each person."""
    return _table(
        {
            "person": str(person.id),
            "appearances": str(len(person.appearances)),
            "cameras": cameras_text(person),
            "first seen": _first_seen(person),
            "stay": duration_text(person.stay),
            "in view": duration_text(person.seconds_in_view),
            "file": printable(person.appearances[0].source.path.name),
        }
        for person in people
    )


def appearance_table(person: Person) -> str:
    """A numbered line for each of a person's appearances."""
    return _table(
        {
            "#": str(number),
            "key": seen.key or "",
            "camera": printable(seen.source.camera or ""),
            "when": wording.when_text(seen),
            "where": wording.box_text(seen),
            "file": printable(seen.source.path),
        }
        for number, seen in enumerate(person.appearances, 1)
    )


def csv_rows(people: Iterable[Person]) -> Iterator[Sequence[object]]:
    """The header, and a row for each appearance."""
    yield _COLUMNS
    for person in people:
        whole = {"person": person.id, "person_stay": person.stay, "person_seconds_in_view": person.seconds_in_view}
        for seen in person.appearances:
            cells: dict[str, Any] = whole | {"key": seen.key} | seen.as_json()
            cells |= dict(zip(_COLUMNS[-4:], cells.get("box", ()), strict=False))
            yield [cells.get(name) for name in _COLUMNS]


def json_pieces(counts: People, people: Iterable[Person]) -> Iterator[str]:
    """`People.as_json` as text, without ever holding all of it. `counts` lists nobody."""
    yield json.dumps(counts.as_json()).removesuffix("]}")
    for number, person in enumerate(people):
        yield ", " * bool(number) + json.dumps(person.as_json())
    yield "]}\n"


def _first_seen(person: Person) -> str:
    if person.first_clock is None:
        return duration_text(person.appearances[0].first_time)
    return f"{datetime.fromtimestamp(person.first_clock):%Y-%m-%d %H:%M:%S}"


def _table(lines: Iterable[dict[str, str]]) -> str:
    """Columns that are empty throughout are left out."""
    rows = list(lines)
    used = {name for row in rows for name, cell in row.items() if cell}
    return tabulate([{name: row[name] for name in row if name in used} for row in rows], "keys", disable_numparse=True)
