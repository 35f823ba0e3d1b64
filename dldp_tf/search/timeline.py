"""Lays matches out along time: one lane for each camera on a shared clock, and one chart for each other video."""

import collections
import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from dldp_tf.ingest.records import Match, printable
from dldp_tf.search.wording import offset_text

_TICK_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400)
_MOST_TICKS = 7
_NARROWEST = 3.0  # percent: room for a bar's rank


@dataclass(frozen=True)
class Bar:
    rank: int
    match: Match
    left: float  # percent of the chart's width
    width: float
    row: int  # within its lane, so that bars never cover each other


@dataclass(frozen=True)
class Chart:
    lanes: dict[str, list[Bar]]
    ticks: list[tuple[float, str]]


@dataclass(frozen=True)
class _Span:
    lane: str
    rank: int
    match: Match
    first: float
    last: float


def charts(matches: list[Match], lane_of: Callable[[Match], str] | None = None) -> list[Chart]:
    """`lane_of` names a match's lane, in place of its camera."""
    clocked: list[_Span] = []
    videos = collections.defaultdict(list)
    for rank, match in enumerate(matches, 1):
        seen, source = match.appearance, match.appearance.source
        start, name = source.start or 0, printable(source.path.name)
        lane = lane_of(match) if lane_of else name if source.start is None else source.camera or name
        span = _Span(lane, rank, match, start + (seen.first_time or 0), start + (seen.last_time or 0))
        if source.start is not None:
            clocked.append(span)
        elif seen.time is not None:
            videos[source].append(span)
    made = []
    if clocked:
        first, last = min(span.first for span in clocked), max(span.last for span in clocked)
        margin = max((last - first) * 0.04, 1)
        pattern = "%H:%M:%S" if last - first < 12 * 3600 else "%d %b %H:%M"
        made.append(_chart(clocked, first - margin, last + margin, lambda t: f"{datetime.fromtimestamp(t):{pattern}}"))
    for source, spans in videos.items():
        end = max(source.duration or 1, *(span.last for span in spans))
        made.append(_chart(spans, 0, end, lambda seconds: offset_text(seconds, 0)))
    return made


def _chart(spans: list[_Span], start: float, end: float, label: Callable[[float], str]) -> Chart:
    scale = 100 / (end - start)
    lanes: dict[str, list[Bar]] = {span.lane: [] for span in sorted(spans, key=lambda span: span.first)}
    for span in spans:
        left, width = (span.first - start) * scale, (span.last - span.first) * scale
        right = left + max(width, _NARROWEST)
        taken = {
            bar.row for bar in lanes[span.lane] if bar.left < right and left < bar.left + max(bar.width, _NARROWEST)
        }
        lanes[span.lane].append(Bar(span.rank, span.match, left, width, min(set(range(len(taken) + 1)) - taken)))
    least = (end - start) / _MOST_TICKS
    step = next((step for step in _TICK_STEPS if step >= least), math.ceil(least / 86400) * 86400)
    times = range(math.ceil(start / step) * step, math.ceil(end), step)
    return Chart(lanes, [((time - start) * scale, label(time)) for time in times])
