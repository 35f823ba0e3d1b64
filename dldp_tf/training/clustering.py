"""k-means whose cluster numbers mean the same from round to round."""

import warnings

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from dldp_tf.runtime.embeddings import unit_length
from dldp_tf.training.records import blocks_of

_MOST_FITTED = 100_000  # pictures; the rest join the nearest centre


def cluster(embeddings: np.ndarray, domains: int, runs: int, seed: int) -> np.ndarray:
    """The best of `runs` k-means runs, by cosine. Clusters stay empty if there are too few distinct pictures."""
    fitted = np.sort(np.random.default_rng(seed).permutation(len(embeddings))[:_MOST_FITTED])
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        kmeans = KMeans(domains, n_init=runs, random_state=seed).fit(unit_length(embeddings[fitted]))
    labels = [kmeans.predict(unit_length(embeddings[block])) for block in blocks_of(len(embeddings))]
    return np.concatenate(labels).astype(np.int64)


def match_clusters(labels: np.ndarray, previous: np.ndarray, domains: int) -> np.ndarray:
    """`labels`, renumbered so that as many pictures as possible keep their previous number."""
    return linear_sum_assignment(cross_table(labels, previous, (domains, domains)), maximize=True)[1][labels]


def cross_table(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """How often each pair of labels occurs."""
    return np.bincount(rows * shape[1] + columns, minlength=shape[0] * shape[1]).reshape(shape)
