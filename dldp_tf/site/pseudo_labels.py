"""Turns matched pairs of tracklets into identities."""

import numpy as np
from scipy.cluster.hierarchy import DisjointSet, fcluster, linkage
from scipy.spatial.distance import squareform

from dldp_tf.classic.tracklets import group_means, numbered
from dldp_tf.runtime.embeddings import unit_length

_SAME_COSINE = 0.85  # at 0.7, people in like clothes merge


def pseudo_identities(matches: np.ndarray, cameras: np.ndarray) -> np.ndarray:
    """An identity [T] for each tracklet, numbered from 0, from matches [M, 2] in order of falling trust.

    An identity takes one tracklet from each camera at most. So people who are in view together are never merged,
    and a wrong match cannot start a chain that swallows everyone.
    """
    identities = DisjointSet(range(len(cameras)))
    for first, second in matches.tolist():
        seen, also_seen = ({cameras[member] for member in identities.subset(end)} for end in (first, second))
        if seen.isdisjoint(also_seen):
            identities.merge(first, second)
    return numbered([identities[tracklet] for tracklet in range(len(cameras))])


def join_fragments(people: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Merges identities whose centred unit vectors [T, D] nearly agree: someone who came back, or a broken track."""
    if not people.max():
        return people
    centres = unit_length(group_means(vectors, people))
    distances = squareform(np.maximum(1 - centres @ centres.T, 0), checks=False)
    return numbered(fcluster(linkage(distances, "average"), 1 - _SAME_COSINE, "distance")[people])
