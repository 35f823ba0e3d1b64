"""Puts a query in the site's space, where every row has been averaged with its neighbours."""

import dataclasses

import numpy as np

from dldp_tf.runtime.embeddings import unit_length

GUIDES = 4  # the nearest rows, whose site vectors a query takes after
_POWER = 8
_OWN_WEIGHT = 2.0  # for each unit of cosine distance to the nearest row


@dataclasses.dataclass(frozen=True, eq=False)
class Probes:
    entries: np.ndarray  # [Q, D]: mapped by the site's space, with no camera and no neighbours
    vectors: np.ndarray  # [Q, D]: site vectors, whose cosine with a row's is its score
    nearest: np.ndarray  # [Q]: the highest cosine with a row's entry
    best: np.ndarray  # [Q]: the highest score among the guides, which no filter changes


def place(entries: np.ndarray, cosines: np.ndarray, guides: np.ndarray) -> Probes:
    """Interpolates between the guides' site vectors [Q, G, D], given the cosines [Q, G] with their entries.

    Weights go by inverse distance, so a picture that is in the gallery gets its own row's vector, and scores 1. The
    farther a query lies from everyone, the more it stays itself.
    """
    distances = (1 - cosines).clip(1e-6)
    least = distances.min(axis=1, keepdims=True)
    weights = (least / distances) ** _POWER
    mean = np.einsum("qg,qgd->qd", weights / weights.sum(axis=1, keepdims=True), guides)
    vectors = unit_length(mean + _OWN_WEIGHT * least * entries)
    return Probes(entries, vectors, cosines.max(axis=1), np.einsum("qd,qgd->qg", vectors, guides).max(axis=1))
