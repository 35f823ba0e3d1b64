"""Who is probably who: mutual nearest neighbours, weighed by how unlikely strangers are to be so near."""

import dataclasses

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.special import ndtr

from dldp_tf.runtime.embeddings import unit_length
from dldp_tf.site.neighbours import blocks, highest, mutual_search, spread_rows
from dldp_tf.site.sightings import Sightings

_NEIGHBOURS = 14
_CLOSEST = 3  # whose neighbourhoods a row adds to its own
_TEMPERATURE = 0.4
_HUB_WEIGHT = 0.5  # a row that is near everyone counts for less as a neighbour
_DOUBT = 10.0  # real strangers come in clumps, so they are nearer than a normal tail says
_OWN_WEIGHT = 0.25  # keeps the pictures of one person in order
_LEAST_HANDICAP = 0.04
_HANDICAP_SHARE = 0.7
_HIGHEST_COSINE = 1 - 1e-4


@dataclasses.dataclass(frozen=True, eq=False)
class Graph:
    """Each row's neighbours [N, k], nearest first."""

    neighbours: np.ndarray
    trust: np.ndarray  # 0 where chance explains the likeness or the two share a frame, up to 1
    weights: np.ndarray  # trust, falling with distance, and 0 unless each is among the other's neighbours

    def pairs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows of each mutual pair, in both orders, and its trust."""
        first, place = np.nonzero(self.weights)
        return first, self.neighbours[first, place], self.trust[first, place]

    def blurred(self, vectors: np.ndarray) -> np.ndarray:
        """Averaged twice with all neighbours, trusted or not."""
        mean = _with_self(self.neighbours, np.ones_like(self.weights))
        return unit_length(mean @ (mean @ vectors))

    def averaged(self, vectors: np.ndarray, strength: float = 1) -> np.ndarray:
        """Each unit vector moved to the mean of its own and its closest rows' mutual neighbourhoods."""
        mutual = _with_self(self.neighbours, strength * self.weights)
        closest = _with_self(self.neighbours[:, :_CLOSEST], strength * self.trust[:, :_CLOSEST])
        result = np.empty_like(vectors)
        for rows in blocks(len(vectors)):
            means = unit_length((closest[rows] @ mutual) @ vectors)
            result[rows] = unit_length(means + _OWN_WEIGHT * vectors[rows])
        return result


def neighbour_graph(sightings: Sightings, sharing: float) -> Graph:
    """`sharing`, from 0 to 1, is the evidence that cameras see the same people; with it, other cameras get a start."""
    vectors, cameras, total = sightings.vectors, sightings.cameras, len(sightings)
    handicap = sharing * _handicap(vectors, cameras)
    candidates, scores = mutual_search(vectors, cameras, handicap, 2 * _NEIGHBOURS)
    crowding = scores[:, :_NEIGHBOURS].clip(-1).mean(axis=1)
    centre, spread = _stranger_cosines(vectors)
    neighbours = np.empty((total, _NEIGHBOURS), np.int32)
    trust, weights = np.empty((2, *neighbours.shape), np.float32)
    for block in blocks(total):
        rows = np.arange(*block.indices(total))[:, None]
        offered = np.where(sightings.share_frame(rows, candidates[block]), -np.inf, scores[block])
        order, _ = highest(offered - _HUB_WEIGHT * crowding[candidates[block]], _NEIGHBOURS)
        found, kept = (np.take_along_axis(values, order, axis=1) for values in (candidates[block], offered))
        cosines = (kept + handicap * (cameras[rows] == cameras[found])).clip(-_HIGHEST_COSINE, _HIGHEST_COSINE)
        heights = (np.arctanh(cosines) - (centre[rows] + centre[found]) / 2) / np.sqrt(spread[rows] * spread[found])
        strangers_per_rank = total * ndtr(-heights) / np.arange(1, _NEIGHBOURS + 1)
        neighbours[block], trust[block] = found, np.isfinite(kept) / (1 + _DOUBT * strangers_per_rank)
        weights[block] = trust[block] * np.exp(
            (kept - kept.max(axis=1, keepdims=True).clip(1 - handicap)) / _TEMPERATURE
        )
    for block in blocks(total):
        weights[block] *= (neighbours[neighbours[block]] == np.arange(*block.indices(total))[:, None, None]).any(axis=2)
    return Graph(neighbours, trust, weights)


def _handicap(vectors: np.ndarray, cameras: np.ndarray) -> float:
    """Most of the lead that a row's best neighbours in its own camera have over those in others."""
    rows = spread_rows(len(vectors), min(400, 2**23 // len(vectors) + 30))
    cosines, own = vectors[rows] @ vectors.T, cameras[rows, None] == cameras
    cosines[np.arange(len(rows)), rows] = -9
    within, across = (highest(np.where(side, cosines, -9), _CLOSEST)[1] for side in (own, ~own))
    leads = (within - across)[(within > -2) & (across > -2)]
    return _LEAST_HANDICAP + _HANDICAP_SHARE * max(float(np.median(leads)), 0) if len(leads) else 0


def _stranger_cosines(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean, as an atanh, and the standard deviation of each row's cosines with all others."""
    sample = vectors[spread_rows(len(vectors), 20_000)]
    covariance = np.cov(sample.T).astype(np.float32)
    variances = [np.einsum("nd,nd->n", vectors[rows] @ covariance, vectors[rows]) for rows in blocks(len(vectors))]
    means = (vectors @ sample.mean(axis=0)).clip(-_HIGHEST_COSINE, _HIGHEST_COSINE)
    return np.arctanh(means), np.sqrt(np.concatenate(variances).clip(1e-12))


def _with_self(neighbours: np.ndarray, weights: np.ndarray) -> csr_array:
    """A sparse matrix that averages each row, at weight 1, with its neighbours."""
    total, count = neighbours.shape
    others = csr_array(
        (weights.ravel(), neighbours.ravel(), np.arange(total + 1, dtype=np.int32) * count), (total, total)
    )
    shares = (1 / (1 + weights.sum(axis=1))).astype(np.float32)
    return diags_array(shares, format="csr") @ others + diags_array(shares, format="csr")
