"""Decides what each listed file is to an index: new, changed, moved, a copy, erased, or to be left alone."""

import dataclasses
import functools
import json
import logging
import math
import os
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from dldp_tf.detection.loading import BUILT_IN
from dldp_tf.errors import InputError
from dldp_tf.index import forgetting, removing
from dldp_tf.index.database import Held, as_path, at_or_below, name_of
from dldp_tf.index.folders import remembered_flags
from dldp_tf.index.identity import fingerprinted, frames_in, has_grown_from, is_in_place, pass_to_copy
from dldp_tf.index.plans import Plan, Request
from dldp_tf.index.writer import Writer
from dldp_tf.ingest import inputs
from dldp_tf.ingest.inputs import Labels
from dldp_tf.ingest.reading import Reader, open_source
from dldp_tf.ingest.records import InputFile, printable
from dldp_tf.progress import progress

_PICTURES = ("crop", "scene")
_DETECTOR_DIGEST = "detector_digest"
_MOST_TWINS = 32  # a still camera can take the same picture any number of times

_log = logging.getLogger(__name__)


def planned(writer: Writer, sources: Sequence[InputFile], reader: Reader, request: Request) -> Plan:
    """Finds what must be read, and brings the names, cameras and clocks of all else up to date, within a commit."""
    return _Planner(writer, reader, request).plan(sources)


