"""A closed-form map that takes a site's nuisance out of frame features. It is no part of the VGFL paper."""

import dataclasses

import numpy as np

from dldp_tf.classic.tracklets import Tracklets, group_means

FEWEST_PER_CAMERA = 8  # tracklets; the mean of fewer says more about the people than about the camera

# The scatter is shrunk towards a sphere by this much, and by more when few frames went into it.
_SHRINKAGE = 0.15
_PRIOR_FRAMES = 100


@dataclasses.dataclass(frozen=True, eq=False)
class AffineMap:
    matrix: np.ndarray  # [D, E]
    offset: np.ndarray  # [E]

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return rows @ self.matrix + self.offset

    def then(self, other: "AffineMap") -> "AffineMap":
        return AffineMap(self.matrix @ other.matrix, other(self.offset))


def camera_alignment(tracklets: Tracklets, people: np.ndarray | None = None) -> AffineMap:
    """Centres, mutes what varies within one person's frames, and removes the directions between the cameras' means.

    `people` [T] are pseudo-identities; without them each tracklet is a person. The map needs no camera to apply.
    """
    frames, size = tracklets.frames, tracklets.frames.shape[1]
    labels = tracklets.owners if people is None else people[tracklets.owners]
    residuals = frames - group_means(frames, labels)[labels]
    values, vectors = np.linalg.eigh(residuals.T @ residuals)
    matrix = np.eye(size, dtype=np.float32)
    if values.sum() > 1e-9 * np.vdot(frames, frames):
        shrinkage = _SHRINKAGE + _PRIOR_FRAMES / int(len(frames) - labels.max() - 1)
        matrix = (vectors / np.sqrt(values / values.mean() + shrinkage)) @ vectors.T
    seen_enough = np.bincount(tracklets.cameras) >= FEWEST_PER_CAMERA
    means = group_means(frames, tracklets.cameras[tracklets.owners])[seen_enough] @ matrix
    if len(means) > 1:
        matrix = muting(matrix, means - means.mean(axis=0))
    return AffineMap(matrix, -frames.mean(axis=0) @ matrix)


def muting(matrix: np.ndarray, offsets: np.ndarray, share: float = 1.0) -> np.ndarray:
    """`matrix`, followed by taking away a `share` of the directions of the cameras' `offsets` [C, D] from the mean."""
    _, strengths, directions = np.linalg.svd(offsets, full_matrices=False)
    # Of very many cameras only the strongest directions go, so that most are left to tell people apart.
    span = directions[strengths > 1e-4 * strengths[0]][: min(len(offsets) - 1, len(matrix) // 8)]
    return matrix - share * matrix @ span.T @ span
