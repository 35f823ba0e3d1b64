"""An index's vectors: folders that never change, each with one FAISS file per expert.

A query reads only its own expert's files. At one byte a value, a scan of a million rows takes milliseconds; unlike
a graph or inverted lists it misses nothing, and a row can be filtered out or erased at no cost to the others.
"""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import faiss
import numpy as np

from dldp_tf.errors import InputError
from dldp_tf.storage import atomic


class UnreadableIndexError(InputError):
    """An index's file is missing or damaged, or has just been replaced."""


@dataclass(frozen=True)
class Segment:
    """The vectors of the appearances from `first` to `last`."""

    name: str
    first: int
    last: int
    rows: int
    experts: int
    exact: bool  # float32; otherwise one byte a value


class SegmentFiles:
    """Reads and writes the segments under one folder. Files are mapped, so processes share their memory."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._open: dict[str, tuple[np.ndarray, list[faiss.Index]]] = {}

    def keep_only(self, segments: Sequence[Segment]) -> None:
        """Lets go of all other segments, whose disk space is not freed while they are mapped."""
        opened = self._open.copy()
        self._open = {segment.name: opened[segment.name] for segment in segments if segment.name in opened}

    def ids(self, segment: Segment) -> np.ndarray:
        return self._load(segment)[0]

    def vectors(self, segment: Segment, ids: np.ndarray | None = None) -> np.ndarray:
        """[N, K, D] for the given appearances, or for all."""
        stored_ids, experts = self._load(segment)
        if ids is None:
            return np.stack([expert.reconstruct_n(0, segment.rows) for expert in experts], axis=1)
        rows = np.searchsorted(stored_ids, ids)
        return np.stack([expert.reconstruct_batch(rows) for expert in experts], axis=1)

    def search(
        self, segment: Segment, expert: int, probe: np.ndarray, count: int, allowed: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Scores and ids of the best rows for a probe [D]. `allowed` is a mask over all ids."""
        ids, experts = self._load(segment)
        options = None
        if allowed is not None:
            bits = np.packbits(allowed[ids], bitorder="little")
            options = faiss.SearchParameters(sel=faiss.IDSelectorBitmap(bits))  # type: ignore[call-arg, arg-type]
        (scores,), (rows,) = experts[expert].search(probe[None], min(count, segment.rows), params=options)
        return scores[rows >= 0], ids[rows[rows >= 0]]

    def write(self, ids: np.ndarray, vectors: np.ndarray, *, exact: bool) -> Segment:
        def build(expert: int) -> faiss.Index:
            values = np.ascontiguousarray(vectors[:, expert])
            width = values.shape[1]
            index = faiss.index_factory(width, "Flat" if exact else "SQ8", faiss.METRIC_INNER_PRODUCT)
            index.train(values)
            index.add(values)
            return index

        return self._save(ids, vectors.shape[1], build, exact)

    def copy(self, segment: Segment, kept_ids: np.ndarray) -> Segment:
        """A new segment with only these appearances, their values unchanged."""
        ids, experts = self._load(segment)
        dropped = np.flatnonzero(~np.isin(ids, kept_ids))

        def build(expert: int) -> faiss.Index:
            index = faiss.deserialize_index(faiss.serialize_index(experts[expert]))  # A mapped one cannot change.
            index.remove_ids(dropped)  # type: ignore[arg-type]
            return index

        return self._save(kept_ids, len(experts), build, segment.exact)

    def _save(self, ids: np.ndarray, experts: int, build: Callable[[int], faiss.Index], exact: bool) -> Segment:
        segment = Segment(uuid.uuid4().hex, int(ids[0]), int(ids[-1]), len(ids), experts, exact)
        with atomic(self.folder / segment.name) as draft:
            draft.mkdir()
            np.save(draft / "ids.npy", ids.astype(np.int64))
            for expert in range(experts):
                # Written by Python, so that a full disk is an OSError.
                (draft / f"{expert}.faiss").write_bytes(faiss.serialize_index(build(expert)).data)
        return segment

    def _load(self, segment: Segment) -> tuple[np.ndarray, list[faiss.Index]]:
        if (loaded := self._open.get(segment.name)) is None:
            folder = self.folder / segment.name
            try:
                ids = np.load(folder / "ids.npy")
                files = [str(folder / f"{expert}.faiss") for expert in range(segment.experts)]
                loaded = self._open[segment.name] = ids, [faiss.read_index(f, faiss.IO_FLAG_MMAP_IFC) for f in files]
            except (OSError, RuntimeError, ValueError, EOFError) as error:
                raise UnreadableIndexError(f"{folder} is missing or damaged; run dldp index with --rebuild.") from error
        return loaded
