"""How well a score tells "this person is here" from "this person is not".

Each query counts twice: as it is, and as a search for someone absent, with its person taken out of the gallery.
"""

import numpy as np

from dldp_tf.metrics.ranking import RankingScores


def rates(scores: RankingScores, cutoffs: np.ndarray | float) -> tuple[float, float]:
    """False alarms and hits in percent of searches, at one cutoff or one for each query.

    A false alarm is a stranger who passes. A hit is the right person, ranked first and passing.
    """
    hits = (scores.best_right >= cutoffs) & (scores.first_hit == 1)
    return float(100 * (scores.best_wrong >= cutoffs).mean()), float(100 * hits[scores.scored].mean())


def roc(scores: RankingScores, false_alarms: np.ndarray) -> np.ndarray:
    """The best hit rate that one cutoff gives within each false-alarm rate; all in percent."""
    strangers = np.append(np.sort(scores.best_wrong)[::-1], -np.inf)
    allowed = np.floor(np.asarray(false_alarms) / 100 * len(scores.best_wrong) + 1e-9).astype(int)
    return np.array([rates(scores, np.nextafter(strangers[count], np.inf))[1] for count in allowed])
