"""Turns matched pairs of tracklets into identities."""

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from dldp_tf.classic.tracklets import numbered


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
