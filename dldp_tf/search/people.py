"""A person: all appearances of one passer-by, and what they say about where and how long."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, overload

from dldp_tf.index.coverage import Gaps
from dldp_tf.index.filters import Filters
from dldp_tf.ingest.records import Appearance, InputFile, clock_text


@dataclasses.dataclass(frozen=True)
class Person:
    """Appearances that are taken for one person. They come without their crops.

    >>> Index("site").person(1).cameras
    ['gate', 'hall']
    """

    id: int
    appearances: tuple[Appearance, ...]  # earliest first, so they are the route; those with no clock come last

    @property
    def best(self) -> Appearance:
        """The one to show: the tallest box, or else the first."""
        return max(self.appearances, key=lambda seen: seen.box[3] if seen.box else 0)

    @property
    def cameras(self) -> list[str]:
        """In the order first seen."""
        return list(dict.fromkeys(seen.source.camera for seen in self.appearances if seen.source.camera))

    @property
    def first_clock(self) -> float | None:
        """In seconds since 1970, as is `last_clock`."""
        return min((first for first, _ in self._spans().get(None, ())), default=None)

    @property
    def last_clock(self) -> float | None:
        return max((last for _, last in self._spans().get(None, ())), default=None)

    @property
    def stay(self) -> float | None:
        """Seconds from the first sighting to the last: by the clock or, without one, within a single video."""
        timed = self._spans()
        spans = timed.get(None) or (next(iter(timed.values())) if len(timed) == 1 else None)
        return round(max(last for _, last in spans) - spans[0][0], 3) if spans else None

    @property
    def seconds_in_view(self) -> float | None:
        """Time in any video. What two cameras saw at once counts once."""
        if all(seen.last_time is None for seen in self.appearances):
            return None
        total = 0.0
        for spans in self._spans().values():
            reached = spans[0][0]
            for first, last in spans:
                total += max(last - max(first, reached), 0)
                reached = max(reached, last)
        return round(total, 3)

    def as_json(self) -> dict[str, Any]:
        first, last = self.first_clock, self.last_clock
        return {
            "person": self.id,
            "cameras": self.cameras,
            "first_clock": None if first is None else clock_text(first),
            "last_clock": None if last is None else clock_text(last),
            "stay": self.stay,
            "seconds_in_view": self.seconds_in_view,
            "appearances": [{"key": seen.key, **seen.as_json()} for seen in self.appearances],
        }

    def _spans(self) -> dict[InputFile | None, list[tuple[float, float]]]:
        """First and last times, sorted: by the clock under None, and for each video that has no clock."""
        spans = collections.defaultdict(list)
        for seen in self.appearances:
            start = seen.source.start
            if start is not None or seen.last_time is not None:
                span = (start or 0) + (seen.first_time or 0), (start or 0) + (seen.last_time or 0)
                spans[seen.source if start is None else None].append(span)
        return {timeline: sorted(some) for timeline, some in spans.items()}


@dataclasses.dataclass(frozen=True)
class People(Sequence[Person]):
    """A page of people, by id, and counts of all who pass the filters. Counts are estimates.

    >>> people = Index("site").people(limit=2)
    >>> len(people), people.total
    (2, 3)
    """

    listed: tuple[Person, ...]
    total: int
    appearance_count: int
    by_camera: dict[str, int]  # people that each camera saw
    filters: Filters
    coverage: Gaps

    @overload
    def __getitem__(self, position: int) -> Person: ...
    @overload
    def __getitem__(self, position: slice) -> Sequence[Person]: ...
    def __getitem__(self, position: int | slice) -> Person | Sequence[Person]:
        return self.listed[position]

    def __iter__(self) -> Iterator[Person]:
        return iter(self.listed)

    def __len__(self) -> int:
        return len(self.listed)

    def as_json(self) -> dict[str, Any]:
        return {
            "count": self.total,
            "by_camera": self.by_camera,
            "not_covered": self.coverage.as_json(),
            "people": [person.as_json() for person in self.listed],
        }


def in_route_order(appearances: Sequence[Appearance]) -> tuple[Appearance, ...]:
    """By the clock; then those without one, file by file."""

    def moment(seen: Appearance) -> tuple[bool, str, float]:
        start = seen.source.start
        return start is None, str(seen.source.path) if start is None else "", (start or 0) + (seen.first_time or 0)

    return tuple(sorted(appearances, key=moment))
