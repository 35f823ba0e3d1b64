"""CMC and average precision of ranked galleries."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from dldp_tf.data.dataset import Sample
from dldp_tf.errors import InputError
from dldp_tf.progress import progress

ScoreRows = Callable[[slice], np.ndarray]  # some queries' scores [queries, gallery]; higher is more alike

AP_RULES = ("step", "trapezoid")
RANKS = (1, 5, 10, 20)
_SCORES_PER_BLOCK = 2**25


class QueryScore(NamedTuple):
    step: float  # the two APs; NaN for a query without a true match
    trapezoid: float
    first_hit: float  # its rank from 1, or infinity
    best_right: float  # the highest scores; minus infinity where there is none
    best_wrong: float
    wrong: int  # the number of wrong candidates


_PER_QUERY = (*QueryScore._fields, "people")


def score_query(right: np.ndarray, wrong: np.ndarray, matches: int, depth: float = np.inf) -> QueryScore:
    """Ranks one query's scores. `wrong` is sorted, rising; `matches` counts true matches that were never found, too.

    A tie goes to the wrong candidate, so no order of listing can raise a score. Hits past `depth` earn nothing.
    """
    right = np.sort(right)[::-1]
    hits = np.arange(1, len(right) + 1)
    ranks = hits + len(wrong) - np.searchsorted(wrong, right, side="left")
    hits, ranks = hits[ranks <= depth], ranks[ranks <= depth]
    after = hits / ranks
    before = np.where(ranks > 1, (hits - 1) / np.maximum(ranks - 1, 1), 1)
    return QueryScore(
        step=after.sum() / matches if matches else np.nan,
        trapezoid=(before + after).sum() / 2 / matches if matches else np.nan,
        first_hit=ranks[0] if len(ranks) else np.inf,
        best_right=right[0] if len(right) else -np.inf,
        best_wrong=wrong[-1] if len(wrong) else -np.inf,
        wrong=len(wrong),
    )


@dataclasses.dataclass(frozen=True, eq=False)
class RankingScores:
    """The fields of `QueryScore` as arrays [queries], with each query's person."""

    step: np.ndarray
    trapezoid: np.ndarray
    first_hit: np.ndarray
    best_right: np.ndarray
    best_wrong: np.ndarray
    wrong: np.ndarray
    people: np.ndarray
    gallery: int

    @classmethod
    def collect(cls, scores: Sequence[QueryScore], people: Sequence[str | None], gallery: int) -> Self:
        columns = dict(zip(QueryScore._fields, np.array(scores, float).reshape(-1, 6).T, strict=True))
        collected = cls(**columns, people=np.array([person or "" for person in people]), gallery=gallery)
        if not collected.scored.any():
            raise _no_matches(len(scores))
        return collected

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """The queries of several trials as one list."""
        arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _PER_QUERY}
        return cls(**arrays, gallery=max(part.gallery for part in parts))

    def __getitem__(self, rows: np.ndarray) -> Self:
        return dataclasses.replace(self, **{name: getattr(self, name)[rows] for name in _PER_QUERY})

    @property
    def scored(self) -> np.ndarray:
        """Which queries have a true match. The others are left out of every mean."""
        return ~np.isnan(self.step)

    def average_precision(self, ap_rule: str = "step") -> np.ndarray:
        """The AP of each scored query, from 0 to 1."""
        if ap_rule not in AP_RULES:
            raise InputError(f'ap_rule is "{ap_rule}"; expected step or trapezoid.')
        return getattr(self, ap_rule)[self.scored]

    def cmc(self, ranks: Sequence[int] | np.ndarray) -> np.ndarray:
        """The percentage of scored queries with a hit at or before each rank."""
        return 100 * (self.first_hit[self.scored, None] <= np.asarray(ranks)).mean(axis=0)

    def summary(self, ap_rule: str = "step") -> dict[str, Any]:
        return {
            "map": float(100 * self.average_precision(ap_rule).mean()),
            **{f"rank{rank}": float(share) for rank, share in zip(RANKS, self.cmc(RANKS), strict=True)},
            "ap_rule": ap_rule,
            "queries": int(self.scored.sum()),
            "skipped_queries": int((~self.scored).sum()),
            "gallery": self.gallery,
        }


