"""Turns the files, folders and tables that a user names into sources, and tells whether a source has changed."""

import contextlib
import dataclasses
import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from dldp_tf.data.folders import EXTENSIONS, file_names
from dldp_tf.data.pictures import list_pictures
from dldp_tf.errors import InputError
from dldp_tf.ingest.clocks import clock_in_name, parse_clock
from dldp_tf.ingest.records import DATABASE_FILE, Coverage, InputFile, Kind, counted
from dldp_tf.ingest.tracklets import TABLE_EXTENSIONS, best_first, table_rows
from dldp_tf.settings import Settings, setting
from dldp_tf.video.settings import VIDEO_EXTENSIONS


@dataclass(frozen=True)
class InputSettings(Settings):
    scenes: bool = setting(False, help="Pictures are whole scenes, not crops: detect the people in them.")
    frames: bool = setting(False, help="A folder holds the frames of one video: detect and track the people in it.")

    def __post_init__(self) -> None:
        if self.scenes and self.frames:
            raise InputError("scenes and frames are both set; pictures are either separate scenes or a video's frames.")


@dataclass(frozen=True)
class Labels(Settings):
    camera: str | None = setting(None, help="The name of the camera that took the input.")
    start: str | None = setting(
        None,
        help="The clock time of a video's first frame or of the pictures, such as 2026-05-17T08:30:00; or a pattern "
        "that reads it from each file's name, such as gate-%Y%m%d-%H%M%S.",
    )

    def __post_init__(self) -> None:
        if self.camera is not None and not (self.camera.strip() and self.camera.isprintable()):
            raise InputError(f"camera is {self.camera!r}; expected a name in printable characters.")

    def start_of(self, path: Path) -> float | None:
        """None without a start, or if the name does not fit its pattern."""
        if self.start is None:
            return None
        return clock_in_name(path, self.start) if "%" in self.start else parse_clock("start", self.start)


def real_path(path: Path) -> Path:
    """One spelling for a file or folder, wherever the command runs."""
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def list_sources(
    inputs: Iterable[Path], settings: InputSettings, labels: Labels | None = None, coverage: Coverage | None = None
) -> list[InputFile]:
    """Every picture, video and tracklet in the inputs, once each. `coverage` learns what was left out."""
    labels, coverage = labels or Labels(), coverage or Coverage()
    sources = {source.path: source for place in inputs for source in _sources_in(place, settings, labels, coverage)}
    if labels.start and "%" not in labels.start and (videos := sum(s.kind == "video" for s in sources.values())) > 1:
        raise InputError(
            f"start is one time, but there are {videos} videos. Add them one by one, "
            "or read each one's time from its name with a pattern such as --start=gate-%Y%m%d-%H%M%S."
        )
    if labels.start and (misfits := [path for path, source in sources.items() if source.start is None]):
        if len(misfits) == len(sources):
            raise InputError(f'{misfits[0]}: the name does not fit the start pattern "{labels.start}".')
        coverage.no_clock += misfits
    return list(sources.values())


def _sources_in(place: Path, settings: InputSettings, labels: Labels, coverage: Coverage) -> Iterator[InputFile]:
    if not place.exists():
        raise InputError(f"{place} does not exist.")
    if place.is_dir() and not settings.frames:
        files = _footage_in(place, coverage)
    elif place.is_file() and place.suffix.lower() in TABLE_EXTENSIONS:
        yield from _listed_in(place, settings, labels)
        return
    else:
        files = [place]
    for file in files:
        kind: Kind = "video" if settings.frames and file.is_dir() else _kind(file, settings)
        yield InputFile(file, kind, labels.camera, labels.start_of(file))


def _kind(file: Path, settings: InputSettings) -> Kind:
    return "video" if file.suffix.lower() not in EXTENSIONS else "scene" if settings.scenes else "crop"


def _footage_in(folder: Path, coverage: Coverage) -> list[Path]:
    names = file_names(folder)
    indexes = tuple(name.removesuffix(DATABASE_FILE) for name in names if name.endswith(f"/{DATABASE_FILE}"))
    known = EXTENSIONS | VIDEO_EXTENSIONS
    footage: list[Path] = []
    for file in (folder / name for name in names if not name.startswith(indexes)):
        (footage if file.suffix.lower() in known else coverage.passed_over).append(file)
    if not footage:
        others = f" If {names[0]} is a video, name the file itself." if names else ""
        raise InputError(f"{folder} holds no pictures or videos.{others}")
    return footage


def not_pictures_text(folder: Path) -> str:
    """What a command that takes only pictures passes over."""
    others = [folder / name for name in file_names(folder) if Path(name).suffix.lower() not in EXTENSIONS]
    return counted("Passed over, as they are no pictures", others)


def _listed_in(table: Path, settings: InputSettings, labels: Labels) -> Iterator[InputFile]:
    for rows in table_rows(table):
        first = rows[0]
        clock = min((row.clock for row in rows if row.clock is not None), default=None)
        clashes = {"camera": labels.camera and first.camera, "start": labels.start and clock is not None}
        clashes |= {"scenes": settings.scenes and first.tracklet, "frames": settings.frames and first.tracklet}
        if flag := next((flag for flag, clash in clashes.items() if clash), None):
            raise InputError(f"--{flag} does not apply: the columns of {table} already say it. Leave it out.")
        start = labels.start_of(first.path) if clock is None else clock
        kind: Kind = "video" if first.path.is_dir() else _kind(first.path, settings)
        source = InputFile(first.path, kind, first.camera or labels.camera, start, table=table)
        if first.tracklet:
            pictures = tuple(best_first([row.path for row in rows], _file_size))
            source = dataclasses.replace(
                source, path=pictures[0], kind="tracklet", tracklet=first.tracklet, pictures=pictures
            )
        yield source


def _file_size(path: Path) -> int:
    with contextlib.suppress(OSError):
        return path.stat().st_size
    return -1


def stamp(content: InputFile | Path) -> str:
    """Changes whenever the content may have. Copying can restore a file's modification time, but not its ctime."""
    stats = [file.stat() for file in _files(content)]
    sizes, written, changed = ([getattr(s, name) for s in stats] for name in ("st_size", "st_mtime_ns", "st_ctime_ns"))
    return f"{sum(sizes):x} {sum(written):x} {sum(changed):x}"


def digest(content: InputFile | Path) -> bytes:
    return digest_files(_files(content))


def digest_files(files: Iterable[Path]) -> bytes:
    whole = hashlib.sha256()
    for file in files:
        with file.open("rb", buffering=0) as stream:
            while block := stream.read(2**17):
                whole.update(block)
    return whole.digest()[:16]


def is_unchanged(source: InputFile) -> bool:
    return stamp(source) == source.stamp or digest(source) == source.digest


def _files(content: InputFile | Path) -> list[Path]:
    """Regular files only: opening a pipe would wait for ever."""
    path, parts = (content, ()) if isinstance(content, Path) else (content.path, content.pictures)
    if files := [part for part in parts if part.is_file()]:
        return files
    if path.is_file():
        return [path]
    if path.is_dir():
        return [file for file in list_pictures(path) if file.is_file()]
    raise InputError(f"{path} is not a regular file." if path.exists() else f"{path} does not exist.")
