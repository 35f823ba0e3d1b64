"""How much a gallery has to teach. Each step of learning is scaled by these, so that thin evidence changes little."""

import dataclasses

import numpy as np
from scipy.special import ndtri

from dldp_tf.runtime.embeddings import unit_length
from dldp_tf.site.neighbours import blocks, spread_rows
from dldp_tf.site.sightings import Sightings

# A row's best match stands this many standard deviations above the best that chance would give it. Galleries of one
# picture a person reach the first figure, by lookalikes alone.
_REPEATS = (1.3, 2.1)
_SHARING = (1.3, 2.1)
_PRIOR_ROWS = 200
_CAMERA_PRIOR_ROWS = 20
_FEWEST_OTHERS = 10
_SAME_COSINE = 0.6


@dataclasses.dataclass(frozen=True)
class Evidence:
    """Each runs from 0 to 1."""

    repeats: float  # that people appear more than once
    sharing: float  # that they appear in more than one camera


def weigh_evidence(sightings: Sightings) -> Evidence:
    cameras = sightings.cameras
    vectors = sightings.vectors - sightings.vectors.mean(axis=0)
    sums = np.zeros((cameras.max() + 1, vectors.shape[1]), np.float32)
    np.add.at(sums, cameras, vectors)
    vectors = unit_length(vectors - (sums / np.float32(np.bincount(cameras)[:, None] + _CAMERA_PRIOR_ROWS))[cameras])
    rows = spread_rows(len(vectors), 400)
    heights = np.arctanh((vectors[rows] @ vectors.T).clip(-0.999, 0.999))
    others, across = rows[:, None] != np.arange(len(vectors)), cameras[rows, None] != cameras
    return Evidence(
        float(np.interp(_standing_out(heights, others), _REPEATS, (0, 1))),
        float(np.interp(_standing_out(heights, across), _SHARING, (0, 1)))
        * len(vectors)
        / (len(vectors) + _PRIOR_ROWS),
    )


def count_people(vectors: np.ndarray) -> float:
    """Roughly, and on the low side, from vectors that have been averaged with their neighbours."""
    sample = vectors[spread_rows(len(vectors), 400)]
    alike = sum(np.count_nonzero(sample @ vectors[rows].T > _SAME_COSINE, axis=1) for rows in blocks(len(vectors)))
    return len(vectors) * float(np.mean(1 / np.maximum(alike, 1)))


def _standing_out(heights: np.ndarray, considered: np.ndarray) -> float:
    """How far the best match of the top fifth of rows lies above a normal tail."""
    excesses = []
    for row, mask in zip(heights, considered, strict=True):
        if len(values := row[mask]) >= _FEWEST_OTHERS:
            middle, high = np.quantile(values, [0.5, 0.9])
            excesses.append((values.max() - middle) / max(high - middle, 1e-6) * ndtri(0.9) + ndtri(0.6 / len(values)))
    return float(np.quantile(excesses, 0.8)) if excesses else 0
