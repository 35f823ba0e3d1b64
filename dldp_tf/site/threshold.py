"""Decides whether a score means "the same person", at a stated rate of false alarms per search.

A gallery of a million needs scores that one stranger in twenty million reaches, and calibration sees a few hundred
people. So each expert gets a model of the tail: the upper quantiles of atanh(cosine) between strangers are fitted
to those of a normal distribution.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

from dldp_tf.data.dataset import Sample
from dldp_tf.runtime.embeddings import Embeddings

FALSE_ALARM_RATE = 0.05
_FEWEST_PEOPLE = 10
_FEWEST_PAIRS = 200
_MOST_PICTURES = 4000
_TAIL = 0.05
_USUAL_QUARTILE, _MOST_EXCESS = 0.35, 1.2  # in the tail's standard deviations
_PRIOR_ROWS = 3
_HIGHEST_COSINE = 1 - 1e-4  # so that the query's own picture always passes


def calibrate(embeddings: Embeddings, samples: Sequence[Sample]) -> dict[str, Any] | None:
    """Fits each expert's tail on people who were held out from training; None if there are too few.

    Where the samples come from several sets, no label of a person or a camera may be used by two of them.
    """
    labelled = np.flatnonzero([sample.person is not None for sample in samples])
    rows = np.random.default_rng(0).permutation(labelled)[:_MOST_PICTURES].tolist()
    names, people = np.unique([str(samples[row].person) for row in rows], return_inverse=True)
    if len(names) < _FEWEST_PEOPLE:
        return None
    sites = _sites(people, [samples[row].camera for row in rows])
    # Strangers from another site are told apart by their background alone, and never share a real gallery.
    strangers = np.triu((people[:, None] != people) & (sites[:, None] == sites))
    if strangers.sum() < _FEWEST_PAIRS:
        return None
    experts = [_fit_tail((vectors @ vectors.T)[strangers]) for vectors in embeddings.embeddings[rows].swapaxes(0, 1)]
    return {"false_alarm_rate": FALSE_ALARM_RATE, "tail": "normal", "people": len(names), "experts": experts}


def cutoff(threshold: dict[str, Any], domain: int, gallery_size: int, false_alarm_rate: float | None = None) -> float:
    """The cosine that the best of `gallery_size` strangers reaches in `false_alarm_rate` of all searches."""
    rate = threshold["false_alarm_rate"] if false_alarm_rate is None else false_alarm_rate
    per_pair = -math.expm1(math.log1p(-rate) / max(gallery_size, 1))
    tail = threshold["experts"][domain]
    return min(math.tanh(tail["location"] - tail["scale"] * NormalDist().inv_cdf(per_pair)), _HIGHEST_COSINE)


def plain_chances(
    threshold: dict[str, Any] | None,
    scores: np.ndarray,
    domains: np.ndarray,
    gallery_size: int,
    all_scores: np.ndarray | None = None,
) -> np.ndarray | None:
    """For the cosines [Q, N] of probes in `domains` [Q]: how often the best of so many strangers reaches each.

    A probe's cosines with the whole gallery, `all_scores`, raise the bar where even the low ones are high, as in grey.
    """
    if threshold is None:
        return None
    location, scale = (np.array([[threshold["experts"][d][name]] for d in domains]) for name in ("location", "scale"))

    def standardised(cosines: np.ndarray) -> np.ndarray:
        return (np.arctanh(cosines.astype(float).clip(-_HIGHEST_COSINE, _HIGHEST_COSINE)) - location) / scale.clip(1e-9)

    heights = standardised(scores)
    if all_scores is not None and all_scores.size:
        # The lower quartile is a stranger's even if half of the gallery is the person.
        excess = np.quantile(standardised(all_scores), 0.25, axis=1, keepdims=True) - _USUAL_QUARTILE
        heights -= excess.clip(0, _MOST_EXCESS) * gallery_size / (gallery_size + _PRIOR_ROWS)
    per_pair = np.vectorize(math.erfc, otypes=[float])(heights / math.sqrt(2)) / 2
    chances = -np.expm1(max(gallery_size, 1) * np.log1p(-per_pair.clip(max=1 - 1e-12)))
    return np.where(scores >= _HIGHEST_COSINE, 0, chances)


def _sites(people: np.ndarray, cameras: Sequence[str | None]) -> np.ndarray:
    """Each picture's site: a group of cameras that are linked by the people they share."""
    from scipy.sparse import coo_array, csgraph  # Slow to import, and a search never calibrates.

    camera_nodes = people.max() + 1 + np.unique([str(camera) for camera in cameras], return_inverse=True)[1]
    size = camera_nodes.max() + 1
    links = coo_array((np.ones(len(people)), (people, camera_nodes)), shape=(size, size))
    return csgraph.connected_components(links, directed=False)[1][people]


def _fit_tail(cosines: np.ndarray) -> dict[str, float]:
    # The last few scores are left out: they are noise, or one person under two labels.
    shares = np.geomspace(max(_TAIL, 50 / len(cosines)), max(5 / len(cosines), 1e-4), 20)
    heights = np.arctanh(np.clip(np.quantile(cosines, 1 - shares), -_HIGHEST_COSINE, _HIGHEST_COSINE))
    scale, location = np.polyfit([-NormalDist().inv_cdf(share) for share in shares], heights, 1)
    return {"location": float(location), "scale": float(scale)}
