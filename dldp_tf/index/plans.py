"""What a user asks of an add, what is to be read for it, and what came of it."""

import dataclasses
import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from dldp_tf.detection.loading import DetectorSettings
from dldp_tf.index.database import Database, Held, at_or_below, name_of
from dldp_tf.index.writer import Writer
from dldp_tf.ingest.detectors import settings_from
from dldp_tf.ingest.inputs import InputSettings, Labels
from dldp_tf.ingest.reading import Reader
from dldp_tf.ingest.records import Coverage, Findings, InputFile
from dldp_tf.runtime.model import Model
from dldp_tf.settings import Settings
from dldp_tf.video.settings import VideoSettings


@dataclasses.dataclass(frozen=True)
class Request:
    flags: Mapping[str, Any]  # only those that were given; each file keeps its own value of the others
    reset: bool = False  # settings that are left out take their defaults instead
    restore: bool = False  # erased files may come back
    restore_people: bool = False  # and so may forgotten appearances
    older_than: float | None = None  # seconds; files that are already older are not read
    strict: bool = False  # a flag that applies to none of the files is refused

    @classmethod
    def of(cls, *settings: Settings, given: Collection[str] | None = None, **options: Any) -> Self:
        """From settings, of which only the `given` names count; by default, all."""
        flags = {name: value for part in settings for name, value in vars(part).items()}
        return cls({name: value for name, value in flags.items() if given is None or name in given}, **options)

    @property
    def kinds(self) -> InputSettings:
        return settings_from(InputSettings, self.flags)

    @property
    def labels(self) -> Labels:
        return settings_from(Labels, self.flags)

    def reader(self, model: Model) -> Reader:
        detection, video = settings_from(DetectorSettings, self.flags), settings_from(VideoSettings, self.flags)
        return Reader(model, detection, video, for_index=True)


@dataclasses.dataclass
class Added:
    """Counts of files, but for `appearances`."""

    new: int = 0
    replaced: int = 0  # read again, as their content or a flag had changed
    moved: int = 0
    relabelled: int = 0
    unchanged: int = 0
    copies: int = 0  # of files that the index holds, with the same camera and clock
    erased: int = 0  # earlier, and so left out
    forgotten: int = 0  # those of `erased` that show a forgotten person
    appearances: int = 0
    coverage: Coverage = dataclasses.field(default_factory=Coverage)

    @property
    def skipped(self) -> dict[Path, str]:
        """The files that could not be read, with the cause."""
        return self.coverage.skipped

    def summary(self, *, gaps: bool = True) -> str:
        """Without `gaps`, it leaves out the files that the index's own summary lists."""
        coverage = self.coverage if gaps else Coverage(no_clock=self.coverage.no_clock)
        counts = {name: getattr(self, name) for name in ("new", "replaced", "moved", "relabelled", "unchanged")}
        counts |= {
            "copies": self.copies,
            "erased earlier and left out (--restore adds them)": self.erased - self.forgotten,
        }
        counts |= {"forgotten earlier and left out (--restore_people adds them)": self.forgotten}
        files = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count or name == "new")
        return f"Files: {files}. Appearances added: {self.appearances:,}. {coverage.text()}".strip()


@dataclasses.dataclass
class Plan:
    """Read `to_read`, going on from `resumes`, and hand each batch to `put`. The other fields go by stored name."""

    added: Added
    to_read: list[InputFile] = dataclasses.field(default_factory=list)
    incomplete: list[InputFile] = dataclasses.field(default_factory=list)  # held, but for some unreadable pictures
    resumes: dict[Path, bytes] = dataclasses.field(default_factory=dict)
    replaced: set[bytes] = dataclasses.field(default_factory=set)
    copies: dict[bytes, list[InputFile]] = dataclasses.field(default_factory=dict)
    superseded: dict[bytes, Path] = dataclasses.field(default_factory=dict)  # a folder that turns to frames, or back
    examples: dict[tuple, InputFile] = dataclasses.field(default_factory=dict)  # one of each way to read, also if held
    _pictures: dict[bytes, Mapping[Path, bytes]] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, reader: Reader) -> Self:
        return cls(Added(coverage=reader.coverage))

    def meet(self, source: InputFile) -> None:
        frames = source.kind == "video" and source.path.is_dir()
        self.examples.setdefault((source.kind, source.settings.get("detector"), frames), source)

    def read(self, source: InputFile, pictures: Mapping[Path, bytes]) -> None:
        self.to_read.append(source)
        if pictures:
            self._pictures[name_of(source)] = pictures

    def put(self, writer: Writer, batch: Findings, previous: Held | None = None) -> list[int]:
        """Within a commit. Returns the ids of the new appearances."""
        database, names = writer.database, [name_of(source) for source in batch.sources]
        if batch.continues and (held := database.held_as(names[0])):
            # If the first part's settings were not recorded, those of the whole remain unknown.
            source = dataclasses.replace(batch.sources[0], settings=held.source.settings)
            batch = dataclasses.replace(batch, sources=[source])
        for name in self.superseded.keys() & names:
            self._supersede(writer, name)
        ids = writer.put(batch, previous)
        database.run_many("DELETE FROM copies WHERE path = ?", [(name,) for name in names])
        for name in (self._pictures.keys() | self.copies.keys()).intersection(names):
            row = database.value("SELECT id FROM sources WHERE path = ?", (name,))
            self.note_pictures(database, row, self._pictures.pop(name, {}))
            self.note_copies(database, row, self.copies.pop(name, []))
        self.added.appearances += len(ids)
        if batch.resume is None:
            replaced = len(self.replaced.intersection(names))
            self.added.replaced += replaced
            self.added.new += len(names) - replaced
        return ids

    @staticmethod
    def note_pictures(database: Database, row: int, pictures: Mapping[Path, bytes]) -> None:
        if pictures:
            database.run("DELETE FROM pictures WHERE source = ?", (row,))
            rows = [(row, os.fsencode(path), digest) for path, digest in pictures.items() if digest]
            database.run_many("INSERT INTO pictures VALUES (?, ?, ?)", rows)

    @staticmethod
    def note_copies(database: Database, row: int, copies: Iterable[InputFile]) -> None:
        query = """
            INSERT INTO copies VALUES (?1, ?2, ?3)
            ON CONFLICT DO UPDATE SET source = ?2, stamp = ?3 WHERE source != ?2 OR stamp != ?3"""
        database.run_many(query, [(name_of(copy), row, copy.stamp) for copy in copies])

    def _supersede(self, writer: Writer, name: bytes) -> None:
        folder = self.superseded.pop(name)
        condition, names = at_or_below(folder) if name == os.fsencode(folder) else ("path = ?", (os.fsencode(folder),))
        pictures_or_frames = f"{condition} AND (kind IN ('crop', 'scene') OR path = ?)"
        writer.drop([held.row for held in writer.database.held(pictures_or_frames, (*names, os.fsencode(folder)))])
