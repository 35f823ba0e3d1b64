"""What a gallery is made of, whether it is a folder, a video or an index."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from dldp_tf.runtime.embeddings import Embeddings

if TYPE_CHECKING:
    from dldp_tf.tracking.appearances import FinishedTrack

DATABASE_FILE = "index.sqlite"
_NAMED_FILES = 3

Kind = Literal["crop", "tracklet", "scene", "video"]
KINDS: tuple[Kind, ...] = ("crop", "tracklet", "scene", "video")  # in the order in which they are read
Box = tuple[float, float, float, float]  # x, y, width, height in pixels


@dataclass(frozen=True, slots=True)
class InputFile:
    """One input: a picture, a video, or a tracklet, whose `path` is the best of its pictures."""

    path: Path
    kind: Kind
    camera: str | None = None
    start: float | None = None  # the clock at its first frame, in seconds since 1970 UTC
    stamp: str = ""  # size and change times: cheap to take, and enough to tell that nothing changed
    digest: bytes = b""  # of the content, to tell a changed file from a touched one
    duration: float | None = None  # of a video, in seconds
    settings: Mapping[str, Any] = field(default_factory=dict, hash=False)  # how it is read, by flag name
    cut_short: str | None = None  # why a video could not be read to its end
    table: Path | None = None  # that lists it
    tracklet: str | None = None  # its name in that table, within its camera
    pictures: tuple[Path, ...] = field(default=(), compare=False)  # a tracklet's, the best first
    tail: bytes = b""  # an index's mark, which tells a file that has grown from a new one


@dataclass(frozen=True, slots=True)
class Appearance:
    """One person, once: a crop, a tracklet, a box in a scene, or a track in a video, shown by its best frame.

    >>> seen = Index("site").search("person.jpg")[0].appearance
    >>> seen.source.camera, seen.source.path.name
    ('gate', 'gate-20260517-083100.jpg')
    """

    source: InputFile
    box: Box | None = None
    frame: int | None = None  # from 1
    time: float | None = None  # this and the next two: seconds into the video
    first_time: float | None = None
    last_time: float | None = None
    track: int | None = None
    crops: tuple[bytes, ...] = field(default=(), repr=False)  # encoded pictures, the best first
    key: str | None = None  # names it in its index, and in no other
    trail: np.ndarray | None = field(default=None, repr=False, compare=False)  # float32 [N, 5]: time and box
    joins: int | None = None  # the track in the previous segment that this one continues

    @property
    def crop(self) -> bytes | Path:
        """The best picture of the person."""
        return self.crops[0] if self.crops else self.source.path

    def shares_frame(self, other: "Appearance") -> bool:
        """Whether both are in one picture at once, and so are two people."""
        if self.source.path != other.source.path or self.source.kind not in ("scene", "video"):
            return False
        return (self.first_time or 0) <= (other.last_time or 0) and (other.first_time or 0) <= (self.last_time or 0)

    def as_json(self) -> dict[str, Any]:
        """The fields of place and time that apply to this kind of source."""
        source = self.source
        fields = {
            "path": str(source.path),
            "box": self.box and [round(side, 1) for side in self.box],
            "frame": self.frame,
            "time": self.time,
            "track": self.track,
            "tracklet": source.tracklet,
            "first_time": self.first_time,
            "last_time": self.last_time,
            "camera": source.camera,
        }
        if source.start is not None:
            times = {"clock": self.time, "first_clock": self.first_time, "last_clock": self.last_time}
            fields |= {name: clock_text(source.start + (time or 0)) for name, time in times.items()}
        return {name: value for name, value in fields.items() if value is not None}


@dataclass(frozen=True)
class Findings:
    """What was found in some pictures, or in a stretch of one video. An index stores it whole or not at all."""

    sources: list[InputFile]
    appearances: list[Appearance]
    embeddings: Embeddings  # one for each appearance
    continues: bool = False  # adds to what the index holds of the video, instead of replacing it
    resume: bytes | None = None  # where to go on, if the video has more
    handover: bytes | None = None  # at a video's end: who is still in view, for the next segment
    tracks: Sequence["FinishedTrack"] = ()  # in a video, one for each appearance: its boxes and crops by frame


@dataclass
class Coverage:
    """What a job was given and did not cover, so that "not found" never hides "not searched"."""

    skipped: dict[Path, str] = field(default_factory=dict)  # unreadable, with the cause
    cut_short: dict[Path, str] = field(default_factory=dict)  # videos read as far as they go, with the cause
    passed_over: list[Path] = field(default_factory=list)  # neither pictures nor video
    no_clock: list[Path] = field(default_factory=list)  # read, but their names do not fit the start pattern

    def text(self) -> str:
        """A sentence for each kind of gap; empty if there is none."""
        sentences = [
            counted("Skipped as unreadable", self.skipped),
            counted("Videos cut short", self.cut_short),
            counted("Passed over as neither picture nor video", self.passed_over),
            counted("Given no clock, as the name does not fit --start", self.no_clock),
        ]
        return " ".join(filter(None, sentences))

    def as_json(self) -> dict[str, list[str]]:
        return {name: list(map(str, paths)) for name, paths in vars(self).items()}


@dataclass(frozen=True)
class Match:
    """An appearance that a search found, with its score and verdict.

    >>> match = Index("site").search("person.jpg")[0]
    >>> match.path.name, round(match.score, 2), match.same_person
    ('gate-20260517-083100.jpg', 1.0, True)
    """

    appearance: Appearance
    score: float
    same_person: bool | None  # None without a calibration
    person: int | None = None  # in an index that has grouped its appearances into people
    confirmed: bool = False  # by the user

    @property
    def path(self) -> Path:
        return self.appearance.source.path

    def as_json(self) -> dict[str, Any]:
        """The score and verdict, with the appearance's place and time."""
        verdict = {"path": str(self.path), "score": self.score, "same_person": self.same_person}
        known = {"person": self.person, "confirmed": self.confirmed or None}
        return verdict | {name: value for name, value in known.items() if value is not None} | self.appearance.as_json()


def is_index(path: Path) -> bool:
    return (path / DATABASE_FILE).is_file()


def clock_text(seconds: float) -> str:
    """ISO 8601 in this machine's time zone, with its offset."""
    return datetime.fromtimestamp(seconds, UTC).astimezone().isoformat(timespec="seconds")


def printable(text: object) -> str:
    """A name that cannot move a terminal's cursor, or fail to print."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def counted(label: str, paths: Collection[Path]) -> str:
    """A sentence that counts files and names the first few; empty without any."""
    if not paths:
        return ""
    names = ", ".join(map(printable, islice(paths, _NAMED_FILES)))
    more = f" and {len(paths) - _NAMED_FILES:,} more" if len(paths) > _NAMED_FILES else ""
    return f"{label}: {len(paths):,} ({names}{more})."
