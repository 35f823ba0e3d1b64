"""Principal components of rows that are far longer than they are many."""

import numpy as np
import scipy.linalg


def principal_mixtures(gram: np.ndarray, count: int) -> np.ndarray:
    """Weights [N, up to count] such that `rows.T @ weights` holds the principal axes, given `rows @ rows.T`.

    Axes without variance are left out.
    """
    centred = gram - gram.mean(axis=0) - gram.mean(axis=1, keepdims=True) + gram.mean()
    variances, vectors = scipy.linalg.eigh(centred, driver="evd")
    variances, vectors = variances[::-1][:count], vectors[:, ::-1][:, :count]
    real = variances > 100 * np.finfo(gram.dtype).eps * max(variances[0], gram.diagonal().max())
    weights = vectors[:, real] / np.sqrt(variances[real])
    return weights - weights.mean(axis=0)


def principal_axes(rows: np.ndarray, count: int) -> np.ndarray:
    """Orthonormal axes [D, up to count] of rows [N, D], in order of falling variance."""
    centred = rows - rows.mean(axis=0)
    if len(rows) > rows.shape[1]:
        return scipy.linalg.eigh(centred.T @ centred, driver="evd")[1][:, ::-1][:, :count].copy()
    return centred.T @ principal_mixtures(centred @ centred.T, count)
