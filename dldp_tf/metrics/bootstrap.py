"""Confidence intervals that resample people, since one person's queries succeed or fail together."""

from typing import NamedTuple

import numpy as np

from dldp_tf.errors import InputError
from dldp_tf.metrics.ranking import RankingScores

_RESAMPLES = 2000


class Interval(NamedTuple):
    """A value with its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.1f} [{self.low:.1f}, {self.high:.1f}]"


def interval(scores: RankingScores, measure: str = "map", ap_rule: str = "step") -> Interval:
    """`measure` is "map" or a rank such as "rank1"; the result is in percent."""
    return mean_interval(_per_query(scores, measure, ap_rule), scores.people[scores.scored])


def gain(scores: RankingScores, baseline: RankingScores, measure: str = "map", ap_rule: str = "step") -> Interval:
    """`scores` minus `baseline` on the same queries. Pairing them cancels how hard each person is."""
    if not (np.array_equal(scores.people, baseline.people) and np.array_equal(scores.scored, baseline.scored)):
        raise InputError("a paired interval needs both scores on the same queries, in the same order.")
    differences = _per_query(scores, measure, ap_rule) - _per_query(baseline, measure, ap_rule)
    return mean_interval(differences, scores.people[scores.scored])


def mean_interval(values: np.ndarray, people: np.ndarray) -> Interval:
    """The mean of `values`, with a percentile interval from drawing `people` with replacement."""
    _, person = np.unique(people, return_inverse=True)
    sums, counts = np.bincount(person, values), np.bincount(person)
    random = np.random.default_rng(0)
    draws = (random.integers(len(sums), size=len(sums)) for _ in range(_RESAMPLES))
    low, high = np.percentile([sums[draw].sum() / counts[draw].sum() for draw in draws], [2.5, 97.5])
    return Interval(float(values.mean()), float(low), float(high))


def _per_query(scores: RankingScores, measure: str, ap_rule: str) -> np.ndarray:
    if measure == "map":
        return 100 * scores.average_precision(ap_rule)
    return 100.0 * (scores.first_hit[scores.scored] <= int(measure.removeprefix("rank")))
