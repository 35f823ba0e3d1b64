"""Finds and embeds the people in crops, tracklets, scenes and video. Every command reads its input this way."""

import dataclasses
import functools
import hashlib
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from dldp_tf.data.boxes import cut_out
from dldp_tf.data.pictures import Picture, read_picture
from dldp_tf.detection.box_files import BoxFile
from dldp_tf.detection.loading import Detector, DetectorSettings
from dldp_tf.errors import InputError
from dldp_tf.ingest import inputs
from dldp_tf.ingest.detectors import Detectors, settings_from
from dldp_tf.ingest.inputs import InputSettings, Labels
from dldp_tf.ingest.records import KINDS, Appearance, Coverage, Findings, InputFile, printable
from dldp_tf.ingest.tracklets import best_first
from dldp_tf.progress import progress
from dldp_tf.runtime.embeddings import Embeddings
from dldp_tf.runtime.interpreters import usable_cores
from dldp_tf.runtime.model import Model
from dldp_tf.tracking.tracks import encode_crop
from dldp_tf.video.settings import VideoSettings

if TYPE_CHECKING:  # A search of crops waits for neither PyAV nor the tracker.
    from dldp_tf.tracking.appearances import FinishedTrack
    from dldp_tf.video.frames import Video

# A batch is a few seconds of work: the most that a kill can lose.
_BATCH_SIZES = {"crop": 1024, "tracklet": 64, "scene": 32}
_LARGEST_KEPT_FILE = 64 * 1024
_TRAIL_POINTS_A_SECOND = 5

_Result = TypeVar("_Result")
_log = logging.getLogger(__name__)


