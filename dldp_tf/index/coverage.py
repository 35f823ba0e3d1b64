"""What a search of an index does not cover, so that "not found" never hides "not searched"."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from dldp_tf.index.database import JOINED, Database, as_path
from dldp_tf.index.filters import Filters
from dldp_tf.ingest.records import printable

_LISTED_FILES = 20
_NAMED_FILES = 3
_LABELS = {
    "no_clock": "Appearances left out by the time filter, as they have no clock",
    "no_camera": "Appearances left out by the camera filter, as they have no camera",
    "unfinished_inputs": "Inputs not yet added to the end",
    "half_read": "Videos read only in part",
    "cut_short": "Videos cut short",
    "skipped": "Skipped as unreadable",
    "passed_over": "Passed over as neither picture nor video",
    "erased": "Files erased",
    "forgotten": "Appearances forgotten",
}

_ON_CAMERA = "(:cameras ISNULL OR camera ISNULL OR camera IN (SELECT value FROM json_each(:cameras)))"
_BEGUN = "ifnull(start <= :until, 1)"
_IN_PERIOD = f"{_BEGUN} AND ifnull(start + ifnull(duration, 0) >= :since, 1)"


@dataclasses.dataclass(frozen=True)
class Files:
    """A number of files, and the first few."""

    count: int = 0
    paths: tuple[Path, ...] = ()

    def __bool__(self) -> bool:
        return self.count > 0

    def __format__(self, spec: str) -> str:
        more = f" and {self.count - _NAMED_FILES:,} more" if self.count > _NAMED_FILES else ""
        return f"{self.count:{spec}} ({', '.join(map(printable, self.paths[:_NAMED_FILES]))}{more})"


@dataclasses.dataclass(frozen=True)
class Gaps:
    """Of those cameras and times that a search asks for, what it cannot look at."""

    no_clock: int = 0
    no_camera: int = 0
    unfinished_inputs: Files = Files()
    half_read: Files = Files()
    cut_short: Files = Files()
    skipped: Files = Files()
    passed_over: Files = Files()
    erased: int = 0
    forgotten: int = 0
    erasing_unfinished: bool = False

    def text(self) -> str:
        """A sentence for each kind of gap; empty if there is none."""
        sentences = [f"{label}: {gap:,}." for name, label in _LABELS.items() if (gap := getattr(self, name))]
        if self.erasing_unfinished:
            sentences.append("Erasing is unfinished, and erased data is still on the disk: run that command again.")
        return " ".join(sentences)

    def as_json(self) -> dict[str, Any]:
        return {
            name: {"count": gap.count, "paths": list(map(str, gap.paths))} if isinstance(gap, Files) else gap
            for name, gap in vars(self).items()
        }


def gaps(database: Database, filters: Filters) -> Gaps:
    since, until = filters.period()
    values = {"cameras": json.dumps(filters.camera) if filters.camera else None, "since": since, "until": until}

    def count(rows: str, what: str = "*") -> int:
        return database.run(f"SELECT count({what}) FROM {rows}", values).fetchone()[0]

    def files(rows: str) -> Files:
        names = database.run(f"SELECT path FROM {rows} LIMIT {_LISTED_FILES}", values).fetchall()
        return Files(count(rows) if len(names) == _LISTED_FILES else len(names), tuple(as_path(n) for (n,) in names))

    # A broken video's duration is not to be trusted.
    incomplete = f"sources WHERE (resume NOTNULL OR cut_short NOTNULL) AND {_ON_CAMERA} AND {_BEGUN}"
    timed = since is not None or until is not None
    return Gaps(
        no_clock=count(f"{JOINED} WHERE start ISNULL AND {_ON_CAMERA}") if timed else 0,
        no_camera=count(f"{JOINED} WHERE camera ISNULL AND {_IN_PERIOD}") if filters.camera else 0,
        unfinished_inputs=files("inputs WHERE unfinished"),
        half_read=files(f"{incomplete} AND resume NOTNULL"),
        cut_short=files(f"{incomplete} AND resume ISNULL"),
        skipped=files(f"unread WHERE cause NOTNULL AND {_ON_CAMERA}"),
        passed_over=files(f"unread WHERE cause ISNULL AND {_ON_CAMERA}"),
        erased=count(f"erased_files WHERE length(place) AND {_ON_CAMERA} AND {_IN_PERIOD}"),
        forgotten=count(f"forgotten WHERE {_ON_CAMERA} AND {_IN_PERIOD}", "DISTINCT appearance"),
        erasing_unfinished=bool(database.state().stale_pages),
    )
