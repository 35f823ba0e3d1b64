"""What a search found, and what it did not look at."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from dldp_tf.index.filters import Filters
from dldp_tf.ingest.records import Coverage, Match, printable
from dldp_tf.search import verdicts
from dldp_tf.search.wording import box_text, filters_text, verdict_text, when_text

if TYPE_CHECKING:  # It would import FAISS.
    from dldp_tf.index.coverage import Gaps


@dataclasses.dataclass(frozen=True)
class Results:
    """A search's matches, best first, with what it did not cover.

    >>> results = Index("site").results("person.jpg", top_k=5, camera="hall")
    >>> len(results.matches), results.gallery_size
    (5, 6)
    """

    gallery: Path
    gallery_size: int  # the appearances that the filters leave
    matches: list[Match]
    coverage: "Gaps | Coverage"  # of an index, or of files
    uses_site: bool
    false_alarm_rate: float
    filters: Filters = dataclasses.field(default_factory=Filters)
    query: list[np.ndarray] = dataclasses.field(default_factory=list)  # the crops of the person, where they are known
    confirmed: list[Match] = dataclasses.field(default_factory=list)  # by the user, among `matches` or not

    @property
    def route(self) -> list[Match]:
        """Where the person went: see `verdicts.route`."""
        listed = {match.appearance.key for match in self.matches}
        return verdicts.route([*self.matches, *(m for m in self.confirmed if m.appearance.key not in listed)])

    @property
    def skipped(self) -> dict[Path, str]:
        """The files that this search could not read, with the cause."""
        return self.coverage.skipped if isinstance(self.coverage, Coverage) else {}

    def as_json(self) -> dict[str, Any]:
        return {
            "matches": [match.as_json() for match in self.matches],
            "route": [match.as_json() for match in self.route],
            "gallery": self.gallery_size,
            "skipped": list(map(str, self.skipped)),
            "not_covered": self.coverage.as_json(),
            "filters": {name: value for name, value in vars(self.filters).items() if value},
            "site": self.uses_site,
            "false_alarm_rate": self.false_alarm_rate,
        }

    def verdict(self) -> str:
        """The outcome in a sentence or two, with the filters that it holds for."""
        scope = f" {text}" if (text := filters_text(self.filters)) else ""
        if not self.matches:
            return f"Nobody to compare with: the gallery shows no people{scope}."
        searched = f"Best {len(self.matches)} of {self.gallery_size:,}{scope}"
        if any(match.same_person is None for match in self.matches):
            return f"{searched}. This model has no threshold, so it cannot say which are the same person."
        same = sum(bool(match.same_person) for match in self.matches)
        more = " There may be more: raise --top_k." if same == len(self.matches) < self.gallery_size else ""
        return f"{searched}; {same or 'none'} judged the same person.{more}"

    def summary(self) -> str:
        rows = [[f"{n}.", f"{m.score:.3f}", verdict_text(m), *_place(m)] for n, m in enumerate(self.matches, 1)]
        lines = _aligned(rows)
        if stops := self.route:
            lines += ["", "Route:", *_aligned([_place(match) for match in stops]), ""]
        return "\n".join([*lines, f"{self.verdict()} {self.coverage.text()}".strip()])


def _place(match: Match) -> list[str]:
    seen = match.appearance
    frame = "" if seen.frame is None else f"frame {seen.frame}"
    person = "" if match.person is None else f"person {match.person}"
    return [when_text(seen), seen.source.camera or "", printable(match.path), frame, box_text(seen), person]


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width).rstrip() for row in rows
    ]
