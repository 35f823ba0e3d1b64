"""Which cameras and times a search covers."""

from dataclasses import dataclass
from datetime import date, datetime, time

from dldp_tf.errors import InputError
from dldp_tf.ingest.clocks import parse_clock
from dldp_tf.settings import Settings, setting


@dataclass(frozen=True)
class Filters(Settings):
    camera: tuple[str, ...] = setting((), repeated=True, help="Search only this camera of an index. Repeat for more.")
    since: str | None = setting(None, help="Search an index only from this clock time on, such as 2026-05-17T08:30.")
    until: str | None = setting(None, help="Search an index only up to this clock time.")

    def __post_init__(self) -> None:
        super().__post_init__()
        since, until = self.period()
        if since is not None and until is not None and since > until:
            raise InputError(f"since is {self.since}, which is after until, {self.until}; swap them.")

    def __bool__(self) -> bool:
        return bool(self.camera or self.since or self.until)

    def period(self) -> tuple[float | None, float | None]:
        return (
            parse_clock("since", self.since) if self.since else None,
            parse_clock("until", _end_of_day(self.until)) if self.until else None,
        )


def _end_of_day(value: str) -> str:
    """A period that ends on a date includes that day."""
    try:
        return datetime.combine(date.fromisoformat(value), time.max).isoformat()
    except ValueError:
        return value
