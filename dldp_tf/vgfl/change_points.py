"""Cuts tracklets into subsequences with a steady view (VGFL's equation 4)."""

import itertools

import numpy as np

from dldp_tf.classic.tracklets import Tracklets, squared_lengths

_SHORTEST = 2


def subsequences(tracklets: Tracklets) -> np.ndarray:
    """The subsequence [F] of each frame, numbered from 0 through all tracklets."""
    starts = np.zeros(len(tracklets.frames), np.int64)
    for first, stop in itertools.pairwise(tracklets.bounds):
        starts[[first + cut for cut in [0, *change_points(tracklets.frames[first:stop])]]] = 1
    return np.cumsum(starts) - 1


def change_points(frames: np.ndarray) -> list[int]:
    """The frames at which the mean of [N, D] jumps.

    Cuts at the likeliest change, then does so on each side, while a cut explains more than noise would.
    """
    if len(frames) < 2 * _SHORTEST:
        return []
    # Steps between neighbours measure the noise whatever the means are. The floor ignores rounding in still frames.
    noise = np.median(squared_lengths(np.diff(frames, axis=0))) / 2
    penalty = (1 + np.log(len(frames))) * max(noise, 1e-9 * squared_lengths(frames).max())
    cuts, waiting = [], [(0, len(frames))]
    while waiting:
        start, stop = waiting.pop()
        count = stop - start
        if count < 2 * _SHORTEST:
            continue
        sizes = np.arange(_SHORTEST, count - _SHORTEST + 1)
        sums = np.cumsum(frames[start:stop] - frames[start:stop].mean(axis=0), axis=0)
        gains = squared_lengths(sums)[sizes - 1] * count / (sizes * (count - sizes))
        if gains.max() > penalty:
            cuts.append(start + int(sizes[gains.argmax()]))
            waiting += [(start, cuts[-1]), (cuts[-1], stop)]
    return sorted(cuts)
