"""The HTML report on an index's people: how many, who was where, and for how long."""

import dataclasses
from pathlib import Path
from typing import Any

from dldp_tf import reports
from dldp_tf.index.store import Store
from dldp_tf.ingest.records import Appearance, Match, printable
from dldp_tf.search import people_tables, wording
from dldp_tf.search.people import People, Person
from dldp_tf.search.timeline import Chart, charts

REPORTED_PEOPLE = 300  # unless the user asks for more; each costs some 20 kB
_MOST_PICTURES = 8  # of each among many people; a person reported alone is shown whole
_MOST_CHARTS = 20


@dataclasses.dataclass(frozen=True)
class PeopleSection:
    """What the macro in people_section.html shows."""

    people: People
    count: str
    pictures: dict[int, list[tuple[Appearance, str]]]  # each person's, with data URIs
    charts: list[Chart]
    charts_left_out: int
    hues: dict[str | None, int]  # of the cameras
    zone: str

    @classmethod
    def of(cls, index: Store, people: People) -> "PeopleSection":
        timed = [Match(seen, 1, None, person.id) for person in people for seen in person.appearances]
        hues: dict[str | None, int] = {name: (210 + 137 * n) % 360 for n, name in enumerate(people.by_camera)}
        clock = next((person.first_clock for person in people if person.first_clock is not None), None)
        drawn = charts(timed, lambda match: str(match.person))
        return cls(
            people,
            people_tables.count_text(people),
            {person.id: _pictures(index, person, alone=len(people) == 1) for person in people},
            drawn[:_MOST_CHARTS],
            len(drawn[_MOST_CHARTS:]),
            hues,
            "" if clock is None else wording.zone_text(clock),
        )


HELPERS: dict[str, Any] = {"printable": printable, "wording": wording, "people_tables": people_tables}


def write_people_report(path: Path, index: Store, people: People) -> None:
    section = PeopleSection.of(index, people)
    title = f"People in {printable(index.folder)}"
    reports.write_report(path, "search/people_report.html", title=title, section=section, **HELPERS)


def _pictures(index: Store, person: Person, *, alone: bool) -> list[tuple[Appearance, str]]:
    count = len(person.appearances)
    shown = count if alone else min(count, _MOST_PICTURES)
    with index.snapshot() as database:
        found = [database.appearance_by_key(person.appearances[n * count // shown].key or "") for n in range(shown)]
    return [(seen, reports.thumbnail(seen.crop)) for seen in found if seen]
