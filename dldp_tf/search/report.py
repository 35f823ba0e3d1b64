"""A search's HTML report: the matches in thumbnails and frames, a timeline and the route."""

from pathlib import Path

from dldp_tf import reports
from dldp_tf.errors import InputError
from dldp_tf.ingest.records import Match, printable, route
from dldp_tf.search import wording
from dldp_tf.search.frames import framed
from dldp_tf.search.searching import Results
from dldp_tf.search.timeline import charts

_FRAME_SIDE = 560
_MOST_FRAMES = 50  # each costs a seek and some 50 kB


def write_search_report(path: Path, results: Results) -> None:
    matches = results.matches
    reports.write_report(
        path,
        "search/report.html",
        title=f"Search of {printable(results.gallery)}",
        results=results,
        charts=charts(matches),
        route=[(matches.index(match) + 1, match) for match in route(matches)],
        frames={rank: _frame(match) for rank, match in enumerate(matches[:_MOST_FRAMES], 1) if match.appearance.box},
        thumbnail=reports.thumbnail,
        printable=printable,
        wording=wording,
    )


def _frame(match: Match) -> tuple[str, str]:
    """The frame as a data URI, or why there is none."""
    try:
        return reports.data_uri(framed(match.appearance, _FRAME_SIDE)), ""
    except (InputError, OSError) as error:
        return "", printable(error)
