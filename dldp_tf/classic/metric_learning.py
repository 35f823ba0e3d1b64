"""KISSME and XQDA: supervised metrics, each given as a projection after which distance is Euclidean."""

import numpy as np
import scipy.linalg

from dldp_tf.classic.pca import principal_axes
from dldp_tf.classic.tracklets import group_sums
from dldp_tf.errors import InputError

_RIDGE = 1e-3


def pair_moments(rows: np.ndarray, people: np.ndarray, cameras: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean of (x - z)(x - z)^T over the pairs across cameras: of one person, and of two.

    People and cameras are numbered from 0. Rows of a single camera are all paired with each other.
    """
    rows = rows.astype(np.float64) - rows.mean(axis=0)
    if len(np.unique(cameras)) == 1:
        cameras = np.arange(len(rows))
    sightings = np.unique(people * (cameras.max() + 1) + cameras, return_inverse=True)[1]
    same, same_pairs = _across(rows, people, sightings)
    every, every_pairs = _across(rows, np.zeros_like(people), cameras)
    if not 0 < same_pairs < every_pairs:
        raise InputError(
            "the training split needs a person seen twice (by two cameras, if it has several) and a second person; "
            "without such labels, use --method=dgm or euclidean."
        )
    return same / same_pairs, (every - same) / (every_pairs - same_pairs)


def kissme(rows: np.ndarray, people: np.ndarray, cameras: np.ndarray, components: int = 64) -> np.ndarray:
    """The projection [D, up to components] of KISSME (Koestinger et al., CVPR 2012), PCA included."""
    axes = principal_axes(rows, components)
    same, different = pair_moments(rows @ axes, people, cameras)
    # With fewer pairs than components the moments are singular.
    ridge = _RIDGE * np.trace(different) / max(len(same), 1) * np.eye(len(same))
    values, vectors = np.linalg.eigh(scipy.linalg.pinvh(same + ridge) - scipy.linalg.pinvh(different + ridge))
    return (axes @ (vectors * np.sqrt(np.where(values > 1e-10, values, 1e-6)))).astype(np.float32)


def xqda(rows: np.ndarray, people: np.ndarray, cameras: np.ndarray) -> np.ndarray:
    """The projection [D, R] of XQDA (Liao et al., CVPR 2015), on the R directions that tell people apart."""
    same, different = pair_moments(rows, people, cameras)
    ratios, directions = scipy.linalg.eigh(different, same + _RIDGE * np.eye(len(same)))
    kept = max(int((ratios > 1).sum()), 1)
    # These directions make both moments diagonal, 1 and the ratio, so the metric is 1 - 1 / ratio.
    weights = 1 - 1 / np.maximum(ratios[-kept:], 1 + 1e-6)
    return (directions[:, -kept:] * np.sqrt(weights)).astype(np.float32)


def _across(rows: np.ndarray, groups: np.ndarray, subgroups: np.ndarray) -> tuple[np.ndarray, int]:
    """The sum of (x - z)(x - z)^T over the pairs that share a group but not a subgroup, and their number."""
    partners = np.bincount(groups)[groups] - np.bincount(subgroups)[subgroups]
    wide, narrow = group_sums(rows, groups), group_sums(rows, subgroups)
    return (rows.T * partners) @ rows - wide.T @ wide + narrow.T @ narrow, int(partners.sum()) // 2
