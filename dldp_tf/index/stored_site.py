"""An index's site as files. They are derived data: whatever is missing, damaged or of another version is relearned."""

import contextlib
import dataclasses
import functools
import json
import shutil
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from dldp_tf.index.segments import Block, Segment, SegmentFiles, UnreadableIndexError
from dldp_tf.site.calibration import Calibration
from dldp_tf.site.learning import Lessons
from dldp_tf.site.space import Space
from dldp_tf.storage import atomic

SITE_FOLDER = "site"
LESSONS_FILE = "lessons.npz"
FORMAT_VERSION = 1
ENTRY, VECTOR = 0, 1  # a block's two "experts"; see `Probes`
_FACTS = ("uid", "model_id", "changes", "cameras", "learned_rows")


@dataclasses.dataclass(frozen=True, eq=False)
class IndexSite:
    uid: str  # this and the next two: the index's state that it fits
    model_id: str
    changes: int
    cameras: list[str | None]  # as its space numbers them
    learned_rows: int  # the first so many rows; the others were placed later
    lessons: Lessons
    blocks: list[Block]
    learned_cameras: np.ndarray  # [learned_rows], to tell when a row is given another camera
    gone: np.ndarray  # ids in the blocks that the index no longer holds

    @property
    def last(self) -> int:
        return self.blocks[-1].segment.last

    @property
    def ids(self) -> np.ndarray:
        return np.concatenate([block.ids for block in self.blocks])

    @functools.cached_property
    def held(self) -> np.ndarray | None:
        """A mask over ids, or None if none has gone."""
        return np.isin(np.arange(self.last + 1), self.gone, invert=True) if len(self.gone) else None


def save_site(index_folder: Path, site: IndexSite) -> None:
    """Blocks first, then the one file that names them."""
    folder, lessons = index_folder / SITE_FOLDER, site.lessons
    for block in site.blocks:
        if not (folder / block.segment.name).exists():
            block.save(folder)
    facts = {name: getattr(site, name) for name in _FACTS} | {
        "segments": [dataclasses.astuple(block.segment) for block in site.blocks],
        "evidence": [lessons.repeats, lessons.sharing],
    }
    arrays: dict[str, Any] = vars(lessons.space) | vars(lessons.calibration)
    with atomic(folder / LESSONS_FILE) as draft:
        np.savez(
            draft,
            format_version=FORMAT_VERSION,
            facts=json.dumps(facts),
            learned_cameras=site.learned_cameras,
            gone=site.gone,
            **arrays,
        )
    for path in set(folder.iterdir()) - {folder / block.segment.name for block in site.blocks}:
        if path.is_dir():
            shutil.rmtree(path)


def load_site(files: SegmentFiles) -> IndexSite | None:
    """From the folder of `files`, which keeps the blocks mapped from one call to the next."""
    unusable = (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, UnreadableIndexError)
    with contextlib.suppress(*unusable), (files.folder / LESSONS_FILE).open("rb") as file, np.load(file) as stored:
        if stored["format_version"] == FORMAT_VERSION:
            facts = json.loads(str(stored["facts"]))
            segments = [Segment(*fields) for fields in facts.pop("segments")]
            files.keep_only(segments)
            return IndexSite(
                lessons=Lessons(_filled(Space, stored), _filled(Calibration, stored), *facts.pop("evidence")),
                blocks=list(map(files.block, segments)),
                learned_cameras=stored["learned_cameras"],
                gone=stored["gone"],
                **facts,
            )
    files.keep_only([])
    return None


def _filled(kind: Any, stored: Any) -> Any:
    return kind(*(stored[field.name] for field in dataclasses.fields(kind)))