@dataclasses.dataclass
class Reader:
    """Turns sources into appearances with embeddings. A source's own `settings` overrule the reader's."""

    model: Model
    detection: DetectorSettings = dataclasses.field(default_factory=DetectorSettings)
    video: VideoSettings = dataclasses.field(default_factory=VideoSettings)
    for_index: bool = False  # also fingerprint each source, and copy its crops
    strict: bool = False  # an unreadable source stops the job, instead of being skipped
    coverage: Coverage = dataclasses.field(default_factory=Coverage)
    _detectors: Detectors = dataclasses.field(default_factory=Detectors, repr=False)

    @property
    def skipped(self) -> dict[Path, str]:
        return self.coverage.skipped

    def sources(self, places: Iterable[Path], kinds: InputSettings, labels: Labels | None = None) -> list[InputFile]:
        """Everything in the files, folders and tables that a user names. What is left out goes into `coverage`."""
        self._detectors.look_again()
        return inputs.list_sources(places, kinds, labels, self.coverage)

    def settings_of(self, source: InputFile) -> dict[str, Any]:
        """All that decides, besides its content and the model, what is found in a source; by flag name."""
        if source.kind not in ("scene", "video"):
            return {}
        own = vars(self.detection) | (vars(self.video) if source.kind == "video" else {})
        laid_over = {name: source.settings.get(name, value) for name, value in own.items()}
        if source.settings.get("detector") == laid_over["detector"] and "detector_digest" in source.settings:
            laid_over["detector_digest"] = source.settings["detector_digest"]  # stands if the file has gone
        return self._detectors.pinned(dataclasses.replace(source, settings=laid_over))

    def detector_for(self, source: InputFile) -> Detector:
        """The detector that reads a scene or a video."""
        source = self._settled(source)
        detector = self._detectors[source]
        if source.kind == "video" and isinstance(detector, BoxFile):
            return detector.for_video(open_source(source))
        return detector

    def batches(
        self,
        sources: Sequence[InputFile],
        resumes: Mapping[Path, bytes] | None = None,
        handovers: Mapping[Path, bytes] | None = None,
        pauses: Mapping[Path, float] | None = None,
        *,
        checked: bool = False,
    ) -> Iterator[Findings]:
        """Pictures first, then videos. What cannot be read is named, and listed in `coverage`.

        By a video's path, `resumes` holds its last `Findings.resume`, `handovers` the previous segment's
        `Findings.handover`, and `pauses` the seconds since that segment ended. `checked` says that `check`
        has seen the whole job, of which this is a part.
        """
        if not checked:
            self.check(sources)
        crops, tracklets, scenes, videos = ([s for s in sources if s.kind == kind] for kind in KINDS)
        for read, some in ((self._crops, crops), (self._tracklets, tracklets), (self._scenes, scenes)):
            if some:
                yield from _in_batches(read, some)
        if videos:
            yield from self._videos(videos, resumes or {}, handovers or {}, pauses or {})

    def tracklet(self, crops: Iterable[Picture], *, camera: str | None = None, start: float | None = None) -> Findings:
        """One appearance from crops of one person, in the order taken: paths, encoded bytes or RGB arrays."""
        single = crops.ndim < 4 if isinstance(crops, np.ndarray) else isinstance(crops, str | bytes)
        pictures: list = [crops] if single or not isinstance(crops, Iterable) else list(crops)
        if not pictures:
            raise InputError("the tracklet has no crops.")
        kept = tuple(best_first([_kept(picture) for picture in pictures], len))
        digest = hashlib.sha256(b"".join(kept)).digest()[:16]
        # The same crops under another camera or clock are another appearance.
        name = hashlib.sha256(digest + repr((camera, start)).encode()).hexdigest()[:16]
        source = InputFile(Path(f"tracklet:{name}"), "tracklet", Labels(camera=camera).camera, start, digest=digest)
        return Findings([source], [Appearance(source, crops=kept)], self._pooled([self.model.embed(kept)]))

    def check(self, sources: Sequence[InputFile]) -> None:
        """Refuses what would spoil the whole job, before it starts."""
        detected = [self._settled(source) for source in sources if source.kind in ("scene", "video")]
        if any(source.kind == "scene" or _opens(source) for source in detected):
            self._detectors.check(detected)
        _warn_of_scenes([source for source in sources if source.kind == "crop"])

    def skip(self, path: Path, error: Exception | str) -> None:
        cause = str(error) if str(path) in str(error) else f"{path}: {error}"
        if self.strict:
            raise InputError(cause)
        self.skipped[path] = cause
        _log.warning("Skipped: %s", printable(cause))

    def attempt(self, step: Callable[[InputFile], _Result], source: InputFile) -> _Result | None:
        try:
            return step(source)
        except (InputError, OSError) as error:
            self.skip(source.path, error)
            return None

    def check_pictures(self, paths: Iterable[Path]) -> None:
        """Skips those of a tracklet's or a video's pictures that cannot be read."""
        for path in paths:
            if path not in self.skipped:
                self.attempt(lambda one: read_picture(one.path), InputFile(path, "crop"))

    def _settled(self, source: InputFile) -> InputFile:
        return dataclasses.replace(source, settings=self.settings_of(source))

    def _fingerprinted(self, source: InputFile) -> InputFile:
        # Taken before the content is used, so that a file that changes meanwhile is read again next time.
        if not self.for_index or source.digest:
            return source
        return dataclasses.replace(source, stamp=inputs.stamp(source), digest=inputs.digest(source))

    def _pooled(self, tracks: Sequence[Embeddings]) -> Embeddings:
        """One row for each track's crops."""
        return Embeddings.concatenate([track.pooled() for track in tracks]) if tracks else self.model.embed([])

    def _crops(self, sources: Sequence[InputFile]) -> Findings:
        found = [seen for source in sources if (seen := self.attempt(self._crop, source))]
        errors: dict[int, InputError] = {}
        embeddings = self.model.embed([seen.source.path for seen in found], on_error=errors.__setitem__)
        for position, error in errors.items():
            self.skip(found[position].source.path, error)
        found = [seen for position, seen in enumerate(found) if position not in errors]
        return Findings([seen.source for seen in found], found, embeddings)

    def _crop(self, source: InputFile) -> Appearance:
        if not self.for_index:
            return Appearance(source)
        return Appearance(self._fingerprinted(source), crops=(_kept(source.path),))

    def _tracklets(self, sources: Sequence[InputFile]) -> Findings:
        found = [one for source in sources if (one := self.attempt(self._tracklet, source))]
        seen = [appearance for appearance, _ in found]
        return Findings([one.source for one in seen], seen, self._pooled([embeddings for _, embeddings in found]))

    def _tracklet(self, source: InputFile) -> tuple[Appearance, Embeddings] | None:
        source = self._fingerprinted(source)
        crops = {
            path: crop
            for path in source.pictures
            if (crop := self.attempt(lambda one: _kept(one.path), InputFile(path, "crop"))) is not None
        }
        paths, errors = list(crops), dict[int, InputError]()
        embeddings = self.model.embed(list(crops.values()), on_error=errors.__setitem__)
        for position, error in errors.items():
            self.skip(paths[position], error)
            del crops[paths[position]]
        if not crops:
            return None
        return Appearance(dataclasses.replace(source, path=next(iter(crops))), crops=(*crops.values(),)), embeddings

    def _scenes(self, sources: Sequence[InputFile]) -> Findings:
        with ThreadPoolExecutor(usable_cores()) as workers:
            scenes = [scene for scene in workers.map(functools.partial(self.attempt, self._scene), sources) if scene]
        found = [seen for _, people in scenes for seen in people]
        return Findings([source for source, _ in scenes], found, self.model.embed([seen.crop for seen in found]))

    def _scene(self, source: InputFile) -> tuple[InputFile, list[Appearance]]:
        source = self._fingerprinted(self._settled(source))
        pixels = read_picture(source.path)
        boxes = self._detectors[source].detect(pixels, str(source.path.absolute())).boxes.tolist()
        return source, [Appearance(source, tuple(box), crops=(encode_crop(cut_out(pixels, box)),)) for box in boxes]

    def _videos(
        self,
        sources: Sequence[InputFile],
        resumes: Mapping[Path, bytes],
        handovers: Mapping[Path, bytes],
        pauses: Mapping[Path, float],
    ) -> Iterator[Findings]:
        # All are opened first: a broken file is named now, not after hours on the others.
        opened = [(source, self.attempt(open_source, source)) for source in map(self._settled, sources)]
        videos = [(source, video) for source, video in opened if video]
        total = sum(video.frame_count or 0 for _, video in videos)
        with progress(label="all videos", unit="frames", total=total, disable=len(videos) < 2) as bar:
            for source, video in videos:
                before = bar.n
                try:
                    resume, handover = resumes.get(source.path), handovers.get(source.path)
                    for frame, findings in self._video(source, video, resume, handover, pauses.get(source.path, 0)):
                        yield findings
                        bar.update(before + min(frame, video.frame_count or 0) - bar.n)
                except (InputError, OSError) as error:
                    self.skip(source.path, error)
                bar.update(before + (video.frame_count or 0) - bar.n)

    def _video(
        self, source: InputFile, video: "Video", resume: bytes | None, handover: bytes | None, pause: float
    ) -> Iterator[tuple[int, Findings]]:
        """Each stretch's findings, with the frame that it reached."""
        from dldp_tf.tracking.appearances import appearance_batches

        if resume:
            _log.info("Going on with %s from where it stopped.", printable(source.path))
        settings, detector = settings_from(VideoSettings, source.settings), self._detectors[source]
        boxes = detector.for_video(video) if isinstance(detector, BoxFile) else None
        source = dataclasses.replace(self._fingerprinted(source), duration=video.duration, cut_short=None)
        stretches = appearance_batches(
            video, boxes or detector, self.model, settings, resume=resume, handover=handover, pause=pause
        )
        for number, stretch in enumerate(stretches):
            if stretch.checkpoint is None:  # Only now is the length of a raw stream known.
                source = dataclasses.replace(source, duration=video.duration, cut_short=video.cut_short)
                if video.damaged and not self.strict:  # A lost frame is no reason to stop.
                    self.check_pictures(video.files)
                if video.cut_short:
                    self.coverage.cut_short[source.path] = video.cut_short
                elif boxes:
                    boxes.check_length(video)
            tracks = stretch.appearances
            findings = Findings(
                [source],
                [_appearance(source, track) for track in tracks],
                self._pooled([track.embeddings for track in tracks]),
                continues=bool(resume or number),
                resume=stretch.checkpoint,
                handover=stretch.handover,
                tracks=tracks,
            )
            yield stretch.frame, findings


