"""How often a stranger would match as well as a row does, judged from the site's own rows.

A score cannot tell: a query takes after its nearest rows, whoever they are. So a row is judged by its height: the
atanh of its cosine with the query's entry, which no neighbour has moved. The best stranger's height follows a Gumbel
distribution. To place it, the site is searched for made-up strangers, drawn with the covariance of its own rows.
"""

import dataclasses
import math
from typing import Any

import numpy as np

from dldp_tf.runtime.embeddings import unit_length
from dldp_tf.site.neighbours import nearest, spread_rows
from dldp_tf.site.probes import Probes

_COHORT_ROWS = 1500
_MADE_UP = 400
_QUANTILE = 0.9
# Real strangers come in clumps, and beat made-up ones. This is a quantile regression of the height that they reach
# in 5% of searches, over 121 galleries cut from Market-1501's training people, in colour and in grey. It errs high.
_FITTED_RATE = 0.05
_INTERCEPT, _PER_MADE_UP, _PER_ROWS, _PER_PEOPLE, _PER_WIDTH, _PER_CROWDING = -1.863, 0.914, 0.407, 0.289, 2.403, 0.633
# No gallery shows how often a model confuses lookalikes, but its card does. Known from the two bundled models alone.
_PER_TAIL, _TAILS = 0.596, (0.68, 0.9)
_SCALE_PER_MADE_UP = 0.19
_BEHIND_WEIGHT = 0.7  # the farther a row scores behind the best, the likelier it is a lookalike
# The nearest row's own entry counts too, so that a near copy passes even if that row was averaged with strangers.
_COPY_DISCOUNT, _COPY_BEHIND_WEIGHT = 0.3, 20
_HIGHEST_COSINE = 1 - 1e-4


@dataclasses.dataclass(frozen=True, eq=False)
class Calibration:
    location: np.ndarray  # this and the next are single numbers
    scale: np.ndarray
    cohort: np.ndarray  # some site vectors, to tell when a query is like many, as one from a night camera is

    def chances(self, probes: Probes, vectors: np.ndarray, threshold: dict[str, Any] | None) -> np.ndarray:
        """[Q, N] for site vectors [N, D]: the share of searches for an absent person that give so good a match."""
        scores = probes.vectors @ vectors.T
        behind = (probes.best[:, None] - scores).clip(0)
        heights = np.maximum(
            _height(probes.entries @ vectors.T - _BEHIND_WEIGHT * behind),
            _height(probes.nearest[:, None] - _COPY_BEHIND_WEIGHT * behind) - _COPY_DISCOUNT,
        )
        locations = (
            self.location
            + _PER_TAIL * _tail(threshold)
            + _PER_CROWDING * _crowding(probes.entries, self.cohort)[:, None]
        )
        chances = -np.expm1(-np.exp(((locations - heights) / self.scale).clip(max=20)))
        return np.where((scores > _HIGHEST_COSINE) & (probes.nearest[:, None] > _HIGHEST_COSINE), 0, chances)


def calibrate(entries: np.ndarray, vectors: np.ndarray, people: float) -> Calibration:
    """From the entries of the `cohort_rows`, all site vectors [N, D], and a rough count of the people."""
    cohort, mean = vectors[cohort_rows(len(vectors))], entries.mean(axis=0)
    mixes = np.random.default_rng(0).standard_normal((_MADE_UP, len(entries)), np.float32)
    strangers = unit_length(mean + mixes @ (entries - mean) / math.sqrt(len(entries)))
    made_up = max(float(np.quantile(_height(nearest(strangers, vectors, 1)[1]), _QUANTILE)), 1e-3)
    usual_crowding = _height(np.quantile(entries[spread_rows(len(entries), _MADE_UP)] @ cohort.T, _QUANTILE))
    cutoff = (
        _INTERCEPT
        + _PER_MADE_UP * made_up
        + _PER_ROWS * math.sqrt(math.log(len(vectors)))
        + _PER_PEOPLE * math.sqrt(math.log(max(people, 1)))
        + _PER_WIDTH / math.sqrt(vectors.shape[1])
        - _PER_CROWDING * usual_crowding
    )
    scale = _SCALE_PER_MADE_UP * made_up
    return Calibration(np.array(cutoff + scale * math.log(-math.log1p(-_FITTED_RATE))), np.array(scale), cohort)


def cohort_rows(count: int) -> np.ndarray:
    return spread_rows(count, _COHORT_ROWS)


def _tail(threshold: dict[str, Any] | None) -> float:
    """How high a model card's strangers reach, three standard deviations out."""
    if threshold is None:
        return _TAILS[1]
    return float(np.clip(np.mean([tail["location"] + 3 * tail["scale"] for tail in threshold["experts"]]), *_TAILS))


def _crowding(entries: np.ndarray, cohort: np.ndarray) -> np.ndarray:
    return _height(np.quantile(entries @ cohort.T, _QUANTILE, axis=1))


def _height(cosines: np.ndarray) -> np.ndarray:
    return np.arctanh(np.clip(cosines, -_HIGHEST_COSINE, _HIGHEST_COSINE))
