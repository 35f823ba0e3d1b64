"""Groups an index's appearances into people: how many came, who was seen where, and how long each stayed.

    dldp people --index=site --since=2026-05-17T08:00 --report=people.html

Counts are estimates. Correct a grouping with --merge or --split; the index keeps that.
"""

import dataclasses
import itertools
import sys
from pathlib import Path

from dldp_tf.cli.command import GivenFlags, run
from dldp_tf.data.spreadsheets import write_csv
from dldp_tf.errors import InputError
from dldp_tf.index.filters import Filters
from dldp_tf.outputs import REPORT, check_distinct, check_output
from dldp_tf.search import people_tables
from dldp_tf.search.people import People
from dldp_tf.search.people_index import PeopleIndex
from dldp_tf.search.people_report import REPORTED_PEOPLE, write_people_report
from dldp_tf.settings import Settings, setting


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    index: Path = setting(help="The index's folder.")
    person: int | None = setting(None, help="Show only this person, with each of their appearances.")
    limit: int | None = setting(
        None, minimum=0, help=f"The most people to list. Default: all, but {REPORTED_PEOPLE} in the table and report."
    )
    json: bool = setting(False, help="Print one JSON object instead of a table.")
    csv: Path | None = setting(None, help="A .csv file to write, with a row for each appearance.")
    report: Path | None = setting(None, help="An .html file to write, with pictures and a timeline.")
    merge: tuple[int, ...] = setting((), help="Ids of people who are one, such as 7,12. The lowest id stays.")
    split: tuple[str, ...] = setting((), help="Keys of --person's appearances that show someone else, comma-separated.")
    regroup: bool = setting(False, help="First group everyone afresh. Merges and splits hold.")


def main(options: Options, filters: Filters, given: GivenFlags) -> None:
    check_distinct(options.csv, options.report)
    for path, kind in ((options.csv, people_tables.PEOPLE_CSV), (options.report, REPORT)):
        if path:
            check_output(path, kind)
    index = PeopleIndex(options.index)
    person = _edit(index, options, given)
    if options.csv:
        with index.reading_people(filters, person=person, limit=options.limit) as (_, people):
            write_csv(options.csv, people_tables.csv_rows(people))
    with index.reading_people(filters, person=person, limit=options.limit) as (counts, people):
        first = tuple(itertools.islice(people, REPORTED_PEOPLE if options.limit is None else None))
        shown = dataclasses.replace(counts, listed=first)
        if options.report:
            write_people_report(options.report, index, shown)
            print(f"Report: {options.report}", file=sys.stderr)
        if options.json:
            sys.stdout.writelines(people_tables.json_pieces(counts, itertools.chain(first, people)))
        else:
            print(_summary(shown, alone=person is not None))


def _edit(index: PeopleIndex, options: Options, given: GivenFlags) -> int | None:
    """Makes the change that the flags ask for, and returns the person to show."""
    if given.among("merge"):
        given.refuse("person", "split", "regroup", Filters, because="--merge joins whole people and shows the result")
        return index.merge_people(options.merge).id
    if given.among("split"):
        given.refuse("regroup", Filters, because="--split shows the new person whole")
        if options.person is None:
            raise InputError("--split needs --person, whose appearances it names.")
        return index.split_person(options.person, options.split).id
    if options.regroup:
        index.regroup_people()
    return options.person


def _summary(people: People, *, alone: bool) -> str:
    parts = [people_tables.people_table(people)]
    if alone and people:
        parts.append(people_tables.appearance_table(people[0]))
    else:
        cut = f" The first {len(people):,} are listed; --limit sets how many." if len(people) < people.total else ""
        parts.append(people_tables.count_text(people) + cut)
    return "\n\n".join(filter(None, [*parts, people.coverage.text()]))


if __name__ == "__main__":
    sys.exit(run(main))
