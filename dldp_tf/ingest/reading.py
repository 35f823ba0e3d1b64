"""Finds and embeds the people in crops, scenes and video. Searching files and indexing them both read this way."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from dldp_tf.data.pictures import read_picture
from dldp_tf.detection.boxes import cut_out
from dldp_tf.detection.loading import Detector, DetectorSettings, load_detector
from dldp_tf.errors import InputError
from dldp_tf.ingest import inputs
from dldp_tf.ingest.forecast import Forecast
from dldp_tf.ingest.records import KINDS, Appearance, Findings, Source, printable
from dldp_tf.progress import progress
from dldp_tf.runtime.embeddings import Embeddings
from dldp_tf.runtime.interpreters import usable_cores
from dldp_tf.runtime.model import Model
from dldp_tf.tracking.tracks import encode_crop
from dldp_tf.video.settings import VideoSettings

# A batch is a few seconds of work: the most that a kill can lose.
_BATCH_SIZES = {"crop": 1024, "scene": 32}
_LARGEST_KEPT_FILE = 64 * 1024

_Result = TypeVar("_Result")
_log = logging.getLogger(__name__)


@dataclasses.dataclass
class Reader:
    model: Model
    detection: DetectorSettings = dataclasses.field(default_factory=DetectorSettings)
    video: VideoSettings = dataclasses.field(default_factory=VideoSettings)
    for_index: bool = False  # also fingerprint each source, and copy its crops
    skipped: dict[Path, str] = dataclasses.field(default_factory=dict)  # with the cause

    @functools.cached_property
    def detector(self) -> Detector:
        return load_detector(self.detection)

    def batches(self, sources: Sequence[Source], resumes: Mapping[Path, bytes] | None = None) -> Iterator[Findings]:
        """Pictures first, then videos. What cannot be read is named, and listed in `skipped`."""
        crops, scenes, videos = ([s for s in sources if s.kind == kind] for kind in KINDS)
        self.check(sources)
        for read, pictures in ((self._crops, crops), (self._scenes, scenes)):
            if pictures:
                yield from _in_batches(read, pictures)
        if videos:
            yield from self._videos(videos, resumes or {})

    def check(self, sources: Sequence[Source]) -> None:
        """Loads the detector if it is needed, so that its failure stops the job instead of skipping each file."""
        videos = [source for source in sources if source.kind == "video"]
        needed = any(source.kind == "scene" for source in sources) or any(map(_opens, videos))
        if needed and self.detector.looks_up and len(videos) > 1:
            raise InputError(f"{self.detection.detector} holds one video's boxes, but there are {len(videos)} videos.")
        _warn_of_scenes([source for source in sources if source.kind == "crop"])

    def skip(self, path: Path, error: Exception | str) -> None:
        self.skipped[path] = str(error) if str(path) in str(error) else f"{path}: {error}"
        _log.warning("Skipped: %s", printable(self.skipped[path]))

    def attempt(self, step: Callable[[Source], _Result], source: Source) -> _Result | None:
        try:
            return step(source)
        except (InputError, OSError) as error:
            self.skip(source.path, error)
            return None

    def _fingerprinted(self, source: Source) -> Source:
        # Taken before the content is used, so that a file that changes meanwhile is read again next time.
        if not self.for_index or source.digest:
            return source
        return dataclasses.replace(source, stamp=inputs.stamp(source.path), digest=inputs.digest(source.path))

    def _crops(self, sources: Sequence[Source]) -> Findings:
        found = [seen for source in sources if (seen := self.attempt(self._crop, source))]
        errors: dict[int, InputError] = {}
        embeddings = self.model.embed([seen.source.path for seen in found], on_error=errors.__setitem__)
        for position, error in errors.items():
            self.skip(found[position].source.path, error)
        found = [seen for position, seen in enumerate(found) if position not in errors]
        return Findings([seen.source for seen in found], found, embeddings)

    def _crop(self, source: Source) -> Appearance:
        if not self.for_index:
            return Appearance(source)
        source, path = self._fingerprinted(source), source.path
        small = path.stat().st_size <= _LARGEST_KEPT_FILE
        return Appearance(source, crops=(path.read_bytes() if small else encode_crop(read_picture(path)),))

    def _scenes(self, sources: Sequence[Source]) -> Findings:
        with ThreadPoolExecutor(usable_cores()) as workers:
            scenes = [scene for scene in workers.map(functools.partial(self.attempt, self._scene), sources) if scene]
        found = [seen for _, people in scenes for seen in people]
        return Findings([source for source, _ in scenes], found, self.model.embed([seen.crop for seen in found]))

    def _scene(self, source: Source) -> tuple[Source, list[Appearance]]:
        source = self._fingerprinted(source)
        pixels = read_picture(source.path)
        boxes = self.detector.detect(pixels, str(source.path)).boxes.tolist()
        return source, [Appearance(source, tuple(box), crops=(encode_crop(cut_out(pixels, box)),)) for box in boxes]

    def _videos(self, sources: Sequence[Source], resumes: Mapping[Path, bytes]) -> Iterator[Findings]:
        # A search of crops waits for none of this.
        from dldp_tf.tracking.appearances import appearance_batches
        from dldp_tf.video.decoding import open_video

        rate = self.video.frame_rate
        opened = [(source, self.attempt(lambda source: open_video(source.path, rate), source)) for source in sources]
        videos = [(source, video) for source, video in opened if video]
        forecast = Forecast("frames of video", sum(video.frame_count or 0 for _, video in videos))
        finished_frames = 0
        for source, video in videos:
            resume = resumes.get(source.path)
            if resume:
                _log.info("Going on with %s from where it stopped.", printable(source.path))
            try:
                source = dataclasses.replace(self._fingerprinted(source), duration=video.duration, frame_rate=rate)
                stretches = appearance_batches(video, self.detector, self.model, self.video, resume=resume)
                for number, stretch in enumerate(stretches):
                    found = [
                        Appearance(
                            source,
                            box=(*map(float, track.best.box),),  # type: ignore[arg-type]
                            frame=track.best.frame,
                            time=round(track.best.time, 6),
                            first_time=round(float(track.times[0]), 6),
                            last_time=round(float(track.times[-1]), 6),
                            track=track.track,
                            crops=tuple(crop.jpeg for crop in track.crops),
                        )
                        for track in stretch.appearances
                    ]
                    pooled = [track.embeddings.pooled() for track in stretch.appearances]
                    embeddings = Embeddings.concatenate(pooled) if pooled else self.model.embed([])
                    yield Findings([source], found, embeddings, bool(resume or number), stretch.checkpoint)
                    forecast.reached(finished_frames + stretch.frame, resumed=bool(resume and not number))
            except (InputError, OSError) as error:
                self.skip(source.path, error)
            finished_frames += video.frame_count or 0


def _in_batches(read: Callable[[Sequence[Source]], Findings], sources: Sequence[Source]) -> Iterator[Findings]:
    size, unit = _BATCH_SIZES[sources[0].kind], f"{sources[0].kind}s"
    forecast = Forecast(unit, len(sources))
    with progress(label="reading", unit=unit, total=len(sources)) as bar:
        for start in range(0, len(sources), size):
            some = sources[start : start + size]
            yield read(some)
            bar.update(len(some))
            forecast.reached(start + len(some))


def _opens(video: Source) -> bool:
    from dldp_tf.video.decoding import open_video

    try:
        open_video(video.path, frame_rate=1)
    except (InputError, OSError):
        return False  # named when its turn comes
    return True


def looks_like_scene(width: int, height: int) -> bool:
    return width > height


def _warn_of_scenes(crops: Sequence[Source]) -> None:
    try:
        shapes = [read_picture(source.path).shape for source in crops[:: len(crops) // 3 + 1]]
    except (InputError, OSError):
        return  # named when its turn comes
    if shapes and all(looks_like_scene(width, height) for height, width, _ in shapes):
        _log.warning(
            "The pictures are wider than tall, but are taken as crops of one person. For scenes, add --scenes."
        )
