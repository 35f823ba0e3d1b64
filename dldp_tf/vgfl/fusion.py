"""Adaptability-discriminability fusion (VGFL's equations 14 to 18): which frames of a tracklet to trust."""

from collections.abc import Iterable

import numpy as np
import scipy.linalg
import scipy.sparse

from dldp_tf.classic.tracklets import Tracklets, group_means, group_sums, squared_lengths

_RIDGE = 1.0


def discriminability(tracklets: Tracklets, matches: np.ndarray) -> np.ndarray:
    """Equation 16 for each frame [F]: its RMS distance to other cameras' unmatched frames over that to matched ones.

    A frame whose tracklet lacks either kind gets 0.
    """
    # The summed squared distance from x to a set is n |x|^2 - 2 x . sum + sum of |.|^2, so sets reduce to totals.
    lengths = squared_lengths(tracklets.frames)
    columns = [
        tracklets.lengths,
        np.bincount(tracklets.owners, lengths),
        group_sums(tracklets.frames, tracklets.owners),
    ]
    totals = np.column_stack(columns)
    links = scipy.sparse.coo_array((np.ones(len(matches)), matches.T), shape=(len(tracklets),) * 2)
    matched = (links + links.T) @ totals
    unmatched = totals.sum(axis=0) - group_sums(totals, tracklets.cameras)[tracklets.cameras] - matched
    ratios = np.zeros(len(lengths), np.float32)
    for tracklet in np.flatnonzero((matched[:, 0] > 0) & (unmatched[:, 0] > 0)):
        rows = slice(*tracklets.bounds[tracklet : tracklet + 2])
        far, near = (
            lengths[rows] + (total[1] - 2 * tracklets.frames[rows] @ total[2:]) / total[0]
            for total in (unmatched[tracklet], matched[tracklet])
        )
        far = np.maximum(far, 1e-12)
        ratios[rows] = np.sqrt(far / np.maximum(near, 1e-4 * far))  # Copies across cameras would give infinity.
    return ratios


def fit_index(blocks: Iterable[tuple[np.ndarray, np.ndarray]], width: int) -> np.ndarray:
    """Equation 17: ridge regression over blocks of (adaptability [N, width], discriminability [N]).

    Returns the weights, then an intercept. With nothing to fit, all frames get the same index.
    """
    gram, moments = np.zeros((width + 1, width + 1)), np.zeros(width + 1)
    for inputs, targets in blocks:
        inputs = np.column_stack([inputs, np.ones(len(inputs), np.float32)])[targets > 0]
        gram += inputs.T @ inputs
        moments += inputs.T @ targets[targets > 0]
    if not gram[-1, -1]:
        return np.eye(1, width + 1, width, dtype=np.float32)[0]
    gram[np.diag_indices(width)] += _RIDGE
    return scipy.linalg.solve(gram, moments, assume_a="sym").astype(np.float32)


def frame_weights(adaptability: np.ndarray, index: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Equation 18 [F], clipped at 0 and adding up to 1 in each tracklet; equal where all are clipped."""
    weights = np.maximum(adaptability @ index[:-1] + index[-1], 0)
    weights[group_means(weights, owners)[owners] == 0] = 1
    return weights / group_sums(weights, owners)[owners]
