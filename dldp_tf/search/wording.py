"""Matches in words, for the terminal and the report alike."""

from datetime import datetime

from dldp_tf.index.filters import Filters
from dldp_tf.ingest.records import Appearance, Match, printable

_VERDICTS = {True: "same person", False: "not sure", None: ""}


def verdict_text(match: Match) -> str:
    return "confirmed" if match.confirmed else _VERDICTS[match.same_person]


def zone_text(seconds: float | None = None) -> str:
    """This machine's time zone at a moment, or now, such as "CEST (UTC+02:00)"."""
    moment = (datetime.now() if seconds is None else datetime.fromtimestamp(seconds)).astimezone()
    offset = f"{moment:%z}"
    return f"{moment:%Z} (UTC{offset[:3]}:{offset[3:5]})" if moment.utcoffset() else "UTC"


def filters_text(filters: Filters) -> str:
    """Such as "on gate from 2026-05-17 08:30:00 UTC"; empty if there are none."""
    parts = [f"on {' or '.join(map(printable, filters.camera))}"] if filters.camera else []
    for word, seconds in zip(("from", "until"), filters.period(), strict=True):
        if seconds is not None:
            parts.append(f"{word} {datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M:%S} {zone_text(seconds)}")
    return " ".join(parts)


def offset_text(seconds: float, decimals: int = 1) -> str:
    """A time into a video, as a player shows it."""
    minutes, seconds = divmod(round(seconds, decimals), 60)
    hours, minutes = divmod(int(minutes), 60)
    tail = f"{seconds:0{2 + decimals + bool(decimals)}.{decimals}f}"
    return f"{hours}:{minutes:02}:{tail}" if hours else f"{minutes}:{tail}"


def when_text(seen: Appearance) -> str:
    """By the local clock if the source has one, else by the video's own time."""
    start, first, last = seen.source.start, seen.first_time, seen.last_time
    if start is None:
        return "" if first is None or last is None else f"{offset_text(first)} to {offset_text(last)}"
    began = f"{datetime.fromtimestamp(start + (first or 0)):%Y-%m-%d %H:%M:%S}"
    return began if last is None else f"{began} to {datetime.fromtimestamp(start + last):%H:%M:%S}"


def box_text(seen: Appearance) -> str:
    return "" if seen.box is None else "box " + ",".join(f"{side:.0f}" for side in seen.box)
