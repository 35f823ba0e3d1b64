"""Turns the files and folders that a user names into sources, and tells whether a source has changed."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from dldp_tf.data.folders import EXTENSIONS, picture_names
from dldp_tf.data.pictures import list_pictures
from dldp_tf.errors import InputError
from dldp_tf.ingest.clocks import parse_clock
from dldp_tf.ingest.records import Kind, Source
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
        if self.start is None or "%" not in self.start:
            return None if self.start is None else parse_clock("start", self.start)
        try:
            moment = datetime.strptime(path.name if self.start.endswith(path.suffix) else path.stem, self.start)
        except ValueError:
            raise InputError(f'{path}: the name does not fit the start pattern "{self.start}".') from None
        if moment.year == 1900:
            raise InputError(f'start is "{self.start}"; a pattern needs the date too, such as %Y%m%d-%H%M%S.')
        return moment.timestamp()


def real_path(path: Path) -> Path:
    """One spelling for a file or folder, wherever the command runs."""
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def list_sources(inputs: Iterable[Path], settings: InputSettings, labels: Labels | None = None) -> list[Source]:
    """Every picture and video at or below the inputs, once each."""
    labels = labels or Labels()
    kinds: dict[Path, Kind] = {}
    picture: Kind = "scene" if settings.scenes else "crop"
    for place in inputs:
        if not place.exists():
            raise InputError(f"{place} does not exist.")
        files = [place]
        if place.is_dir() and not settings.frames:
            files = [place / name for name in picture_names(place, EXTENSIONS | VIDEO_EXTENSIONS)]
            if not files:
                raise InputError(f"{place} holds no pictures or videos.")
        whole_video = settings.frames and place.is_dir()
        kinds |= {file: picture if file.suffix.lower() in EXTENSIONS and not whole_video else "video" for file in files}
    if labels.start and "%" not in labels.start and (videos := list(kinds.values()).count("video")) > 1:
        raise InputError(
            f"start is one time, but there are {videos} videos. Add them one by one, "
            "or read each one's time from its name with a pattern such as --start=gate-%Y%m%d-%H%M%S."
        )
    return [Source(path, kind, labels.camera, labels.start_of(path)) for path, kind in kinds.items()]


def stamp(path: Path) -> str:
    """Changes whenever the content may have. Copying can restore a file's modification time, but not its ctime."""
    stats = [file.stat() for file in _files(path)]
    sizes, written, changed = ([getattr(s, name) for s in stats] for name in ("st_size", "st_mtime_ns", "st_ctime_ns"))
    return f"{sum(sizes):x} {sum(written):x} {sum(changed):x}"


def digest(path: Path) -> bytes:
    whole = hashlib.sha256()
    for file in _files(path):
        with file.open("rb", buffering=0) as stream:
            while block := stream.read(2**17):
                whole.update(block)
    return whole.digest()[:16]


def is_unchanged(source: Source) -> bool:
    return stamp(source.path) == source.stamp or digest(source.path) == source.digest


def _files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if path.is_dir():
        return list_pictures(path)
    raise InputError(f"{path} is not a regular file." if path.exists() else f"{path} does not exist.")
