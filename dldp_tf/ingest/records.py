"""What a gallery is made of, whether it is a folder, a video or an index."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from dldp_tf.runtime.embeddings import Embeddings

DATABASE_FILE = "index.sqlite"

Kind = Literal["crop", "scene", "video"]
KINDS: tuple[Kind, ...] = ("crop", "scene", "video")  # in the order in which they are read
Box = tuple[float, float, float, float]  # x, y, width, height in pixels


@dataclass(frozen=True, slots=True)
class Source:
    """One picture or one video."""

    path: Path
    kind: Kind
    camera: str | None = None
    start: float | None = None  # the clock at its first frame, in seconds since 1970 UTC
    stamp: str = ""  # size and change times: cheap to take, and enough to tell that nothing changed
    digest: bytes = b""  # of the content, to tell a changed file from a touched one
    duration: float | None = None  # of a video, in seconds
    frame_rate: float | None = None  # if the user overruled a video's own


@dataclass(frozen=True, slots=True)
class Appearance:
    """One person, once: a crop, a box in a scene, or a track in a video, shown by its best frame."""

    source: Source
    box: Box | None = None
    frame: int | None = None  # from 1
    time: float | None = None  # this and the next two: seconds into the video
    first_time: float | None = None
    last_time: float | None = None
    track: int | None = None
    crops: tuple[bytes, ...] = field(default=(), repr=False)  # encoded pictures, the best first
    key: str | None = None  # names it in its index, and in no other

    @property
    def crop(self) -> bytes | Path:
        """The best picture of the person."""
        return self.crops[0] if self.crops else self.source.path


@dataclass(frozen=True)
class Findings:
    """What was found in some pictures, or in a stretch of one video. An index stores it whole or not at all."""

    sources: list[Source]
    appearances: list[Appearance]
    embeddings: Embeddings  # one for each appearance
    continues: bool = False  # adds to what the index holds of the video, instead of replacing it
    resume: bytes | None = None  # where to go on, if the video has more


@dataclass(frozen=True)
class Match:
    appearance: Appearance
    score: float
    same_person: bool | None  # None without a calibration

    @property
    def path(self) -> Path:
        return self.appearance.source.path

    def as_json(self) -> dict[str, Any]:
        """The fields that apply to this kind of source."""
        seen, source = self.appearance, self.appearance.source
        optional = {
            "box": seen.box and [round(side, 1) for side in seen.box],
            "frame": seen.frame,
            "time": seen.time,
            "track": seen.track,
            "first_time": seen.first_time,
            "last_time": seen.last_time,
            "camera": source.camera,
            "clock": None if source.start is None else clock_text(source.start + (seen.time or 0)),
        }
        known = {name: value for name, value in optional.items() if value is not None}
        return {"path": str(self.path), "score": self.score, "same_person": self.same_person, **known}


def is_index(path: Path) -> bool:
    return (path / DATABASE_FILE).is_file()


def clock_text(seconds: float) -> str:
    """ISO 8601 in this machine's time zone, with its offset."""
    return datetime.fromtimestamp(seconds, UTC).astimezone().isoformat(timespec="seconds")


def route(matches: list[Match]) -> list[Match]:
    """The matches that have a clock time and are not judged to be someone else, earliest first."""
    timed = [match for match in matches if match.appearance.source.start is not None and match.same_person is not False]
    return sorted(timed, key=lambda match: (match.appearance.source.start or 0) + (match.appearance.first_time or 0))


def printable(text: object) -> str:
    """A name that cannot move a terminal's cursor, or fail to print."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def skipped_text(skipped: Collection[Path]) -> str:
    if not skipped:
        return ""
    more = f" and {len(skipped) - 1:,} more" if len(skipped) > 1 else ""
    return f"Skipped as unreadable: {len(skipped):,} ({printable(next(iter(skipped)))}{more})."
