"""Tells when a recorder has finished a file."""

import contextlib
import logging
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from dldp_tf.errors import InputError
from dldp_tf.ingest.inputs import InputSettings, list_sources
from dldp_tf.ingest.records import Coverage, InputFile

QUIET_SECONDS = 10.0  # after which the newest video counts as finished; a recorder writes in bursts
SETTLE_SECONDS = 1.0  # likewise for any other file
RETRY_SECONDS = 5.0
_LONG_AGO_SECONDS = 300  # more than the clocks of a share and of this machine are likely to differ

_log = logging.getLogger(__name__)


class RecordingFolder:
    """Remembers only the files that are there now."""

    def __init__(self, path: Path, kinds: InputSettings) -> None:
        self.path = path
        self.passed_over: Sequence[Path] = []
        self._kinds = kinds
        self._states: dict[Path, tuple[tuple[int, int], float]] = {}  # size and time of writing; first seen so
        self._handed: set[Path] = set()
        self._retries: dict[Path, tuple[float, float]] = {}  # when, and after how many seconds
        self._missing = False

    def retry(self, path: Path) -> None:
        """Returns the file again later, each time after twice as long: what it lacked may yet come."""
        seconds = 2 * self._retries.get(path, (0, RETRY_SECONDS / 2))[1]
        self._retries[path] = time.monotonic() + seconds, seconds
        self._handed.discard(path)

    def finished(self) -> list[InputFile]:
        """The files that are finished, and that it has not returned as they are now. Videos come in order."""
        now, sources = time.monotonic(), self._listed()
        states = {}
        for source in sources:
            with contextlib.suppress(OSError):
                stat = source.path.stat()
                state, before = (stat.st_mtime_ns, stat.st_size), self._states.get(source.path)
                states[source.path] = before if before and before[0] == state else (state, now)
        self._handed = {path for path in self._handed if _is_same(path, states, self._states)}
        self._retries = {path: retry for path, retry in self._retries.items() if _is_same(path, states, self._states)}
        self._states = states
        videos = [source.path for source in sources if source.kind == "video" and source.path in states]
        newest = max(videos, key=lambda path: (states[path][0][0], path), default=None)
        ready, waiting = [], False
        for source in sources:
            due, _ = self._retries.get(source.path, (now, 0))
            if source.path in states and source.path not in self._handed and due <= now:
                (written, _), since = states[source.path]
                quiet = now - since >= (QUIET_SECONDS if source.path == newest else SETTLE_SECONDS)
                if not (quiet or time.time() - written / 1e9 > _LONG_AGO_SECONDS):
                    waiting |= source.kind == "video" and source.path != newest
                elif not (waiting and source.kind == "video"):
                    ready.append(source)
        self._handed.update(source.path for source in ready)
        return ready

    def _listed(self) -> list[InputFile]:
        if not self.path.is_dir() and not self._missing:
            _log.warning("%s has gone; waiting for it to come back.", self.path)
        self._missing = not self.path.is_dir()
        coverage, sources = Coverage(), []
        with contextlib.suppress(InputError, OSError):  # It is empty until the recorder starts.
            sources = list_sources([self.path], self._kinds, coverage=coverage)
        self.passed_over = coverage.passed_over
        return sources


def _is_same(path: Path, now: Mapping[Path, object], before: Mapping[Path, object]) -> bool:
    return path in now and now[path] == before.get(path)
