"""Query expansion and k-reciprocal re-ranking (Zhong et al., 2017), without any square matrix."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dldp_tf.errors import InputError
from dldp_tf.progress import progress
from dldp_tf.runtime.embeddings import unit_length
from dldp_tf.settings import Settings, setting

MAX_PICTURES = 200_000  # the time grows with the square
_VALUES_PER_BLOCK = 2**22

QueryRows = Callable[[np.ndarray], np.ndarray]  # query numbers to their scores [numbers, gallery]


@dataclass(frozen=True)
class RerankSettings(Settings):
    rerank: bool = setting(False, help="Re-rank by k-reciprocal neighbours. Helps if people have many pictures each.")
    rerank_k1: int = setting(20, minimum=1, maximum=200, help="Re-ranking: the size of a neighbourhood.")
    rerank_k2: int = setting(6, minimum=1, maximum=200, help="Re-ranking: the neighbourhoods that are averaged.")
    rerank_lambda: float = setting(0.3, minimum=0, maximum=1, help="Re-ranking: the weight of the plain distance.")
    query_expansion: bool = setting(False, help="Replace each vector by a weighted mean of its nearest ones.")
    expansion_k: int = setting(5, minimum=1, maximum=200, help="Query expansion: the vectors that are averaged.")
    expansion_alpha: float = setting(3.0, minimum=0, help="Query expansion: the power of the cosine that weighs them.")

    @property
    def enabled(self) -> bool:
        return self.rerank or self.query_expansion

    def check_size(self, pictures: int) -> None:
        if self.enabled and pictures > MAX_PICTURES:
            raise InputError(f"re-ranking and query expansion take up to {MAX_PICTURES:,} pictures, not {pictures:,}.")


def expert_scorer(queries: np.ndarray, gallery: np.ndarray, settings: RerankSettings) -> QueryRows:
    """Compares one expert's unit vectors, [queries, D] and [gallery, D]."""
    settings.check_size(len(queries) + len(gallery))
    if settings.enabled:
        vectors = np.concatenate([queries, gallery])
        if settings.query_expansion:
            vectors = _expanded(vectors, settings)
        if settings.rerank:
            return _KReciprocal(vectors, len(queries), settings)
        queries, gallery = np.split(vectors, [len(queries)])
    return lambda rows: queries[rows] @ gallery.T


class _KReciprocal:
    """Scores are 1 minus the published distance. The first `queries` vectors are the queries."""

    def __init__(self, vectors: np.ndarray, queries: int, settings: RerankSettings) -> None:
        self._vectors, self._queries, self._plain_weight = vectors, queries, settings.rerank_lambda
        nearest, _, lowest = _neighbours(vectors, max(settings.rerank_k1 + 1, settings.rerank_k2))
        self._reach = np.maximum(1 - lowest, 1e-6)  # Distances are 1 - cosine, over the largest in their row.
        wide = _mutual(nearest[:, : settings.rerank_k1 + 1])
        narrow = _mutual(nearest[:, : round(settings.rerank_k1 / 2) + 1])
        adopted = (wide @ narrow.T).multiply(wide).tocsr()
        adopted.data = (3 * adopted.data > 2 * narrow.sum(axis=1)[adopted.indices]).astype(np.float32)
        adopted.eliminate_zeros()
        codes = wide + adopted @ narrow
        rows = np.repeat(np.arange(len(vectors)), np.diff(codes.indptr))
        weights = np.exp((_pair_cosines(vectors, rows, codes.indices) - 1) / self._reach[rows])
        codes.data = (weights / np.bincount(rows, weights)[rows]).astype(np.float32)
        averaged = nearest[:, : settings.rerank_k2]
        codes = _adjacency(averaged) @ codes / averaged.shape[1]
        self._query_codes, self._gallery_by_term = codes[:queries], codes[queries:].T.tocsr()

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        scores = self._vectors[rows] @ self._vectors[self._queries :].T
        codes = self._query_codes
        for row, query in zip(scores, rows, strict=True):
            span = slice(codes.indptr[query], codes.indptr[query + 1])
            postings = self._gallery_by_term[codes.indices[span]]
            own = np.repeat(codes.data[span], np.diff(postings.indptr))
            shared = np.bincount(postings.indices, np.minimum(own, postings.data), len(row))
            plain = 1 - (1 - row) / self._reach[query]
            row[:] = (1 - self._plain_weight) * shared / (2 - shared) + self._plain_weight * plain
        return scores


def _expanded(vectors: np.ndarray, settings: RerankSettings) -> np.ndarray:
    nearest, cosines, _ = _neighbours(vectors, settings.expansion_k)
    return unit_length(_adjacency(nearest, cosines.clip(0, 1) ** settings.expansion_alpha) @ vectors)


def _neighbours(vectors: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each vector's nearest [N, count], itself first; their cosines; and its lowest cosine [N]."""
    total = len(vectors)
    count = min(count, total)
    nearest, cosines = np.empty((total, count), np.int32), np.empty((total, count), np.float32)
    lowest = np.empty(total, np.float32)
    step = max(_VALUES_PER_BLOCK // total, 64)
    for start in progress(range(0, total, step), label="finding neighbours", unit="blocks", leave=False):
        rows = slice(start, start + step)
        block = vectors[rows] @ vectors.T
        lowest[rows] = block.min(axis=1)
        np.fill_diagonal(block[:, rows], np.inf)  # ahead of its duplicates
        found = np.argpartition(block, total - count, axis=1)[:, total - count :]
        values = np.take_along_axis(block, found, axis=1)
        order = np.argsort(-values, axis=1)
        nearest[rows] = np.take_along_axis(found, order, axis=1)
        cosines[rows] = np.take_along_axis(values, order, axis=1).clip(max=1)
    return nearest, cosines, lowest


def _pair_cosines(vectors: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    step = _VALUES_PER_BLOCK // vectors.shape[1] + 1
    parts = (slice(start, start + step) for start in range(0, len(first), step))
    return np.concatenate([np.einsum("nd,nd->n", vectors[first[part]], vectors[second[part]]) for part in parts])


def _adjacency(nearest: np.ndarray, weights: np.ndarray | None = None) -> Any:
    """A sparse matrix with 1, or the weight, at each row's `nearest`."""
    from scipy.sparse import csr_array  # Slow to import, and most searches do not re-rank.

    total, count = nearest.shape
    values = np.ones(nearest.size, np.float32) if weights is None else weights.flatten()
    return csr_array((values, nearest.flatten(), np.arange(total + 1) * count), shape=(total, total))


def _mutual(nearest: np.ndarray) -> Any:
    links = _adjacency(nearest)
    return links.multiply(links.T).tocsr()
