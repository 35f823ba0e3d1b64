"""The site's space: a map that needs only a vector and, where it is known, its camera."""

import dataclasses

import numpy as np

from dldp_tf.runtime.embeddings import unit_length
from dldp_tf.site.neighbours import blocks

_DOMAIN_TEMPERATURE = 0.1


@dataclasses.dataclass(frozen=True, eq=False)
class Space:
    """For K domains and C cameras. Position C stands for a query, or a camera that was not there to learn from."""

    mean: np.ndarray  # [D]
    metric: np.ndarray  # [D, D]
    prototypes: np.ndarray  # [K, D]
    shifts: np.ndarray  # [C + 1, K, D]: what a domain's people have in common, as each camera sees them
    corrections: np.ndarray  # [C + 1, D, D]: from a camera's view of a person towards the other cameras'

    def __call__(self, vectors: np.ndarray, cameras: np.ndarray | None = None) -> np.ndarray:
        """Unit vectors [N, D]."""
        unknown = len(self.shifts) - 1
        cameras = np.full(len(vectors), unknown) if cameras is None else np.minimum(cameras, unknown)
        result = np.empty(vectors.shape, np.float32)
        for block in blocks(len(vectors)):
            for camera in np.unique(cameras[block]):
                rows = np.flatnonzero(cameras[block] == camera)
                some = unit_length((vectors[block][rows] - self.mean) @ self.metric)
                some = unit_length(some - memberships(some, self.prototypes) @ self.shifts[camera])
                result[block][rows] = unit_length(some + some @ self.corrections[camera])
        return result


def memberships(vectors: np.ndarray, prototypes: np.ndarray) -> np.ndarray:
    """How far [N, K] each unit vector belongs to each domain. Soft, so that no person is cut in two by a border."""
    weights = np.exp((vectors @ prototypes.T - 1) / _DOMAIN_TEMPERATURE)
    return weights / weights.sum(axis=1, keepdims=True).clip(1e-30)
