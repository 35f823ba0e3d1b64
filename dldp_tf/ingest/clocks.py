"""Clock times, as users write them."""

from datetime import datetime

from dldp_tf.errors import InputError


def parse_clock(name: str, value: str) -> float:
    """Seconds since 1970 UTC. A time without an offset is in this machine's time zone."""
    try:
        return datetime.fromisoformat(value).timestamp()
    except (ValueError, OverflowError):
        raise InputError(f'{name} is "{value}"; expected a date and time such as 2026-05-17T08:30:00.') from None
