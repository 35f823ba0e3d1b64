"""A search's HTML report: the matches in thumbnails and frames, a timeline and the route."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from dldp_tf import reports
from dldp_tf.errors import InputError
from dldp_tf.ingest.records import Match, printable
from dldp_tf.search import verdicts, wording
from dldp_tf.search.frames import framed
from dldp_tf.search.results import Results
from dldp_tf.search.timeline import charts

Rank = int | str  # a text names a match that the search did not rank, and whose score means nothing

_FRAME_SIDE = 560
_MOST_FRAMES = 50  # each costs a seek and some 50 kB


def write_search_report(
    path: Path, results: Results, frames: Mapping[Rank, bytes] | None = None, ranks: Sequence[Rank] | None = None
) -> None:
    """For a hand-over, `ranks` says where each match stood in its search, and `frames` has their JPEGs by rank."""
    ranked: dict[Rank, Match] = dict(zip(ranks or range(1, len(results.matches) + 1), results.matches, strict=True))
    accepted = [dataclasses.replace(m, same_person=True) if m.confirmed else m for m in results.matches]
    starts = [match.appearance.source.start for match in results.matches]
    shown = list(ranked.items())[: _MOST_FRAMES if frames is None else None]
    reports.write_report(
        path,
        "search/report.html",
        title=f"Search of {printable(results.gallery)}",
        results=results,
        handed_over=ranks is not None,
        ranked=ranked,
        zones=list(dict.fromkeys(wording.zone_text(start) for start in starts if start is not None)),
        charts=charts(results.matches),
        route=[(list(ranked)[accepted.index(match)], match) for match in verdicts.route(accepted)],
        frames={rank: _frame(match, rank, frames) for rank, match in shown if match.appearance.box},
        thumbnail=reports.thumbnail,
        printable=printable,
        wording=wording,
    )


def _frame(match: Match, rank: Rank, given: Mapping[Rank, bytes] | None) -> tuple[str, str]:
    """The frame as a data URI, or why there is none."""
    if given is not None:  # They may be blurred, so the source never stands in for one.
        return (reports.data_uri(given[rank]), "") if rank in given else ("", "Only the crop is left.")
    try:
        return reports.data_uri(framed(match.appearance, _FRAME_SIDE)), ""
    except (InputError, OSError) as error:
        return "", printable(error)
