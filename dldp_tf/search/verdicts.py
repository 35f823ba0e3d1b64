"""Scores rows for one query, and says which are the same person. No filter or `top_k` has a part in either."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from dldp_tf.errors import InputError
from dldp_tf.ingest.records import Appearance, Match
from dldp_tf.runtime.embeddings import Embeddings, unit_length
from dldp_tf.site.calibration import Calibration
from dldp_tf.site.probes import Probes
from dldp_tf.site.threshold import plain_chances

_CLOCK_SLACK = 2.0  # seconds: file names round the clock, so one segment may seem to overlap the next
_POOLING_POWER = 0.6


@dataclasses.dataclass(frozen=True, eq=False)
class Query:
    probe: Embeddings  # one row
    discount: float  # on its cosines, for verdicts: a mean of pictures lies nearer to strangers than one picture does

    @classmethod
    def of(cls, pictures: Embeddings, confirmed: np.ndarray | None = None) -> Self:
        """A `confirmed` row [K, D] joins as one more picture, however many crops it has."""
        vectors = pictures.embeddings if confirmed is None else np.concatenate([pictures.embeddings, confirmed])
        if not len(vectors):
            raise InputError("the query has no pictures.")
        mean = vectors.mean(axis=0, keepdims=True)
        probe = pictures.pooled() if len(pictures) else Embeddings(mean, np.ones(mean.shape[:2]), pictures.model_id)
        if confirmed is not None:
            probe = dataclasses.replace(probe, embeddings=unit_length(mean))
        return cls(probe, min(float(np.linalg.norm(mean, axis=-1).mean()), 1) ** _POOLING_POWER)


@dataclasses.dataclass(frozen=True, eq=False)
class Judge:
    vector: np.ndarray  # [D]: a row's score is its cosine with this
    chances: Callable[[np.ndarray], np.ndarray | None]  # [1, N] for rows [N, D]; see `Site.chances`
    uses_site: bool

    @classmethod
    def plain(cls, query: Query, threshold: dict[str, Any] | None, size: int, gallery: np.ndarray | None) -> Self:
        """For rows of the query's own expert. `gallery` has them all, if they are too few to learn a site from."""
        domain = query.probe.domain
        vector = query.probe.embeddings[0, domain[0]]
        judged = query.discount * vector
        everyone = None if gallery is None else (gallery @ judged)[None]
        return cls(vector, lambda rows: plain_chances(threshold, (rows @ judged)[None], domain, size, everyone), False)

    @classmethod
    def on_site(cls, query: Query, placed: Probes, calibration: Calibration, threshold: dict[str, Any] | None) -> Self:
        discount = query.discount
        judged = dataclasses.replace(placed, entries=discount * placed.entries, nearest=discount * placed.nearest)
        return cls(placed.vectors[0], lambda rows: calibration.chances(judged, rows, threshold), True)

    def matches(self, appearances: Sequence[Appearance], vectors: np.ndarray, false_alarm_rate: float) -> list[Match]:
        scores, chances = np.einsum("nd,d->n", vectors, self.vector).clip(-1, 1).tolist(), self.chances(vectors)
        verdicts = [None] * len(scores) if chances is None else (chances[0] <= false_alarm_rate).tolist()
        return [
            Match(seen, round(score, 6), same) for seen, score, same in zip(appearances, scores, verdicts, strict=True)
        ]


def in_view_together(one: Appearance, other: Appearance) -> bool:
    """Whether they are certainly two people: in one frame, or on one camera at one time."""
    first, second = one.source, other.source
    if first.path == second.path or not first.kind == second.kind == "video":
        return one.shares_frame(other)
    if first.camera is None or first.camera != second.camera or first.digest == second.digest:
        return False
    if first.start is None or second.start is None:
        return False
    began = max(first.start + (one.first_time or 0), second.start + (other.first_time or 0))
    return min(first.start + (one.last_time or 0), second.start + (other.last_time or 0)) - began > _CLOCK_SLACK


def outshone(match: Match, others: Sequence[Match]) -> bool:
    """Whether a better match is in view at the same time: the user's own choice, or else a higher score."""
    return any(
        _standing(other) > _standing(match) and in_view_together(match.appearance, other.appearance) for other in others
    )


def one_in_view(matches: Sequence[Match], hidden: Sequence[Match] = ()) -> list[Match]:
    """Of those in view together, only the best stays the same person. `hidden` are rivals that a filter removed."""
    rivals = [match for match in (*matches, *hidden) if match.same_person and match.appearance.box]
    return [
        dataclasses.replace(match, same_person=False)
        if match.same_person and not match.confirmed and outshone(match, rivals)
        else match
        for match in matches
    ]


def route(matches: Sequence[Match]) -> list[Match]:
    """The matches that have a clock time and are not judged to be someone else, earliest first."""
    timed = [match for match in matches if match.appearance.source.start is not None and match.same_person is not False]
    stops = [match for match in timed if not outshone(match, timed)]
    return sorted(stops, key=lambda match: (match.appearance.source.start or 0) + (match.appearance.first_time or 0))


def _standing(match: Match) -> tuple[Any, ...]:
    return match.confirmed, match.score, match.appearance.box or ()
