"""Keeps an index's site in step with its rows. Writers store it; a reader makes up in memory what is missing."""

import contextlib
import dataclasses
import logging
import shutil
import threading
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dldp_tf.index.database import Columns, Database
from dldp_tf.index.filters import Filters
from dldp_tf.index.segments import Block, SegmentFiles, UnreadableIndexError
from dldp_tf.index.stored_site import LESSONS_FILE, SITE_FOLDER, IndexSite, load_site, save_site
from dldp_tf.ingest.records import KINDS
from dldp_tf.site.learning import FEWEST_ROWS, Lessons, learn, site_vectors
from dldp_tf.site.neighbours import EXACT_ROWS, blocks
from dldp_tf.site.sightings import Sightings, common_vectors

BLOCK_ROWS = 50_000  # a full block takes one byte a value, as the index's own segments do
_RECENT_ROWS = 1500  # new rows are averaged with so many before them
# The share of rows that may come or go before all is learned again. So learning costs each row a fixed time.
_DRIFT = 0.01
_DRIFT_WHEN_LARGE = 0.05

_log = logging.getLogger(__name__)


def update_site(folder: Path, database: Database) -> None:
    """Learns the site, or only places the new rows if little has changed. The caller holds the write lock."""
    stored = _fitting(load_site(SegmentFiles(folder / SITE_FOLDER)), database)
    try:
        site = _without_gone(stored, database) if stored and not _relabelled(stored, database) else None
        site = (
            _extended(site, folder, database)
            if site and not _has_drifted(site, database)
            else _learned(folder, database)
        )
    except UnreadableIndexError:
        site = None  # Searches name the damaged segment.
    if site is None:
        forget_site(folder)
    elif site is not stored:
        save_site(folder, site)


def forget_site(folder: Path) -> None:
    """Deletes all that was learned, in which every row has had a part."""
    (folder / SITE_FOLDER / LESSONS_FILE).unlink(missing_ok=True)
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(folder / SITE_FOLDER)


class SiteCache:
    """A reader's site. Safe to call from several threads."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files = SegmentFiles(folder / SITE_FOLDER)
        self._lock = threading.Lock()
        self._site: IndexSite | None = None
        self._key: tuple[str, object] = ("", None)

    def current(self, database: Database) -> IndexSite | None:
        """The site for exactly this snapshot's rows; None if they are too few, or too many to learn from just now."""
        with self._lock:
            key = self._key_of(database)
            if key != self._key:
                self._site, self._key = self._brought_up_to_date(database, key[1] != self._key[1]), key
            return self._site

    def release(self, database: Database) -> None:
        """Lets go of a site that may hold erased rows."""
        with self._lock:
            if self._key_of(database)[1] != self._key[1]:
                self._site, self._key = None, ("", None)
                self._files.keep_only([])

    def _key_of(self, database: Database) -> tuple[str, object]:
        """The first part changes with any write, and the second with any but an append."""
        state, file = database.state(), None
        with contextlib.suppress(OSError):
            status = (self._files.folder / LESSONS_FILE).stat()
            file = status.st_ino, status.st_mtime_ns
        return state.revision, (state.uid, state.model_id, state.changes, file)

    def _brought_up_to_date(self, database: Database, reload: bool) -> IndexSite | None:
        site = _fitting(load_site(self._files), database) if reload or not self._site else self._site
        segments = database.segments()
        rows = sum(segment.rows for segment in segments)
        # While a long add is under way, most rows may be newer than the site.
        if site and rows - site.learned_rows <= min(site.learned_rows, BLOCK_ROWS):
            return _extended(_without_gone(site, database), self._folder, database)
        if rows > EXACT_ROWS:
            _log.warning("%s has yet to learn its site, so the plain model ranks. Run dldp index on it.", self._folder)
            return None
        return _learned(self._folder, database)


def _fitting(site: IndexSite | None, database: Database) -> IndexSite | None:
    state = database.state()
    return site if site and (site.uid, site.model_id) == (state.uid, state.model_id) else None


def _relabelled(site: IndexSite, database: Database) -> bool:
    if site.changes == database.state().changes:
        return False
    columns = database.columns()
    _, learned, held = np.intersect1d(site.ids[: site.learned_rows], columns.id, True, return_indices=True)
    return bool((_camera_numbers(columns, site.cameras)[held] != site.learned_cameras[learned]).any())