def open_source(source: InputFile) -> "Video":
    """A video as it was read, so that its frames, times and boxes are those of its appearances."""
    from dldp_tf.video.decoding import open_video

    return open_video(source.path, settings_from(VideoSettings, source.settings))


def looks_like_scene(width: int, height: int) -> bool:
    return width > height


def _appearance(source: InputFile, track: "FinishedTrack") -> Appearance:
    _, rows = np.unique(np.floor(track.times * _TRAIL_POINTS_A_SECOND), return_index=True)
    return Appearance(
        source,
        box=(*map(float, track.best.box),),  # type: ignore[arg-type]
        frame=track.best.frame,
        time=round(track.best.time, 6),
        first_time=round(float(track.times[0]), 6),
        last_time=round(float(track.times[-1]), 6),
        track=track.track,
        crops=tuple(crop.jpeg for crop in track.crops),
        trail=np.column_stack([track.times, track.boxes])[np.union1d(rows, len(track.times) - 1)].astype(np.float32),
        joins=track.joins,
    )


def _kept(picture: Picture) -> bytes:
    """A crop as it is stored: a small file as it is, and anything else as a JPEG."""
    if isinstance(picture, str | os.PathLike):
        path = Path(picture)
        if path.is_file() and path.stat().st_size <= _LARGEST_KEPT_FILE:
            return path.read_bytes()
    elif isinstance(picture, bytes) and len(picture) <= _LARGEST_KEPT_FILE:
        return picture
    return encode_crop(read_picture(picture))


def _in_batches(read: Callable[[Sequence[InputFile]], Findings], sources: Sequence[InputFile]) -> Iterator[Findings]:
    size = _BATCH_SIZES[sources[0].kind]
    with progress(label="reading", unit=f"{sources[0].kind}s", total=len(sources)) as bar:
        for start in range(0, len(sources), size):
            some = sources[start : start + size]
            yield read(some)
            bar.update(len(some))


def _opens(video: InputFile) -> bool:
    try:
        open_source(video)
    except (InputError, OSError):
        return False  # named when its turn comes
    return True


def _warn_of_scenes(crops: Sequence[InputFile]) -> None:
    try:
        shapes = [read_picture(source.path).shape for source in crops[:: len(crops) // 3 + 1]]
    except (InputError, OSError):
        return  # named when its turn comes
    if shapes and all(looks_like_scene(width, height) for height, width, _ in shapes):
        _log.warning(
            "The pictures are wider than tall, but are taken as crops of one person. For scenes, add --scenes."
        )
