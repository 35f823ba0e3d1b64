"""Keeps the crops that a reader finds in videos and scenes, in a folder that a later run goes on from."""

import dataclasses
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dldp_tf.data.dataset import Sample
from dldp_tf.ingest.inputs import digest
from dldp_tf.ingest.reading import Reader
from dldp_tf.ingest.records import Findings, InputFile
from dldp_tf.storage import atomic, private_folder, read_json, write_json

FORMAT_VERSION = 1
_STATE_FILE = "tracks.json"
_FIRST_RELEASE_DEFAULTS: dict[str, dict[str, Any]] = {
    "DetectorSettings": {
        "detector": "detr", "min_score": None, "detector_size": 512, "detector_precision": "int8", "person_class": 1
    },
    "VideoSettings": {"frame_rate": None, "looks_per_second": 2.5, "min_motion": 0.0005, "lost_seconds": 3.0},
}  # fmt: skip


@dataclasses.dataclass
class _Harvest:
    """What has been cut out of one video or scene."""

    place: Path
    tracks: list = dataclasses.field(default_factory=list)  # each one's number and frames
    checkpoint: str | None = None
    finished: bool = False

    @classmethod
    def at(cls, place: Path) -> "_Harvest":
        file = place / _STATE_FILE
        return cls(place, **read_json(file, FORMAT_VERSION)) if file.exists() else cls(place)

    def keep(self, tracks: dict[int, dict[int, bytes]], checkpoint: bytes | None) -> None:
        for track, crops in tracks.items():
            for frame, jpeg in crops.items():
                with atomic(self._crop(track, frame)) as draft:
                    draft.write_bytes(jpeg)
            self.tracks.append([track, sorted(crops)])
        self.checkpoint, self.finished = checkpoint.decode() if checkpoint else None, not checkpoint
        state = {name: value for name, value in vars(self).items() if name != "place"}
        write_json(self.place / _STATE_FILE, state, FORMAT_VERSION)

    def samples(self, camera: str | None) -> list[Sample]:
        return [
            Sample(self._crop(track, frame), None, camera, tracklet=f"{self.place.name}/{track}", frame=frame)
            for track, frames in self.tracks
            for frame in frames
        ]

    def _crop(self, track: int, frame: int) -> Path:
        return self.place / str(track) / f"{frame}.jpg"


def harvest(sources: Sequence[InputFile], reader: Reader, folder: Path) -> list[Sample]:
    """The crops of every video and scene among the sources. One that cannot be read stops the job."""
    sources = [source for source in sources if source.kind in ("scene", "video")]
    places = {source.path: _place(source, reader, folder) for source in sources}
    harvests = {place: _Harvest.at(place) for place in places.values()}
    # Copies of one file share a place, and are read once.
    unread = {places[source.path]: source for source in sources if not harvests[places[source.path]].finished}
    resumes = {s.path: stopped.encode() for place, s in unread.items() if (stopped := harvests[place].checkpoint)}
    for findings in dataclasses.replace(reader, strict=True).batches([*unread.values()], resumes):
        private_folder(folder.parent)
        private_folder(folder)
        for source in findings.sources:
            harvests[places[source.path]].keep(_crops_by_track(findings, source), findings.resume)
    return [sample for source in sources for sample in harvests[places[source.path]].samples(source.camera)]


def _crops_by_track(findings: Findings, source: InputFile) -> dict[int, dict[int, bytes]]:
    if source.kind == "video":
        return {track.track: {crop.frame: crop.jpeg for crop in track.crops} for track in findings.tracks}
    people = [seen for seen in findings.appearances if seen.source.path == source.path]
    return {number: {1: seen.crops[0]} for number, seen in enumerate(people, 1)}


def _place(source: InputFile, reader: Reader, folder: Path) -> Path:
    """Named after all that decides its crops."""
    content = digest(source)
    earlier = _first_release_key(source, content, reader)
    if earlier and (folder / _hashed(earlier)).exists():
        return folder / _hashed(earlier)
    return folder / _hashed(json.dumps([content.hex(), reader.settings_of(source), reader.model.model_id]))


def _first_release_key(source: InputFile, content: bytes, reader: Reader) -> str | None:
    """What the first release named the place after, given the same flags; None if it lacked one of them."""
    detector = reader.detection.detector.replace("{name}", source.path.stem)
    parts = [repr(content), repr(digest(Path(detector)) if Path(detector).is_file() else b"")]
    for settings in (dataclasses.replace(reader.detection, detector=detector), reader.video):
        kind = type(settings)
        given = {name: value for name, value in vars(settings).items() if value != getattr(kind(), name)}
        defaults = _FIRST_RELEASE_DEFAULTS[kind.__name__]
        if not set(given) <= set(defaults):
            return None
        parts.append(f"{kind.__name__}({', '.join(f'{n}={v!r}' for n, v in (defaults | given).items())})")
    return f"({', '.join(parts)}, {reader.model.model_id!r})"


def _hashed(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:16]
