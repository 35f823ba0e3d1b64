"""Changes an index. New files are complete before one SQLite commit names them; what no commit names is deleted."""

import contextlib
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from dldp_tf.errors import InputError
from dldp_tf.index import database
from dldp_tf.index.database import Database
from dldp_tf.index.own_model import kept_model, require_model
from dldp_tf.index.segments import Segment, SegmentFiles
from dldp_tf.ingest.inputs import real_path
from dldp_tf.ingest.records import Findings, is_index
from dldp_tf.progress import progress
from dldp_tf.runtime.card import LITERT_FILE
from dldp_tf.runtime.embeddings import unit_length
from dldp_tf.runtime.model import Model
from dldp_tf.storage import atomic, exclusive

EXACT_ROWS = 50_000  # once this many float32 rows have gathered, they become one segment at a byte a value
SHARDS_FOLDER = "shards"  # a bulk job's unmerged work, which may hold copies of a removed source
_REBUILD_ROWS = 1024


@contextlib.contextmanager
def writing(folder: Path, model: Model | None = None, *, shard: bool = False) -> Iterator["Writer"]:
    """The index's only writer. With the `model` of vectors to come, a missing index is started.

    A shard is an index on its way into another, so it stays exact and keeps no copy of the model.
    """
    if not is_index(folder):
        if model is None:
            raise InputError(f"{folder} is not an index. Make one with dldp index --input.")
        if folder.exists() and (folder.is_file() or any(not path.name.startswith(".") for path in folder.iterdir())):
            raise InputError(f"{folder} exists and is not an index; name a new or empty folder.")
    with exclusive(folder):
        if model and not is_index(folder):
            database.create(folder, model.model_id)
        with database.connect(folder) as connected:
            writer = Writer(folder, connected, compress=not shard)
            writer.purge()  # whatever a killed writer left
            if model:
                require_model(folder, connected.state().model_id, model.model_id)
                if not shard:
                    writer.keep_model(model)
            yield writer
            writer.purge()


class Writer:
    def __init__(self, folder: Path, connected: Database, *, compress: bool) -> None:
        self.folder = folder
        self.database = connected
        self._files = SegmentFiles(folder / "segments")
        self._exact_rows = EXACT_ROWS if compress else np.iinfo(np.int64).max

    def keep_model(self, model: Model) -> None:
        """Copies what embedding needs, so that the index outlives its model's folder and any upgrade."""
        home = kept_model(self.folder, model.model_id)
        if not home.exists():
            with atomic(home) as draft:
                draft.mkdir()
                model.card.write(draft)
                shutil.copyfile(model.folder / LITERT_FILE, draft / LITERT_FILE)
                Model(draft)  # refuses weights that are no longer the card's

    def store(self, batch: Findings) -> None:
        require_model(self.folder, self.database.state().model_id, batch.embeddings.model_id)
        with self.database.transaction(write=True):
            self._drop_staged()
            if not batch.continues:
                for source in batch.sources:
                    self.database.delete_source(source.path)
            rows = {source.path: self.database.put_source(source, batch.resume) for source in batch.sources}
            ids = [self.database.put_appearance(rows[seen.source.path], seen) for seen in batch.appearances]
            if ids:
                self._append(np.array(ids), batch.embeddings.embeddings)
        self._delete_unnamed()

    def remove(self, paths: Iterable[Path]) -> int:
        """Deletes the sources at or below each path, and returns their number."""
        removed = 0
        with self.database.transaction(write=True):
            for path in paths:
                # A link inside an added folder is stored under its own name, not its target's.
                spellings = {path.absolute(), real_path(path), path.resolve()}
                if not (count := sum(self.database.delete_source(name, and_below=True) for name in spellings)):
                    raise InputError(f"{self.folder} holds nothing from {path}; nothing was removed.")
                removed += count
            self._drop_staged()
            self.database.set_state(stale_pages=True)
        return removed

    def rebuild(self, model: Model) -> None:
        """Embeds the stored crops again. Readers see the old vectors until the last commit."""
        with self.database.transaction(write=True):
            if self.database.state().staged_model_id != model.model_id:
                self._drop_staged()
                self.database.set_state(staged_model_id=model.model_id)
        self.keep_model(model)
        staged = self.database.segments(staged=True)
        last, done = staged[-1].last if staged else 0, sum(segment.rows for segment in staged)
        with progress(label="rebuilding", unit="people", total=self.database.count(), initial=done) as bar:
            while len(ids := self.database.ids_after(last, _REBUILD_ROWS)):
                crops = [self.database.crops(id) for id in ids]
                vectors = model.embed([crop for group in crops for crop in group]).embeddings
                starts = np.cumsum([0, *map(len, crops[:-1])])
                with self.database.transaction(write=True):
                    self._append(ids, unit_length(np.add.reduceat(vectors, starts)), staged=True)
                self._delete_unnamed()
                last = int(ids[-1])
                bar.update(len(ids))
        with self.database.transaction(write=True):
            staged = self.database.segments(staged=True)
            self.database.swap_segments([*self.database.segments(), *staged], staged)
            self.database.set_state(model_id=model.model_id, staged_model_id=None)

    def purge(self) -> None:
        """Erases from the disk what the database no longer lists. Searches already ignore it."""
        state = self.database.state()
        if state.stale_vectors:
            with self.database.transaction(write=True):
                for segment in self.database.segments():
                    if len(kept := self.database.ids_between(segment.first, segment.last)) < segment.rows:
                        self.database.swap_segments([segment], [self._files.copy(segment, kept)] if len(kept) else [])
                self.database.set_state(stale_vectors=False)
        self._delete_unnamed()
        if state.stale_pages:
            shutil.rmtree(self.folder / SHARDS_FOLDER, ignore_errors=True)
            self.database.scrub()
            self.database.set_state(stale_pages=False)

    def _append(self, ids: np.ndarray, vectors: np.ndarray, *, staged: bool = False) -> None:
        """Writes new rows together with the smaller segments before them, so that there are never many."""
        exact = [segment for segment in self.database.segments(staged=staged) if segment.exact]
        full = sum(segment.rows for segment in exact) + len(ids) >= self._exact_rows
        merged: list[Segment] = []
        rows = len(ids)
        while exact and (full or exact[-1].rows <= rows):
            merged.insert(0, exact.pop())
            rows += merged[0].rows
        ids = np.concatenate([*map(self._files.ids, merged), ids])
        vectors = np.concatenate([*map(self._files.vectors, merged), vectors])
        # Cut at fixed counts, so that the same rows give the same bytes however they were batched.
        parts = [slice(start, start + self._exact_rows) for start in range(0, rows, self._exact_rows)]
        new = [self._files.write(ids[part], vectors[part], exact=len(ids[part]) < self._exact_rows) for part in parts]
        self.database.swap_segments(merged, new, staged=staged)

    def _drop_staged(self) -> None:
        """An interrupted rebuild no longer fits once the index changes."""
        self.database.swap_segments(self.database.segments(staged=True), [])
        self.database.set_state(staged_model_id=None)

    def _delete_unnamed(self) -> None:
        self._files.keep_only([])
        state = self.database.state()
        segments = [*self.database.segments(), *self.database.segments(staged=True)]
        named = {self._files.folder / segment.name for segment in segments}
        named |= {kept_model(self.folder, model_id) for model_id in (state.model_id, state.staged_model_id) if model_id}
        for pattern in ("segments/*", "models/*", ".partial-*"):
            for path in set(self.folder.glob(pattern)) - named:
                if path.is_dir():
                    shutil.rmtree(path)
