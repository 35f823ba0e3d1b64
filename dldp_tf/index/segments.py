"""An index's vectors: folders that never change, each with one FAISS file per expert.

A query reads only its own expert's files. At one byte a value, a scan of a million rows takes milliseconds; unlike
a graph or inverted lists it misses nothing, and a row can be filtered out or erased at no cost to the others.
"""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import faiss
import numpy as np

from dldp_tf.errors import InputError
from dldp_tf.runtime.embeddings import unit_length
from dldp_tf.storage import atomic

_SPARE_ROWS = 16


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


@dataclass(frozen=True, eq=False)
class Block:
    """A segment's content, mapped from its files or only in memory."""

    segment: Segment
    ids: np.ndarray
    experts: list[faiss.Index]

    @classmethod
    def of(cls, ids: np.ndarray, vectors: np.ndarray, *, exact: bool) -> Self:
        """From vectors [N, K, D]."""
        experts = []
        for values in map(np.ascontiguousarray, vectors.swapaxes(0, 1)):
            experts.append(faiss.index_factory(values.shape[1], "Flat" if exact else "SQ8", faiss.METRIC_INNER_PRODUCT))
            experts[-1].train(values)
            experts[-1].add(values)
        return cls._named(ids, experts, exact)

    @classmethod
    def open(cls, parent: Path, segment: Segment) -> Self:
        folder = parent / segment.name
        try:
            files = [str(folder / f"{expert}.faiss") for expert in range(segment.experts)]
            return cls(
                segment, np.load(folder / "ids.npy"), [faiss.read_index(f, faiss.IO_FLAG_MMAP_IFC) for f in files]
            )
        except (OSError, RuntimeError, ValueError, EOFError) as error:
            raise UnreadableIndexError(f"{folder} is missing or damaged; run dldp index with --rebuild.") from error

    def save(self, parent: Path) -> Segment:
        with atomic(parent / self.segment.name) as draft:
            draft.mkdir()
            np.save(draft / "ids.npy", self.ids.astype(np.int64))
            for number, expert in enumerate(self.experts):
                # Written by Python, so that a full disk is an OSError.
                (draft / f"{number}.faiss").write_bytes(faiss.serialize_index(expert).data)
        return self.segment

    def only(self, kept_ids: np.ndarray) -> Self:
        """A new block with these appearances, their values unchanged."""
        dropped = np.flatnonzero(~np.isin(self.ids, kept_ids))
        # A mapped index cannot change.
        experts = [faiss.deserialize_index(faiss.serialize_index(expert)) for expert in self.experts]
        for expert in experts:
            expert.remove_ids(dropped)  # type: ignore[arg-type]
        return self._named(kept_ids, experts, self.segment.exact)

    def vectors(self, ids: np.ndarray | None = None) -> np.ndarray:
        """[N, K, D] for the given appearances, or for all."""
        rows = np.arange(len(self.ids)) if ids is None else np.searchsorted(self.ids, ids)
        return np.stack([expert.reconstruct_batch(rows) for expert in self.experts], axis=1)

    def search(
        self, expert: int, probe: np.ndarray, count: int, allowed: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Scores and ids of the best rows for a probe [D]. Ids past the end of the mask `allowed` go by its last."""
        options = None
        if allowed is not None:
            bits = np.packbits(allowed.take(self.ids, mode="clip"), bitorder="little")
            options = faiss.SearchParameters(sel=faiss.IDSelectorBitmap(bits))  # type: ignore[call-arg, arg-type]
        (scores,), (rows,) = self.experts[expert].search(probe[None], min(count, len(self.ids)), params=options)
        return scores[rows >= 0], self.ids[rows[rows >= 0]]

    @classmethod
    def _named(cls, ids: np.ndarray, experts: list[faiss.Index], exact: bool) -> Self:
        return cls(Segment(uuid.uuid4().hex, int(ids[0]), int(ids[-1]), len(ids), len(experts), exact), ids, experts)


def vectors_of(blocks: Sequence[Block], ids: np.ndarray) -> np.ndarray:
    """[N, K, D] at unit length, in the order of `ids`."""
    owners = np.searchsorted([block.segment.last for block in blocks], ids)
    vectors = np.empty((len(ids), len(blocks[0].experts), blocks[0].experts[0].d), np.float32)
    for owner in np.unique(owners):
        vectors[owners == owner] = blocks[owner].vectors(ids[owners == owner])
    return unit_length(vectors)


def best_rows(
    blocks: Sequence[Block], expert: int, probe: np.ndarray, count: int, allowed: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The ids and vectors [N, K, D] of the rows whose `expert` is nearest to a probe [D], nearest first."""
    probe = np.ascontiguousarray(probe, np.float32)
    # More than wanted, because compressed rows can still change places once they are unit length.
    spare = 2 * count + _SPARE_ROWS
    scores, ids = map(
        np.concatenate, zip(*(block.search(expert, probe, spare, allowed) for block in blocks), strict=True)
    )
    ids = np.sort(ids[np.lexsort((ids, -scores))[:spare]])
    vectors = vectors_of(blocks, ids)
    best = np.argsort(-np.einsum("nd,d->n", vectors[:, expert], probe), kind="stable")[:count]
    return ids[best], vectors[best]


class SegmentFiles:
    """Reads and writes the segments under one folder. Files are mapped, so processes share their memory."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._open: dict[str, Block] = {}

    def keep_only(self, segments: Sequence[Segment]) -> None:
        """Lets go of all other segments, whose disk space is not freed while they are mapped."""
        opened = self._open.copy()
        self._open = {segment.name: opened[segment.name] for segment in segments if segment.name in opened}

    def block(self, segment: Segment) -> Block:
        if (block := self._open.get(segment.name)) is None:
            block = self._open[segment.name] = Block.open(self.folder, segment)
        return block

    def ids(self, segment: Segment) -> np.ndarray:
        return self.block(segment).ids

    def vectors(self, segment: Segment, ids: np.ndarray | None = None) -> np.ndarray:
        return self.block(segment).vectors(ids)

    def write(self, ids: np.ndarray, vectors: np.ndarray, *, exact: bool) -> Segment:
        return Block.of(ids, vectors, exact=exact).save(self.folder)

    def copy(self, segment: Segment, kept_ids: np.ndarray) -> Segment:
        return self.block(segment).only(kept_ids).save(self.folder)