class AnswerKey:
    """Market-1501's rule: the query's person is right in another camera, and junk in the query's own.

    Without cameras, or with only one, the query's own picture is the only one of its person that is junk.
    """

    def __init__(self, queries: Sequence[Sample], gallery: Sequence[Sample]) -> None:
        self._gallery = gallery
        self.junk = np.flatnonzero([sample.junk for sample in gallery])
        cameras = {sample.camera for samples in (queries, gallery) for sample in samples} - {None}
        self._camera_numbers = {camera: number for number, camera in enumerate(cameras)} if len(cameras) > 1 else {}
        self._cameras = np.array([self._camera_numbers.get(sample.camera, -1) for sample in gallery])
        columns = defaultdict(list)
        for column, sample in enumerate(gallery):
            if sample.person is not None and not sample.junk:
                columns[sample.person].append(column)
        self._columns: dict[str | None, np.ndarray] = {person: np.array(found) for person, found in columns.items()}
        self._picture_hashes: dict[str | None, np.ndarray] = {}

    def right_and_junk(self, query: Sample) -> tuple[np.ndarray, np.ndarray]:
        """The gallery columns of the query's person: those that are right, and those that are junk."""
        columns = self._columns.get(query.person, np.empty(0, int))
        if query.camera in self._camera_numbers:
            junk = self._cameras[columns] == self._camera_numbers[query.camera]
        else:
            if query.person not in self._picture_hashes:
                self._picture_hashes[query.person] = np.array([hash(self._gallery[i].picture) for i in columns], int)
            junk = self._picture_hashes[query.person] == hash(query.picture)
        return columns[~junk], columns[junk]


def score_ranking(score_rows: ScoreRows, queries: Sequence[Sample], gallery: Sequence[Sample]) -> RankingScores:
    """Scores each query against the whole gallery, a block of queries at a time."""
    judge = AnswerKey(queries, gallery)
    scores = []
    for query, row in zip(queries, checked_rows(score_rows, len(queries), len(gallery)), strict=True):
        right, junk = judge.right_and_junk(query)
        wrong = row.copy()
        wrong[right] = wrong[junk] = wrong[judge.junk] = -np.inf
        # Only the hits' ranks are needed, so nothing below the last hit is sorted, but for the best stranger.
        count = len(gallery) - len(right) - len(junk) - len(judge.junk)
        floor = min(row[right].min(initial=np.inf), wrong.max(initial=-np.inf))
        ahead = np.sort(np.compress(wrong >= floor, wrong))
        scores.append(score_query(row[right], ahead[max(len(ahead) - count, 0) :], len(right))._replace(wrong=count))
    return RankingScores.collect(scores, [query.person for query in queries], len(gallery))


def require_matches(queries: Sequence[Sample], gallery: Sequence[Sample]) -> None:
    """Raises now what `score_ranking` would raise after all the work."""
    judge = AnswerKey(queries, gallery)
    if not any(len(judge.right_and_junk(query)[0]) for query in queries):
        raise _no_matches(len(queries))


def row_blocks(rows: int, columns: int) -> Iterator[slice]:
    """Slices of rows whose scores fit in a fixed amount of memory."""
    step = max(1, _SCORES_PER_BLOCK // max(columns, 1))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def checked_rows(score_rows: ScoreRows, queries: int, gallery: int) -> Iterator[np.ndarray]:
    with progress(label="ranking", unit="queries", total=queries) as bar:
        for rows in row_blocks(queries, gallery):
            block = np.asarray(score_rows(rows))
            if block.shape != (expected := (rows.stop - rows.start, gallery)):
                raise InputError(f"the scores have shape {block.shape}; expected {expected}.")
            if len(bad_rows := np.flatnonzero(np.isnan(block.max(axis=1, initial=0)))):
                raise InputError(f"the scores of query {rows.start + bad_rows[0] + 1} hold NaN; check the features.")
            yield from block if block.dtype.kind == "f" else block.astype(float)
            bar.update(len(block))


def _no_matches(queries: int) -> InputError:
    return InputError(
        f"none of the {queries} queries has a true match in the gallery. "
        "A match is another picture of the same person, from another camera if cameras are given."
    )
