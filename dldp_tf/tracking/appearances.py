"""Turns a video into appearances: one for each time that a person passes."""

import dataclasses
import json
import os
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from dldp_tf.data.boxes import Detections
from dldp_tf.detection.loading import Detector, load_detector
from dldp_tf.progress import progress
from dldp_tf.runtime.embeddings import Embeddings
from dldp_tf.runtime.model import Model, load
from dldp_tf.storage import check_version
from dldp_tf.tracking.costs import Likeness
from dldp_tf.tracking.looks import look_at
from dldp_tf.tracking.tracker import START_MARGIN, Tracker
from dldp_tf.tracking.tracks import Crop, Track
from dldp_tf.video.decoding import Video, open_video
from dldp_tf.video.settings import VideoSettings

__all__ = ["Crop", "FinishedTrack", "Stretch", "VideoSettings", "appearance_batches", "find_tracks"]

CHECKPOINT_VERSION = 2


@dataclasses.dataclass(frozen=True, eq=False)
class FinishedTrack:
    """One person, from entering a video to leaving it; see `find_tracks`.

    Attributes:
        track: Its number, from 1 and unique within the video.
        frames: [N] numbers, from 1, of the frames in which the person was detected.
        times: [N] seconds.
        boxes: [N, 4] x, y, width and height.
        scores: [N] the detector's.
        crops: Up to eight, spread over the track; best first.
        embeddings: Of the crops' JPEG bytes, so another model can embed exactly the same pictures.
        joins: The number of the track in the previous segment that this one continues.

    >>> boxes = dldp_tf.load_detector(dldp_tf.DetectorSettings(detector="camera.txt"))
    >>> track = next(dldp_tf.find_tracks("camera.mp4", boxes))
    >>> track.track, len(track.frames) == len(track.detections)
    (1, True)
    """

    track: int
    frames: np.ndarray
    times: np.ndarray
    boxes: np.ndarray
    scores: np.ndarray
    crops: list[Crop]
    embeddings: Embeddings
    joins: int | None = None

    @property
    def detections(self) -> Detections:
        return Detections(self.boxes, self.scores)

    @property
    def best(self) -> Crop:
        return self.crops[0]


@dataclasses.dataclass(frozen=True)
class Stretch:
    """The appearances that ended since the previous batch. Store them and the checkpoint in one transaction."""

    appearances: list[FinishedTrack]
    checkpoint: bytes | None  # None in the last batch. It holds crops of people still in view.
    frame: int  # how far the pass has come
    handover: bytes | None = None  # in the last batch: the embeddings and motion of the people still in view


def find_tracks(
    video: Video | str | os.PathLike[str],
    detector: Detector | None = None,
    model: Model | None = None,
    settings: VideoSettings | None = None,
) -> Iterator[FinishedTrack]:
    """Detects and follows the people in a video, and streams their tracks in the order in which they end.

    Args:
        video: A file, a folder of frames, or what `open_video` returns.
        detector: From `load_detector`; by default, the default one.
        model: From `load`; by default, the default one.
        settings: How closely to watch and, unless `video` is already open, how to read it.

    >>> import dldp_tf
    >>> detector = dldp_tf.load_detector(dldp_tf.DetectorSettings(detector="camera.txt"))
    >>> for track in find_tracks("camera.mp4", detector):
    ...     print(track.track, track.times[0], track.times[-1], track.detections.boxes.shape)
    1 0.0 3.0 (31, 4)
    2 1.5 4.5 (31, 4)
    3 3.0 5.9 (30, 4)
    """
    video = video if isinstance(video, Video) else open_video(video, settings)
    for batch in appearance_batches(video, detector or load_detector(), model or load(), settings):
        yield from batch.appearances


def appearance_batches(
    video: Video,
    detector: Detector,
    model: Model,
    settings: VideoSettings | None = None,
    *,
    resume: bytes | None = None,
    handover: bytes | None = None,
    pause: float = 0,
    batch_seconds: float = 10,
) -> Iterator[Stretch]:
    """Streams a batch after each `batch_seconds` of work.

    Given a batch's checkpoint as `resume`, it yields just the appearances that would have followed that batch.
    Given the `handover` of a segment that ended `pause` seconds before this one starts, it knows the people in view.
    """
    settings = settings or VideoSettings()
    # A user's own boxes are taken at their word.
    margin = 0 if detector.looks_up else START_MARGIN
    tracker = Tracker((video.width, video.height), detector.min_score, settings.lost_seconds, margin)
    start, start_time, damaged = 1, None, 0
    if resume:
        state = _read_state(resume, video)
        start, start_time, damaged = state["frame"], state["time"], state.get("damaged", 0)
        tracker = tracker.restored(state["tracker"])
        if state["model_id"] != model.model_id:
            tracker.likeness = Likeness()
            tracker.tracks = [track for track in tracker.tracks if track.crops]
            for track in tracker.tracks:
                track.feature = model.embed([crop.jpeg for crop in track.crops]).pooled().side_by_side()[0]
    elif handover and (state := _read_state(handover, video))["model_id"] == model.model_id:
        tracker = tracker.restored(state["tracker"]).carried_over(state["time"] + max(pause, 0))
    rate = settings.looks_per_second or detector.looks_per_second
    period, min_motion = (0, 0) if detector.looks_up else (1 / rate, settings.min_motion)
    frames = (frame for frame in video.frames(start, start_time, period=period) if detector.listed(frame.number))
    ended: list[Track] = []
    due, reached = time.monotonic() + batch_seconds, start - 1
    with progress(label=video.path.name, unit="frames", total=video.frame_count, initial=reached) as bar:
        for look in look_at(frames, detector, model, min_motion):
            tracker.follow_camera(look.shift)
            # A resumed run starts with a fresh look, so only one of those can be the place to resume from.
            if look.fresh and time.monotonic() >= due:
                checkpoint = _state(tracker, model, frame=look.frame, time=look.time, damaged=damaged or video.damaged)
                yield Stretch([finished(track, model) for track in ended], checkpoint, look.frame)
                ended, due = [], time.monotonic() + batch_seconds
            ended += tracker.update(look)
            bar.update(look.frame - reached)
            reached = look.frame
    video.damaged = max(video.damaged, damaged)
    in_view = tracker.finish()
    tracker.tracks = [dataclasses.replace(track, sightings=track.sightings[-1:], crops=[]) for track in in_view]
    handover = _state(tracker, model, time=(tracker.time or 0) + 1 / video.rate)
    yield Stretch([finished(track, model) for track in ended + in_view], None, reached, handover)


def _state(tracker: Tracker, model: Model, **place: float) -> bytes:
    state = {"format_version": CHECKPOINT_VERSION, "model_id": model.model_id, "tracker": tracker.to_json()}
    return json.dumps(state | place).encode()


def _read_state(stored: bytes, video: Video) -> dict[str, Any]:
    state = json.loads(stored)
    check_version(video.path, state["format_version"], CHECKPOINT_VERSION)
    return state


def finished(track: Track, model: Model) -> FinishedTrack:
    rows = np.array(track.sightings)
    crops = sorted(track.crops, key=lambda crop: -crop.quality)
    # Poor crops show other people or half a body, and would blur the person's embedding.
    crops = [crop for crop in crops if crop.quality >= 0.25 * crops[0].quality]
    embeddings = model.embed([crop.jpeg for crop in crops])
    frames, times = rows[:, 0].astype(int), rows[:, 1]
    return FinishedTrack(track.number, frames, times, rows[:, 2:6], rows[:, 6], crops, embeddings, track.joins)