class _Planner:
    def __init__(self, writer: Writer, reader: Reader, request: Request) -> None:
        self._writer, self._database, self._reader, self._request = writer, writer.database, reader, request
        self._plan = Plan.of(reader)
        self._added = self._plan.added
        self._remembered = remembered_flags(self._database)
        self._settings = Request.of(reader.detection, reader.video, given=request.flags).flags
        self._any_erased = self._database.value("SELECT 1 FROM erased_files UNION ALL SELECT 1 FROM forgotten LIMIT 1")
        self._unreadable = {as_path(n) for (n,) in self._database.run("SELECT path FROM unread WHERE cause NOTNULL")}
        self._inherited = functools.cache(self._flags_in)
        self._whole_video = functools.cache(self._video_around)
        self._listed: set[bytes] = set()
        self._tables: set[Path | None] = set()
        self._outdated: dict[int, Held] = {}  # whose path now holds other content
        self._settled: set[int] = set()
        self._coming: dict[bytes, list[InputFile]] = {}  # to be read, by digest
        self._unknown = 0

    def plan(self, sources: Sequence[InputFile]) -> Plan:
        named = {name_of(source): source for source in map(self._as_held, sources)}
        self._listed, self._tables = set(named), {source.table for source in sources}
        look_up = functools.partial(fingerprinted, self._database)
        with progress(named.values(), label="comparing", unit="files") as listed:
            known = [found for source in listed if (found := self._reader.attempt(look_up, source))]
        strangers = [(source, held) for source, held in known if not self._is_at_home(source, held)]
        # Moves come first, since a recorder that rotates its files gives each the name of another.
        strangers = [(source, held) for source, held in strangers if not self._has_moved_here(source)]
        if self._request.restore:
            strangers = [(source if held else self._as_erased(source), held) for source, held in strangers]
        for source, held in strangers:
            self._reader.attempt(functools.partial(self._admit, held=held), source)
        # What is left was overwritten by something that needs no reading.
        self._writer.drop([held.row for held in self._outdated.values() if not pass_to_copy(self._database, held)])
        if self._unknown:
            _log.info(f"Files to read again, as the index has no record of these flags for them: {self._unknown:,}.")
        return self._plan

    def _as_held(self, source: InputFile) -> InputFile:
        """Pictures that were added as the frames of a video stay that video."""
        if source.kind in _PICTURES and (folder := self._whole_video(source.path.parent)):
            if not (self._request.flags.get("scenes") or "frames" in self._request.flags):
                start = Labels(start=self._request.flags.get("start")).start_of(folder)
                return InputFile(folder, "video", source.camera, start)
            self._plan.superseded[name_of(source)] = folder
        return source

    def _video_around(self, folder: Path) -> Path | None:
        held = self._database.held_as(os.fsencode(folder))
        if (held and held.source.kind == "video") or self._remembered.get(folder, {}).get("frames"):
            return folder
        return None if folder == folder.parent else self._whole_video(folder.parent)

    def _flags_in(self, folder: Path) -> dict[str, Any]:
        outer = {} if folder == folder.parent else self._inherited(folder.parent)
        return outer | self._remembered.get(folder, {})

    def _is_at_home(self, source: InputFile, held: Held | None) -> bool:
        if held and held.source.digest == source.digest:
            relabelled = self._relabelled(held.source, source)
            if not self._keep(held, source):
                self._added.relabelled += relabelled
                self._added.unchanged += not relabelled
            return True
        if held:
            self._outdated[held.row] = held
        return False

    def _has_moved_here(self, source: InputFile) -> bool:
        if not (twins := self._twins(source)) or self._erasures(source, same_place=True):
            return False
        source = self._labelled(source)
        if not (gone := [twin for twin in twins if twin.row not in self._settled and self._has_left(twin)]):
            return False
        twin = max(gone, key=lambda twin: (twin.source.camera == source.camera, _shared_ending(twin.source, source)))
        if twin.source.camera != source.camera and self._erasures(source):
            return False
        if occupant := self._database.held_as(name_of(source)):
            self._database.run("UPDATE sources SET path = ? WHERE id = ?", (b"\0%d" % occupant.row, occupant.row))
        self._outdated.pop(twin.row, None)
        self._database.run("DELETE FROM copies WHERE path = ?", (name_of(source),))
        self._added.moved += not self._keep(twin, source)
        self._plan.note_pictures(self._database, twin.row, self._pictures_of(source))
        return True

    def _admit(self, source: InputFile, held: Held | None) -> None:
        """Content that the index does not hold under this name."""
        held = held if held and held.row in self._outdated else None
        source = self._as_new(source, held)
        self._plan.meet(source)
        pictures = self._pictures_of(source)
        if self._any_erased:
            if self._is_kept_out(source):
                self._count_kept_out(source, [source.digest])
                return
            if source.kind == "tracklet" and pictures:
                digests, pictures = pictures.values(), self._allowed(source, pictures)
                if not pictures:
                    self._count_kept_out(source, digests)
                    return
                source = dataclasses.replace(source, path=next(iter(pictures)), pictures=tuple(pictures))
        if self._is_copy(source):
            self._added.copies += 1
        elif self._is_too_old(source):
            removing.remember_too_old(self._database, source)
            self._added.erased += 1
        else:
            if held and self._outdated.pop(held.row) and not pass_to_copy(self._database, held):
                self._plan.replaced.add(name_of(source))
            if source.kind == "video" and source.path.is_dir():
                condition, names = at_or_below(source.path)
                if self._database.value(f"SELECT 1 FROM sources WHERE {condition}", names):
                    self._plan.superseded[name_of(source)] = source.path
            self._coming.setdefault(source.digest, []).append(source)
            self._plan.read(source, pictures)

    def _keep(self, held: Held, listed: InputFile) -> bool:
        """Brings a held source up to date. Returns whether that takes reading it."""
        self._settled.add(held.row)
        old = held.source
        new = dataclasses.replace(
            listed,
            kind=old.kind,
            camera=old.camera if listed.camera is None else listed.camera,
            start=old.start if listed.start is None else listed.start,
            duration=old.duration,
            settings=old.settings,
            cut_short=old.cut_short,
        )
        resume = held.resume
        if self._request.restore_people:
            allowed = forgetting.allow_back(self._database, new)
            # Letting them back into a copy has marked this file too.
            resume = b"" if allowed else self._database.value("SELECT resume FROM sources WHERE id = ?", (held.row,))
        if (new, resume) != (old, held.resume):
            self._database.put_source(new, resume, row=held.row)
            if self._relabelled(old, new):
                self._database.count_change()
        wanted = self._with_flags(dataclasses.replace(new, kind=self._kind(listed, old)), old.settings)
        self._plan.meet(wanted)
        if resume == b"" or self._reads_otherwise(old, wanted):
            if self._any_erased and forgetting.is_forgotten_whole(self._database, wanted):
                return False
            self._plan.replaced.add(name_of(new))
            self._plan.read(dataclasses.replace(wanted, cut_short=None), self._pictures_of(new))
        elif resume:
            self._plan.read(new, self._pictures_of(new))
            self._plan.resumes[new.path] = resume
        else:
            self._skip_again(held.row, new)
            return False
        return True

    def _skip_again(self, row: int, source: InputFile) -> None:
        """The pictures that a held tracklet or folder of frames lacks, under whatever names they have now."""
        if not (source.pictures or (source.kind == "video" and self._unreadable and source.path.is_dir())):
            return
        files = source.pictures or frames_in(source.path)
        suspects = {file for file in files if file in self._unreadable or not file.is_file()}
        query = "SELECT path, digest FROM pictures JOIN unread USING (path) WHERE source = ? AND cause NOTNULL"
        if renamed := {digest for name, digest in self._database.run(query, (row,)) if as_path(name) not in files}:
            suspects |= {file for file, digest in self._pictures_of(source).items() if digest in renamed}
        if suspects:
            self._reader.check_pictures(sorted(suspects))
            self._plan.incomplete.append(source)

    def _as_erased(self, listed: InputFile) -> InputFile:
        """With the kind, labels and settings that it had when it was erased, unless others are given."""
        labelled, flags, name = self._labelled(listed), self._request.flags, printable(listed.path)
        own = self._erasures(labelled, same_place=True)
        if not (rows := own or self._erasures(labelled)):
            return listed
        camera, start, kind, settings = removing.reading_of(self._database, rows[-1])
        source = listed
        if not listed.table and (own or (len(rows) == 1 and labelled.camera in (None, camera))):
            start = start if listed.start is None else listed.start
            source = dataclasses.replace(source, camera=listed.camera or camera, start=start)
        if listed.kind in _PICTURES and "scenes" not in flags:
            if kind == "video" and "frames" not in flags:
                raise InputError(f"{name} was a frame of a video when it was erased; give --frames, or --noframes.")
            source = dataclasses.replace(source, kind=kind) if kind in _PICTURES else source
        if self._request.reset or source.kind not in ("scene", "video"):
            return source
        if (detector := settings.pop("detector", None)) in BUILT_IN:
            settings["detector"] = detector
        elif detector and "detector" not in flags:
            inherited = self._as_new(source, None).settings.get("detector", "")
            if removing.concealed(inherited) != detector:
                raise InputError(f"{name} had a --detector whose path was erased too; give it again, or --reset.")
        return dataclasses.replace(source, settings=settings)

    def _kind(self, listed: InputFile, old: InputFile | None) -> Any:
        if listed.kind not in _PICTURES or "scenes" in self._request.flags:
            return listed.kind
        if old and old.kind in _PICTURES:
            return old.kind
        return "scene" if self._inherited(listed.path.parent).get("scenes") else listed.kind

    def _with_flags(self, source: InputFile, kept: Any) -> InputFile:
        """With all of its settings: those given, else those `kept`, else the defaults."""
        if source.kind not in ("scene", "video"):
            return dataclasses.replace(source, settings={}) if source.settings else source
        settings = {} if self._request.reset else dict(kept)
        if "detector" in self._settings:
            settings.pop(_DETECTOR_DIGEST, None)
        settled = self._reader.settings_of(dataclasses.replace(source, settings={**settings, **self._settings}))
        return dataclasses.replace(source, settings=json.loads(json.dumps(settled)))

    def _reads_otherwise(self, old: InputFile, wanted: InputFile) -> bool:
        """A setting that was not recorded may have been anything, so it counts as changed only if it is given."""
        changed = {name for name, value in wanted.settings.items() if old.settings.get(name, value) != value}
        unknown = wanted.settings.keys() - old.settings.keys()
        if old.kind != wanted.kind or changed:
            return True
        asked = bool(unknown if self._request.reset else unknown & self._settings.keys())
        self._unknown += asked
        return asked

    def _labelled(self, source: InputFile) -> InputFile:
        """With the camera and the pattern of the clock that its folder was given earlier."""
        flags = {} if source.table else self._inherited(source.path if source.kind == "video" else source.path.parent)
        if source.camera is None and flags.get("camera"):
            source = dataclasses.replace(source, camera=flags["camera"])
        if source.start is None and flags.get("start"):
            source = dataclasses.replace(source, start=Labels(start=flags["start"]).start_of(source.path))
        return source

    def _as_new(self, listed: InputFile, held: Held | None) -> InputFile:
        """New content takes its flags from the file that it replaces, or else from its folder."""
        if held is None:
            kept = dict(self._inherited(listed.path if listed.kind == "video" else listed.path.parent))
            if listed.kind == "video" and Path(kept.get("detector", "")).is_file():
                del kept["detector"]  # Those are another video's boxes.
            source, kind = self._labelled(listed), self._kind(listed, None)
            source = source if kind == source.kind else dataclasses.replace(source, kind=kind)
            return self._with_flags(source, kept | dict(listed.settings))
        old = held.source
        source = dataclasses.replace(listed, kind=self._kind(listed, old), camera=listed.camera or old.camera)
        source = self._labelled(source)
        if source.start is None and old.start is not None:
            if has_grown_from(source, old.tail):
                source = dataclasses.replace(source, start=old.start)
            else:
                _log.warning("%s has new content, so it has lost its clock; give --start.", printable(source.path))
        return self._with_flags(source, old.settings)

    def _twins(self, source: InputFile) -> list[Held]:
        """Held sources with the same content."""
        condition = f"digest = ? AND (kind = 'tracklet') = ? ORDER BY start IS ? DESC, id LIMIT {_MOST_TWINS}"
        return [*self._database.held(condition, (source.digest, source.kind == "tracklet", source.start))]

    def _has_left(self, twin: Held) -> bool:
        table = twin.source.table if twin.source.tracklet else None
        if table and (not table.exists() or (table in self._tables and name_of(twin.source) not in self._listed)):
            return True
        return twin.row in self._outdated or (twin.source.path.is_absolute() and not is_in_place(twin.source))

    def _is_copy(self, source: InputFile) -> bool:
        """The same content is one source, unless it is said to be of another camera or time."""
        for twin in self._twins(source):
            link = source.path.exists() and twin.source.path.exists() and source.path.samefile(twin.source.path)
            if twin.row not in self._outdated and _agree(source, twin.source, link=link):
                self._plan.note_copies(self._database, twin.row, [source])
                if twin.row not in self._settled and source.kind != "tracklet":
                    labels: dict[str, Any] = {"camera": source.camera, "start": source.start, "kind": source.kind}
                    self._keep(twin, dataclasses.replace(twin.source, **labels))
                return True
        for original in self._coming.get(source.digest, [])[-_MOST_TWINS:]:
            if _agree(source, original):
                self._plan.copies.setdefault(name_of(original), []).append(source)
                return True
        return False

    def _erasures(self, source: InputFile, *, same_place: bool = False) -> list[int]:
        return removing.erasures_of(self._database, source, same_place=same_place) if self._any_erased else []

    def _is_kept_out(self, source: InputFile) -> bool:
        if self._request.restore_people:
            forgetting.allow_back(self._database, source)
        forgetting.follow_growth(self._database, source)
        rows = self._erasures(source)
        if self._request.restore:
            self._database.run_many("DELETE FROM erased_files WHERE rowid = ?", [(row,) for row in rows])
        return bool(rows and not self._request.restore) or forgetting.is_forgotten_whole(self._database, source)

    def _count_kept_out(self, source: InputFile, digests: Iterable[bytes]) -> None:
        parts = (dataclasses.replace(source, digest=digest) for digest in digests)
        self._added.erased += 1
        self._added.forgotten += any(forgetting.is_forgotten_whole(self._database, part) for part in parts)

    def _allowed(self, tracklet: InputFile, pictures: dict[Path, bytes]) -> dict[Path, bytes]:
        """Erased pictures stay out, however a table groups them."""
        parts = {path: dataclasses.replace(tracklet, digest=digest) for path, digest in pictures.items()}
        return {path: part.digest for path, part in parts.items() if not self._is_kept_out(part)}

    def _is_too_old(self, source: InputFile) -> bool:
        if self._request.older_than is None or source.start is None:
            return False
        excess = time.time() - self._request.older_than - source.start
        return excess > 0 and (source.kind != "video" or excess > (open_source(source).duration or math.inf))

    @staticmethod
    def _relabelled(old: InputFile, new: InputFile) -> bool:
        return new.camera not in (None, old.camera) or new.start not in (None, old.start)

    @staticmethod
    def _pictures_of(source: InputFile) -> dict[Path, bytes]:
        """The files of a tracklet or of a folder of frames, with their digests. A missing one has none."""
        files: Sequence[Path] = source.pictures
        if source.kind == "video" and source.path.is_dir():
            files = frames_in(source.path)
        return {file: inputs.digest(file) if file.is_file() else b"" for file in files}


def _agree(copy: InputFile, original: InputFile, *, link: bool = False) -> bool:
    """A link may give its target the labels that it lacks."""
    pairs = (copy.camera, original.camera), (copy.start, original.start)
    return all(own in (None, other) or (link and other is None) for own, other in pairs)


def _shared_ending(one: InputFile, other: InputFile) -> int:
    pairs = zip(reversed(one.path.parts), reversed(other.path.parts), strict=False)
    return sum(own == theirs for own, theirs in pairs)
