"""What a model makes of pictures, and how two sets of them compare."""

import dataclasses
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from dldp_tf.errors import InputError
from dldp_tf.storage import atomic, check_version

FORMAT_VERSION = 1
_LEAST_WEIGHT = 2**-8  # so that pictures with nothing in common are simply averaged


def unit_length(vectors: np.ndarray) -> np.ndarray:
    """Scales the last axis to length 1; a zero vector stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


@dataclasses.dataclass(frozen=True, eq=False)
class Embeddings:
    """N pictures, each seen by K experts.

    >>> two = dldp_tf.load().embed(["person.jpg", "other.jpg"])
    >>> two.embeddings.shape, two.domain.shape, two.side_by_side().shape
    ((2, 8, 128), (2,), (2, 1024))
    """

    embeddings: np.ndarray  # [N, K, D] float32, unit length
    domain_probabilities: np.ndarray  # [N, K]
    model_id: str = ""
    paths: np.ndarray | None = None  # [N] text

    @property
    def domain(self) -> np.ndarray:
        """The expert [N] that the selector picks for each picture."""
        return self.domain_probabilities.argmax(axis=1)

    def __len__(self) -> int:
        return len(self.embeddings)

    def __getitem__(self, rows: Any) -> Self:
        """The pictures at an index, slice, list or mask."""
        if isinstance(rows, int | np.integer):
            rows = [rows]
        paths = None if self.paths is None else self.paths[rows]
        return type(self)(self.embeddings[rows], self.domain_probabilities[rows], self.model_id, paths)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        paths = [part.paths for part in parts if part.paths is not None]
        return cls(
            np.concatenate([part.embeddings for part in parts]),
            np.concatenate([part.domain_probabilities for part in parts]),
            parts[0].model_id,
            np.concatenate(paths) if len(paths) == len(parts) else None,
        )

    def pooled(self, lengths: Sequence[int] | np.ndarray | None = None) -> Self:
        """Several pictures of one person as one row; every track is pooled by this.

        Each picture is weighed by its mean cosine to the others, so one that shows someone else counts for little.

        Args:
            lengths: if the rows are several tracks, one after another, each one's number of pictures.

        >>> frames = Embeddings(np.float32([[[1, 0]], [[1, 0]], [[0, 1]]]), np.ones((3, 1), np.float32))
        >>> frames.pooled().embeddings.round(2)
        array([[[1., 0.]]], dtype=float32)
        """
        counts = np.array([len(self)] if lengths is None else lengths, np.int64)
        starts, vectors = np.cumsum(counts) - counts, self.embeddings
        others = np.repeat(np.add.reduceat(vectors, starts), counts, axis=0) - vectors
        pairs = np.repeat(np.maximum(counts - 1, 1) * vectors.shape[1], counts).astype(np.float32)
        weights = np.maximum(np.einsum("nkd,nkd->n", vectors, others) / pairs, _LEAST_WEIGHT)[:, None]
        probabilities = np.add.reduceat(weights * self.domain_probabilities, starts) / np.add.reduceat(weights, starts)
        return type(self)(
            unit_length(np.add.reduceat(weights[..., None] * vectors, starts)), probabilities, self.model_id
        )

    def side_by_side(self) -> np.ndarray:
        """All experts as one unit vector [N, K * D], for symmetric comparisons where there is no probe."""
        count, experts, width = self.embeddings.shape
        return self.embeddings.reshape(count, experts * width) / np.float32(experts**0.5)

    def save(self, path: Path | str) -> None:
        arrays: dict[str, Any] = {name: value for name, value in vars(self).items() if value is not None}
        with atomic(Path(path)) as draft, draft.open("wb") as file:
            np.savez(file, format_version=FORMAT_VERSION, domain=self.domain, **arrays)

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Reads an .npz from any program. With one expert, `embeddings` may be [N, D] and `domain` left out."""
        try:
            with np.load(path) as stored:
                arrays = dict(stored)
            vectors = arrays["embeddings"].astype(np.float32, copy=False)
        except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} is not an .npz of plain arrays with one called embeddings ({error}).") from error
        check_version(Path(path), int(arrays.get("format_version", 1)), FORMAT_VERSION)
        vectors = vectors[:, None] if vectors.ndim == 2 else vectors
        if vectors.ndim != 3:
            raise InputError(f"{path}: embeddings has shape {vectors.shape}; expected [N, K, D].")
        count, experts, _ = vectors.shape
        lengths = np.sqrt(np.einsum("nkd,nkd->nk", vectors, vectors))
        if len(bad_rows := np.nonzero(~np.isfinite(lengths))[0]):
            raise InputError(f"{path}: row {bad_rows[0]} of embeddings holds NaN or infinity.")
        vectors /= np.maximum(lengths, 1e-12)[..., None]
        domain = arrays.get("domain", np.zeros(count if experts == 1 else 0))
        if domain.shape != (count,) or not np.isin(domain, range(experts)).all():
            raise InputError(f"{path}: expected domain to hold {count} numbers from 0 to {experts - 1}.")
        paths = arrays["paths"].astype(str) if "paths" in arrays else None
        if paths is not None and paths.shape != (count,):
            raise InputError(f"{path}: paths has shape {paths.shape}, but there are {count} embeddings.")
        probabilities = arrays.get("domain_probabilities")
        # `domain` is the field that the format fixes, so it wins if the two disagree.
        if probabilities is None or probabilities.shape != (count, experts) or any(probabilities.argmax(1) != domain):
            probabilities = np.eye(experts, dtype=np.float32)[domain.astype(int)]
        return cls(vectors, probabilities, str(arrays.get("model_id", "")), paths)


def similarity(probes: Embeddings, gallery: Embeddings) -> np.ndarray:
    """Cosine scores [probes, gallery], each row in its probe's own domain.

    Args:
        probes: The queries.
        gallery: What they are compared with, from the same model.

    >>> model = dldp_tf.load()
    >>> int(similarity(model.embed("person.jpg"), model.embed(["other.jpg", "person.jpg"])).argmax())
    1
    """
    mixed_models = probes.model_id and gallery.model_id and probes.model_id != gallery.model_id
    if mixed_models or probes.embeddings.shape[1:] != gallery.embeddings.shape[1:]:
        raise InputError(
            f'the probes come from model "{probes.model_id}" and the gallery from "{gallery.model_id}"; '
            "embed both with the same one."
        )
    scores = np.empty((len(probes), len(gallery)), np.float32)
    domain = probes.domain
    for expert in np.unique(domain):
        rows = domain == expert
        scores[rows] = probes.embeddings[rows, expert] @ gallery.embeddings[:, expert].T
    return scores
