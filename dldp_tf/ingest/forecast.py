"""Says early how long a job will take, from its own speed on this machine and this input."""

import logging
from datetime import timedelta
from time import monotonic

_FIRST_AFTER_SECONDS = 3
_AGAIN_AFTER_SECONDS = 600
_WORTH_SAYING_SECONDS = 20

_log = logging.getLogger(__name__)


class Forecast:
    _due: float  # seconds of work after which the next estimate is given

    def __init__(self, unit: str, total: int) -> None:
        self._unit = unit
        self._total = total
        self._start_measuring(0)

    def reached(self, done: int, *, resumed: bool = False) -> None:
        """With `resumed`, an earlier run did part of the work, so it says nothing about the speed."""
        if resumed:
            self._start_measuring(done)
        elapsed = monotonic() - self._started
        if elapsed >= self._due and done > self._done_before:
            self._due = elapsed + _AGAIN_AFTER_SECONDS
            left = round((self._total - done) * elapsed / (done - self._done_before))
            if left >= _WORTH_SAYING_SECONDS:
                _log.info(f"{self._total:,} {self._unit}: about {timedelta(seconds=left)} left.")

    def _start_measuring(self, done: int) -> None:
        self._started, self._done_before = monotonic(), done
        self._due = _FIRST_AFTER_SECONDS
