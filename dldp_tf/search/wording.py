"""Matches in words, for the terminal and the report alike."""

from datetime import datetime

from dldp_tf.ingest.records import Appearance

VERDICTS = {True: "same person", False: "below threshold", None: ""}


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
