"""Changes an index. New files are complete before one SQLite commit names them; what no commit names is deleted."""

import contextlib
import itertools
import logging
import shutil
import sqlite3
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from dldp_tf.errors import InputError
from dldp_tf.index import forgetting, legs
from dldp_tf.index.connection import connect, create
from dldp_tf.index.database import Database, Held, name_of
from dldp_tf.index.learning import forget_site, update_site
from dldp_tf.index.own_model import kept_model, require_model
from dldp_tf.index.people import update_people
from dldp_tf.index.segments import Segment, SegmentFiles, UnreadableIndexError
from dldp_tf.ingest.records import DATABASE_FILE, Findings, is_index
from dldp_tf.progress import progress
from dldp_tf.runtime.card import LITERT_FILE
from dldp_tf.runtime.model import Model
from dldp_tf.storage import atomic, exclusive, private_folder

EXACT_ROWS = 50_000  # once this many float32 rows have gathered, they become one segment at a byte a value
SHARDS_FOLDER = "shards"  # a bulk job's unmerged work, which may hold copies of a removed source
WAIT_SECONDS = 10.0  # for another writer: long enough for a follower to store a segment
_REBUILD_ROWS = 1024

_log = logging.getLogger(__name__)


@contextlib.contextmanager
def writing(folder: Path, model: Model | None = None, *, wait: float | None = None) -> Iterator["Writer"]:
    """The index's only writer. With the `model` of vectors to come, a missing index is started.

    It waits for another writer to end for `wait` seconds, or by default for a few.
    """
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    if not is_index(folder):
        if model is None:
            raise InputError(f"{folder} is not an index. Make one with dldp index --input.")
        if folder.exists() and (folder.is_file() or any(not path.name.startswith(".") for path in folder.iterdir())):
            raise InputError(f"{folder} exists and is not an index; name a new or empty folder.")
        private_folder(folder)
    with _turn(folder, WAIT_SECONDS if wait is None else wait), contextlib.ExitStack() as start:
        if model and not is_index(folder):
            start.enter_context(_undone_if_refused(folder, made))
            create(folder, model.model_id)
        with connect(folder, write=True) as database:
            writer = Writer(folder, database, model)
            writer.purge()  # whatever a killed writer left
            if model:
                require_model(folder, database.state().model_id, model.model_id)
                writer.keep_model(model)
            yield writer
            writer.purge()
            update_site(folder, database)
            with contextlib.suppress(UnreadableIndexError):  # Searches name a damaged segment.
                update_people(folder, database)


@contextlib.contextmanager
def _undone_if_refused(folder: Path, made: Sequence[Path]) -> Iterator[None]:
    """A new index that holds nothing yet goes again, with the folders that were `made` for it."""
    try:
        yield
    except InputError:
        with contextlib.suppress(InputError, OSError):
            with connect(folder) as database:
                used = database.value("SELECT 1 FROM sources UNION ALL SELECT 1 FROM inputs LIMIT 1")
            if not used:
                shutil.rmtree(folder / "models", ignore_errors=True)
                for path in [*folder.glob(f"{DATABASE_FILE}*"), *folder.glob(".lock")]:
                    path.unlink()
                for path in made:
                    path.rmdir()
        raise


def _turn(folder: Path, seconds: float) -> contextlib.ExitStack:
    deadline, stack = time.monotonic() + seconds, contextlib.ExitStack()
    while time.monotonic() < deadline:
        private_folder(folder)  # The writer ahead takes a new one away if it is refused.
        with contextlib.suppress(InputError):
            stack.enter_context(exclusive(folder))
            return stack
        time.sleep(0.05)
    stack.enter_context(exclusive(folder))
    return stack