def _without_gone(site: IndexSite, database: Database) -> IndexSite:
    changes, segments = database.state().changes, database.segments()
    # A reader's snapshot may be older than the site.
    if changes == site.changes and segments and site.last <= max([segments[-1].last, *site.gone[-1:]]):
        return site
    return dataclasses.replace(site, changes=changes, gone=np.setdiff1d(site.ids, database.ids_within(Filters()), True))


def _has_drifted(site: IndexSite, database: Database) -> bool:
    rows = site.learned_rows
    placed = sum(len(block.ids) for block in site.blocks) - rows
    drift = placed + len(site.gone) + len(database.ids_after(site.last, rows))
    return drift > rows * (_DRIFT if rows <= EXACT_ROWS else _DRIFT_WHEN_LARGE)


def _learned(folder: Path, database: Database) -> IndexSite | None:
    columns, state = database.columns(), database.state()
    if len(columns.id) < FEWEST_ROWS:
        return None
    cameras = [[*columns.cameras, None][number] for number in np.unique(columns.camera)]
    ids, sightings = columns.id, _sightings(folder, database, columns, cameras)
    del columns
    if len(ids) > EXACT_ROWS:
        _log.info("Learning the site from %s appearances.", f"{len(ids):,}")
    if not (learned := learn(sightings)):
        return None
    lessons, vectors = learned
    made = list(_blocks(ids, lessons, sightings.vectors, vectors))
    return IndexSite(
        state.uid, state.model_id, state.changes, cameras, len(ids), lessons, made, sightings.cameras, ids[:0]
    )


def _extended(site: IndexSite, folder: Path, database: Database) -> IndexSite:
    """With the rows that have come since. The last few placed are placed again, so that blocks stay few."""
    if not len(database.ids_after(site.last, 1)):
        return site
    ids, kept = site.ids, site.blocks
    if len(ids) > site.learned_rows and len(kept[-1].ids) < _RECENT_ROWS:
        ids, kept = ids[: -len(kept[-1].ids)], kept[:-1]
    columns = database.columns(after=int(ids[-_RECENT_ROWS:][0]) - 1)
    sightings, lessons = _sightings(folder, database, columns, site.cameras), site.lessons
    vectors, new = site_vectors(lessons.space, sightings, lessons.repeats, lessons.sharing), columns.id > ids[-1]
    made = _blocks(columns.id[new], lessons, sightings.vectors[new], vectors[new])
    return dataclasses.replace(site, blocks=[*kept, *made], gone=site.gone[site.gone <= ids[-1]])


def _blocks(ids: np.ndarray, lessons: Lessons, common: np.ndarray, vectors: np.ndarray) -> Iterator[Block]:
    for rows in blocks(len(ids), BLOCK_ROWS):
        both = np.stack([lessons.space(common[rows]), vectors[rows]], axis=1)
        yield Block.of(ids[rows], both, exact=len(both) < BLOCK_ROWS)


def _sightings(folder: Path, database: Database, columns: Columns, cameras: list[str | None]) -> Sightings:
    ids = columns.id
    vectors = np.empty((0, 0), np.float32)
    for segment in database.segments():
        first, end = np.searchsorted(ids, [segment.first, segment.last + 1])
        if first < end:
            block = Block.open(folder / "segments", segment)  # mapped for this turn only, to save memory
            if not len(vectors):
                # Half precision is finer than a large index's own.
                vectors = np.empty((len(ids), block.experts[0].d), np.float16 if len(ids) > BLOCK_ROWS else np.float32)
            for rows in blocks(end - first, 4096):
                vectors[first:end][rows] = common_vectors(block.vectors(ids[first:end][rows]))
    framed = np.isin(columns.kind, [KINDS.index("scene"), KINDS.index("video")])
    times = np.nan_to_num([columns.first_time, columns.last_time])
    spans = np.column_stack([np.where(framed, columns.source, np.nan), *times])
    return Sightings(vectors, _camera_numbers(columns, cameras), spans)


def _camera_numbers(columns: Columns, cameras: list[str | None]) -> np.ndarray:
    """Each row's place among a site's cameras, or one past them."""
    numbers = {name: number for number, name in enumerate(cameras)}
    return np.array([numbers.get(name, len(cameras)) for name in [*columns.cameras, None]], np.int32)[columns.camera]
