"""How often a stranger would match as well as a row does, judged from the site's own rows."""

import dataclasses

import numpy as np

from dldp_tf.site.neighbours import spread_rows
from dldp_tf.site.probes import Probes


@dataclasses.dataclass(frozen=True, eq=False)
class Calibration:
    location: np.ndarray
    scale: np.ndarray

    def chances(self, probes: Probes, vectors: np.ndarray) -> np.ndarray:
        """[Q, N] for site vectors [N, D]: the share of searches for an absent person that give so good a match."""
        scores = probes.vectors @ vectors.T
        heights = np.arctanh(
            (probes.entries @ vectors.T + 0.5 * (scores - probes.best[:, None]).clip(max=0)).clip(-0.9999, 0.9999)
        )
        return np.where(scores > 0.9999, 0, -np.expm1(-np.exp(((self.location - heights) / self.scale).clip(max=20))))


def calibrate(entries: np.ndarray, vectors: np.ndarray, total: int) -> Calibration:
    rows = spread_rows(len(vectors), 1000)
    middle, high = np.arctanh(np.quantile(entries[rows] @ vectors[rows].T, [0.5, 0.95]).clip(-0.9999, 0.9999))
    return Calibration(middle + 2.3 * (high - middle), 0.3 * (high - middle) + 1e-6)
