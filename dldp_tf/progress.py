"""Progress bars on standard error."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress(items: Iterable[Any] | None = None, *, label: str, unit: str, **options: Any) -> tqdm:
    """A bar with the time left. Short work shows none, and a log file gets a line every half minute."""
    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(items, desc=label, unit=f" {unit}", delay=2, mininterval=interval, smoothing=0.05, **options)
