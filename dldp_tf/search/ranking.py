"""A search's settings, its query's crop, and the order of its best rows."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from dldp_tf.ingest.records import Match
from dldp_tf.search.reranking import RerankSettings, expert_scorer
from dldp_tf.search.verdicts import Judge
from dldp_tf.settings import setting
from dldp_tf.site.threshold import FALSE_ALARM_RATE

_RERANKED = 300  # re-ranking is quadratic, and a match comes from the top anyway


@dataclass(frozen=True)
class RankingSettings(RerankSettings):
    top_k: int = setting(10, minimum=1, help="How many matches to show.")
    site: bool = setting(
        True, help="Rank by what the gallery teaches about its site; --nosite ranks by the plain model."
    )
    false_alarm_rate: float = setting(
        FALSE_ALARM_RATE,
        minimum=0.0001,
        maximum=0.5,
        help="The share of searches for an absent person in which a stranger may be judged the same person.",
    )

    @property
    def shortlist_length(self) -> int:
        return max(self.top_k, _RERANKED if self.enabled else 0)


@dataclass(frozen=True)
class Shortlist:
    """The best of a gallery, best first."""

    matches: list[Match]
    vectors: np.ndarray  # [N, D], as the judge scored them
    judge: Judge
    gallery_size: int


def rank(shortlist: Shortlist, settings: RankingSettings) -> list[Match]:
    """Re-ranking changes scores and order, but no verdict."""
    matches = shortlist.matches
    if settings.enabled and matches:
        scores = expert_scorer(shortlist.judge.vector[None], shortlist.vectors, settings)(np.array([0]))[0]
        order = np.argsort(-scores, kind="stable")
        matches = [dataclasses.replace(matches[row], score=round(float(scores[row]), 6)) for row in order]
    return matches[: settings.top_k]