class Writer:
    def __init__(self, folder: Path, database: Database, model: Model | None) -> None:
        self.folder = folder
        self.database = database
        self._model = model
        self._files = SegmentFiles(folder / "segments")

    def keep_model(self, model: Model) -> None:
        """Copies what embedding needs, so that the index outlives its model's folder and any upgrade."""
        home = kept_model(self.folder, model.model_id)
        if not home.exists():
            with atomic(home) as draft:
                draft.mkdir()
                model.card.write(draft)
                shutil.copyfile(model.folder / LITERT_FILE, draft / LITERT_FILE)
                Model(draft)  # refuses weights that are no longer the card's

    @contextlib.contextmanager
    def changing(self) -> Iterator[Database]:
        """One commit."""
        with self.database.transaction(write=True):
            yield self.database
        self._delete_unnamed()

    def store(self, batch: Findings) -> list[int]:
        """Stores the findings in one commit. Returns the ids of the new appearances."""
        with self.changing():
            return self.put(batch)

    def put(self, batch: Findings, previous: Held | None = None) -> list[int]:
        """As `store`, within a commit. A track that goes on from the `previous` segment is joined, and is not new."""
        database = self.database
        require_model(self.folder, database.state().model_id, batch.embeddings.model_id)
        self._drop_staged()
        batch = forgetting.without_forgotten(database, batch)
        earlier = []
        if not batch.continues:
            query = "SELECT id, added, path, digest FROM sources WHERE path = ?"
            earlier = [row for source in batch.sources for row in database.run(query, (name_of(source),))]
            self.drop([row[0] for row in earlier])
        named = {name_of(source): database.put_source(source, batch.resume) for source in batch.sources}
        # Reading a file again must not put off its erasure by age.
        database.run_many("UPDATE sources SET added = ? WHERE path = ? AND digest = ?", [row[1:] for row in earlier])
        new, ids, vectors = [], [], batch.embeddings.embeddings.copy()
        for position, seen in enumerate(batch.appearances):
            row = named[name_of(seen.source)]
            if previous and seen.joins and (together := legs.joined(database, previous, seen, row)):
                ids.append(self._put_instead(*together))
                vectors[position] = self._embedded(self._own_model(), ids[-1:])[0]
                continue
            alone = None if seen.trail is None else [legs.leg_of(seen, row)]
            ids.append(legs.put_legs(database, alone) if alone else database.put_appearance(row, seen))
            new.append(ids[-1])
        if ids:
            self._append(np.array(ids), vectors)
        return new

    def drop(self, source_rows: Collection[int], *, scrub: bool = False) -> None:
        """Deletes sources, within a commit. With `scrub`, no byte of them outlasts this writer."""
        if not source_rows:
            return
        self._drop_staged()
        if ids := [self._put_instead(*rest) for rest in legs.left_over(self.database, source_rows).items()]:
            self._append(np.array(ids), self._embedded(self._own_model(), ids))
        self.database.delete("sources", source_rows)
        if scrub:
            self.database.set_state(stale_pages=True)

    def erase(self, ids: Iterable[int]) -> int:
        """Erases appearances for good, and leaves the rest of their footage. Returns how many went."""
        with self.changing() as database:
            if erased := forgetting.forget(database, ids):
                self._drop_staged()
                database.set_state(stale_pages=True)
        return erased

    def rebuild(self, model: Model) -> None:
        """Embeds the stored crops again. Readers see the old vectors until the last commit."""
        with self.changing() as database:
            whole = all(map(self._is_whole, database.segments(staged=True)))
            if database.state().staged_model_id != model.model_id or not whole:
                self._drop_staged()
                database.set_state(staged_model_id=model.model_id)
        self.keep_model(model)
        staged = database.segments(staged=True)
        last, done = staged[-1].last if staged else 0, sum(segment.rows for segment in staged)
        with progress(label="rebuilding", unit="people", total=database.count(), initial=done) as bar:
            while len(ids := database.ids_after(last, _REBUILD_ROWS)):
                vectors = self._embedded(model, ids.tolist())
                with self.changing():
                    self._append(ids, vectors, staged=True)
                last = int(ids[-1])
                bar.update(len(ids))
        with self.changing():
            staged = database.segments(staged=True)
            database.swap_segments([*database.segments(), *staged], staged)
            database.set_state(model_id=model.model_id, staged_model_id=None)
            database.count_change()
        self._model = model

    def purge(self) -> None:
        """Erases from the disk what the database no longer lists. Searches already ignore it."""
        state = self.database.state()
        try:
            if state.stale_vectors:
                with self.database.transaction(write=True):
                    for segment in self.database.segments():
                        self._purge_segment(segment)
                    self.database.set_state(stale_vectors=False)
            self._delete_unnamed()
            if state.stale_pages:
                if (self.folder / SHARDS_FOLDER).exists():
                    shutil.rmtree(self.folder / SHARDS_FOLDER)
                forget_site(self.folder)
                self.database.scrub()
                with self.database.transaction(write=True):
                    self.database.set_state(stale_pages=False)
        except (OSError, sqlite3.OperationalError, InputError) as error:
            if not state.stale_pages:
                raise
            raise InputError(
                f"erasing is unfinished ({error}). Searches no longer show what was erased, but its bytes are still in "
                f"{self.folder}. Erasing needs free space of twice the index's size; run the command again."
            ) from error

    def _purge_segment(self, segment: Segment) -> None:
        kept = self.database.ids_between(segment.first, segment.last)
        if not len(kept):
            self.database.swap_segments([segment], [])
        elif len(kept) < segment.rows and self._is_whole(segment):
            self.database.swap_segments([segment], [self._files.copy(segment, kept)])
        elif len(kept) < segment.rows and (damaged := self._files.folder / segment.name).exists():
            # It stays listed, so that searches refuse to go without it.
            shutil.rmtree(damaged)
            _log.warning("%s was damaged, and is deleted. Run dldp index with --rebuild to make it again.", damaged)

    def _put_instead(self, id: int, parts: Sequence[legs.Leg]) -> int:
        """A stored vector never changes, so an appearance that gains or loses a leg takes a new id."""
        new = legs.put_legs(self.database, parts)
        self.database.run("UPDATE legs SET former_id = ? WHERE appearance = ? AND former_id ISNULL", (id, new))
        self.database.run("UPDATE members SET appearance = ? WHERE appearance = ?", (new, id))
        self.database.delete("appearances", [id])
        return new

    def _own_model(self) -> Model:
        self._model = self._model or Model(kept_model(self.folder, self.database.state().model_id))
        return self._model

    def _embedded(self, model: Model, ids: Sequence[int]) -> np.ndarray:
        """[N, K, D], from the stored crops."""
        crops = [self.database.crops(id) for id in ids]
        return model.embed([crop for group in crops for crop in group]).pooled(list(map(len, crops))).embeddings

    def _is_whole(self, segment: Segment) -> bool:
        try:
            return len(self._files.ids(segment)) == segment.rows
        except UnreadableIndexError:
            return False

    def _append(self, ids: np.ndarray, vectors: np.ndarray, *, staged: bool = False) -> None:
        """Writes new rows together with the smaller segments before them, so that there are never many."""
        latest_first = reversed(self.database.segments(staged=staged))
        exact = list(itertools.takewhile(lambda segment: segment.exact and self._is_whole(segment), latest_first))
        full = sum(segment.rows for segment in exact) + len(ids) >= EXACT_ROWS
        merged: list[Segment] = []
        rows = len(ids)
        while exact and (full or exact[0].rows <= rows):
            merged.insert(0, exact.pop(0))
            rows += merged[0].rows
        ids = np.concatenate([*map(self._files.ids, merged), ids])
        vectors = np.concatenate([*map(self._files.vectors, merged), vectors])
        # Cut at fixed counts, so that the same rows give the same bytes however they were batched.
        parts = [slice(start, start + EXACT_ROWS) for start in range(0, rows, EXACT_ROWS)]
        new = [self._files.write(ids[part], vectors[part], exact=len(ids[part]) < EXACT_ROWS) for part in parts]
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
