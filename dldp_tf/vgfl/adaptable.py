"""The frame-level adaptable feature (VGFL's equation 13)."""

import dataclasses
from typing import Self

import numpy as np

from dldp_tf.classic.pca import principal_mixtures
from dldp_tf.vgfl.dictionary import Decomposition

SAMPLE_FRAMES = 2048


@dataclasses.dataclass(frozen=True, eq=False)
class VariationProjection:
    """The PCA of code (x) aligned feature, held as mixtures of the L frames that it was fitted to.

    <w (x) x, w' (x) x'> = <w, w'> <x, x'>, so no Kronecker product is ever formed.
    """

    codes: np.ndarray  # [L, A], each of l1 norm 1 or 0
    aligned: np.ndarray  # [L, D]
    mixtures: np.ndarray  # [L, up to D]

    @classmethod
    def fit(cls, parts: Decomposition, weight: float) -> Self:
        rows = np.random.default_rng(0).permutation(len(parts.codes))[:SAMPLE_FRAMES]
        codes, aligned = _shares(parts.codes[rows]), parts.aligned()[rows]
        gram = (codes @ codes.T) * (aligned @ aligned.T)
        return cls(codes, aligned, weight * principal_mixtures(gram, aligned.shape[1]))

    def adaptable(self, parts: Decomposition) -> np.ndarray:
        """[aligned; P (w (x) aligned) / |w|_1], of shape [F, up to 2 D]."""
        aligned = parts.aligned()
        products = (_shares(parts.codes) @ self.codes.T) * (aligned @ self.aligned.T)
        return np.hstack([aligned, products @ self.mixtures])


def _shares(codes: np.ndarray) -> np.ndarray:
    totals = np.abs(codes).sum(axis=1, keepdims=True)
    return codes / np.where(totals > 0, totals, 1)
