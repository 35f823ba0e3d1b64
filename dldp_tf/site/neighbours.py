"""Nearest neighbours among unit vectors: exact for a small site, and within the nearest cells for a large one."""

from collections.abc import Iterator

import numpy as np

EXACT_ROWS = 30_000
_VALUES_PER_BLOCK = 2**21
_CELL_ROWS = 500
_CELLS_SEARCHED = 6


def blocks(count: int, size: int = 16_384) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))


def spread_rows(count: int, most: int) -> np.ndarray:
    """A seeded sample of row numbers, in order."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


def highest(scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns and values of each row's `count` highest scores, highest first."""
    kept = scores.shape[1] - min(count, scores.shape[1])
    columns = np.argpartition(scores, kept, axis=1)[:, kept:]
    values = np.take_along_axis(scores, columns, axis=1)
    order = np.argsort(-values, axis=1, kind="stable")
    return np.take_along_axis(columns, order, axis=1), np.take_along_axis(values, order, axis=1)


def nearest(queries: np.ndarray, vectors: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `vectors` [Q, count] nearest to each query, and their cosines."""
    rows, cosines = np.empty((len(queries), 0), int), np.empty((len(queries), 0), np.float32)
    for part in blocks(len(vectors), EXACT_ROWS):
        some = vectors[part].astype(np.float32, copy=False)
        found = [highest(queries[block] @ some.T, count) for block in blocks(len(queries), _step(len(some)))]
        more, values = map(np.concatenate, zip(*found, strict=True))
        order, cosines = highest(np.hstack([cosines, values]), count)
        rows = np.take_along_axis(np.hstack([rows, more + part.start]), order, axis=1)
    return rows, cosines


def prototypes(vectors: np.ndarray, count: int, rounds: int = 10) -> np.ndarray:
    """Spherical k-means: unit centres [count, D]."""
    import faiss  # Slow to import, and small galleries have no domains.

    means = faiss.Kmeans(vectors.shape[1], count, niter=rounds, spherical=True, seed=0, min_points_per_centroid=1)
    means.train(np.ascontiguousarray(vectors, np.float32))
    return np.asarray(means.centroids)


def mutual_search(
    vectors: np.ndarray, cameras: np.ndarray, handicap: float, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest other rows [N, count] and their cosines, less `handicap` within its own camera.

    Where there are too few, the row itself fills up, at minus infinity.
    """
    found = np.repeat(np.arange(len(vectors), dtype=np.int32)[:, None], count, axis=1)
    scores = np.full(found.shape, -np.inf, np.float32)
    for visitors, members in _cells(vectors):
        candidates, their_cameras = vectors[members], cameras[members]
        for block in blocks(len(visitors), _step(len(members))):
            rows = visitors[block]
            cosines = vectors[rows] @ candidates.T
            if handicap:
                cosines -= np.float32(handicap) * (cameras[rows, None] == their_cameras)
            places = np.searchsorted(members, rows).clip(max=len(members) - 1)
            own = np.flatnonzero(members[places] == rows)
            cosines[own, places[own]] = -np.inf
            columns, values = highest(cosines, count)
            order, scores[rows] = highest(np.hstack([scores[rows], values]), count)
            found[rows] = np.take_along_axis(np.hstack([found[rows], members[columns]]), order, axis=1)
    return found, scores


def _step(columns: int) -> int:
    return _VALUES_PER_BLOCK // columns + 16


def _cells(vectors: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each cell, the rows that search it and the rows that lie in it."""
    total = len(vectors)
    if total <= EXACT_ROWS:
        yield np.arange(total), np.arange(total)
        return
    count = total // _CELL_ROWS
    centres = prototypes(vectors[spread_rows(total, 40 * count)], count, rounds=5)
    searched = np.concatenate(
        [nearest(vectors[rows], centres, _CELLS_SEARCHED)[0].astype(np.int32) for rows in blocks(total)]
    )
    order = np.argsort(searched.ravel(), kind="stable")
    for cell, visits in enumerate(np.split(order, np.cumsum(np.bincount(searched.ravel()))[:-1])):
        visitors = visits // _CELLS_SEARCHED
        if len(members := visitors[searched[visitors, 0] == cell]):
            yield visitors, members
