"""What a site is learned from: appearances as vectors, with their cameras and who shares a frame with whom."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from dldp_tf.runtime.embeddings import unit_length


@dataclasses.dataclass(frozen=True, eq=False)
class Sightings:
    vectors: np.ndarray  # [N, D], as `common_vectors` gives them
    cameras: np.ndarray  # [N], numbered from 0; rows with no camera count as one more
    spans: np.ndarray  # [N, 3]: the number of a video or scene, and the first and last second in it; NaN for a crop

    @classmethod
    def of(cls, vectors: np.ndarray, cameras: Sequence[Any] | None = None, spans: np.ndarray | None = None) -> Self:
        numbers: dict[Any, int] = {}
        names = [None] * len(vectors) if cameras is None else cameras
        numbered = np.array([numbers.setdefault(name, len(numbers)) for name in names], np.int32)
        return cls(vectors, numbered, np.full((len(vectors), 3), np.nan) if spans is None else np.asarray(spans, float))

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(self.vectors[rows].astype(np.float32, copy=False), self.cameras[rows], self.spans[rows])

    def share_frame(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """For rows that broadcast together: which pairs are in view at once, and so are certainly two people."""
        view, start, end = self.spans.T
        return (
            (view[first] == view[second])
            & (start[first] <= end[second])
            & (start[second] <= end[first])
            & (first != second)
        )


def common_vectors(embeddings: np.ndarray) -> np.ndarray:
    """[N, K, D] as one unit vector [N, D]. Experts grow from one baseline, so their mean loses next to nothing."""
    return unit_length(embeddings.mean(axis=1))
