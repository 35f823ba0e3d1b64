"""The video variation dictionary (VGFL's equations 1 to 6): frame = person + sparse variation + noise."""

import dataclasses
from typing import Self

import numpy as np

from dldp_tf.classic.tracklets import Tracklets, group_means, squared_lengths
from dldp_tf.vgfl.change_points import subsequences
from dldp_tf.vgfl.settings import VgflSettings

_TRAINING_FRAMES = 20_000
_TRAINING_ROUNDS = 8
_CODING_ROUNDS = 3
_NEGLIGIBLE = 1e-5  # of a frame's length: what is smaller is rounding


@dataclasses.dataclass(frozen=True, eq=False)
class Decomposition:
    people: np.ndarray  # [F, D]: p, the same for all frames of a tracklet
    codes: np.ndarray  # [F, A]: w
    variations: np.ndarray  # [F, D]: D w
    noise: np.ndarray  # [F, D]: z

    def aligned(self) -> np.ndarray:
        """Equation 6."""
        return self.people + self.variations

    def adaptability(self) -> np.ndarray:
        """[p; |z|; |D w|] of shape [F, 3 D], which the AD index is linear in (equations 15 and 18)."""
        return np.hstack([self.people, np.abs(self.noise), np.abs(self.variations)])


@dataclasses.dataclass(frozen=True, eq=False)
class VariationDictionary:
    atoms: np.ndarray  # [A, D], unit rows; fewer than asked for if fewer frames vary
    sparsity: int
    consistency: float
    change_points: bool

    @classmethod
    def fit(cls, tracklets: Tracklets, settings: VgflSettings) -> Self:
        """K-SVD on the smoothed residuals, alternated with each person's part."""
        tracklets = tracklets.sample(_TRAINING_FRAMES, seed=0)
        offsets = _smoothed_offsets(tracklets, settings.consistency, settings.change_points)
        floors = _floors(tracklets)
        varying = np.flatnonzero(squared_lengths(offsets) > floors**2)
        atoms = offsets[np.random.default_rng(0).permutation(varying)[: settings.atoms]]
        atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
        targets = offsets
        for _ in range(_TRAINING_ROUNDS):
            codes = pursue(targets @ atoms.T, atoms @ atoms.T, settings.sparsity, floors)
            refit_atoms(atoms, codes, targets)
            # The best p is mean(x - D w), so x - p is the offset from the tracklet's mean plus the mean variation.
            targets = offsets + (group_means(codes, tracklets.owners) @ atoms)[tracklets.owners]
        return cls(atoms, settings.sparsity, settings.consistency, settings.change_points)

    def decompose(self, tracklets: Tracklets) -> Decomposition:
        """Solves for each person's part and each frame's code, with the atoms fixed."""
        owners, gram, floors = tracklets.owners, self.atoms @ self.atoms.T, _floors(tracklets)
        products = _smoothed_offsets(tracklets, self.consistency, self.change_points) @ self.atoms.T
        mean_codes = np.zeros((len(tracklets), len(self.atoms)), np.float32)
        for _ in range(_CODING_ROUNDS):
            codes = pursue(products + (mean_codes @ gram)[owners], gram, self.sparsity, floors)
            mean_codes = group_means(codes, owners)
        people, variations = (tracklets.pool() - mean_codes @ self.atoms)[owners], codes @ self.atoms
        return Decomposition(people, codes, variations, tracklets.frames - people - variations)


def pursue(products: np.ndarray, gram: np.ndarray, sparsity: int, floors: np.ndarray) -> np.ndarray:
    """Orthogonal matching pursuit: codes [N, A] from the targets' products with the atoms [N, A].

    A row stops once no atom explains more than its floor. All rows advance together, where scikit-learn's pursuit
    loops over them in Python.
    """
    codes = np.zeros_like(products)
    rows, support = np.arange(len(products)), np.empty((len(products), 0), np.int64)
    for size in range(1, min(sparsity, len(gram)) + 1):
        unexplained = np.abs(products[rows] - codes[rows] @ gram)
        np.put_along_axis(unexplained, support, 0, axis=1)
        going = unexplained.max(axis=1) > floors[rows]
        rows, support = rows[going], np.column_stack([support, unexplained.argmax(axis=1)])[going]
        # The ridge keeps the system solvable when two atoms are the same.
        systems = gram[support[:, :, None], support[:, None, :]] + 1e-6 * np.eye(size)
        codes[rows[:, None], support] = np.linalg.solve(systems, products[rows[:, None], support, None])[..., 0]
    return codes


def refit_atoms(atoms: np.ndarray, codes: np.ndarray, targets: np.ndarray) -> None:
    """One K-SVD sweep, in place. One power iteration stands in for each SVD."""
    errors = targets - codes @ atoms
    for number, atom in enumerate(atoms):
        users = np.flatnonzero(codes[:, number])
        without = errors[users] + np.outer(codes[users, number], atom)
        direction = codes[users, number] @ without
        if length := np.linalg.norm(direction):
            atom[:] = direction / length
            codes[users, number] = without @ atom
            errors[users] = without - np.outer(codes[users, number], atom)


def _smoothed_offsets(tracklets: Tracklets, consistency: float, change_points: bool) -> np.ndarray:
    """(r + mu mean(r)) / (1 + mu), with r a frame less its tracklet's mean, and mean(r) over its subsequence.

    Fitting this is the same as fitting r with the consistency term of equation 5 added.
    """
    offsets = tracklets.frames - tracklets.pool()[tracklets.owners]
    parts = subsequences(tracklets) if change_points else tracklets.owners
    return (offsets + consistency * group_means(offsets, parts)[parts]) / (1 + consistency)


def _floors(tracklets: Tracklets) -> np.ndarray:
    return _NEGLIGIBLE * np.sqrt(squared_lengths(tracklets.frames))
