"""Turns a video into appearances: one for each time that a person passes."""

import dataclasses
import json
import time
from collections.abc import Iterator

import numpy as np

from dldp_tf.detection.detector import Detector
from dldp_tf.progress import progress
from dldp_tf.runtime.embeddings import Embeddings
from dldp_tf.runtime.model import Model
from dldp_tf.storage import check_version
from dldp_tf.tracking.looks import look_at, spaced
from dldp_tf.tracking.tracker import Likeness, Tracker
from dldp_tf.tracking.tracks import Crop, Track
from dldp_tf.video.decoding import Video
from dldp_tf.video.settings import VideoSettings

__all__ = ["Crop", "FinishedTrack", "Stretch", "VideoSettings", "appearance_batches", "find_appearances"]

CHECKPOINT_VERSION = 1


@dataclasses.dataclass(frozen=True, eq=False)
class FinishedTrack:
    """A finished track. Its arrays hold the N frames in which the person was detected."""

    track: int  # from 1, unique within the video
    frames: np.ndarray  # [N], from 1
    times: np.ndarray  # [N] seconds
    boxes: np.ndarray  # [N, 4]
    scores: np.ndarray  # [N]
    crops: list[Crop]  # up to eight, spread over the track; best first
    embeddings: Embeddings  # of the crops' JPEG bytes, so another model can embed exactly the same pictures

    @property
    def best(self) -> Crop:
        return self.crops[0]


@dataclasses.dataclass(frozen=True)
class Stretch:
    """The appearances that ended since the previous batch. Store them and the checkpoint in one transaction."""

    appearances: list[FinishedTrack]
    checkpoint: bytes | None  # None in the last batch. It holds crops of people still in view.
    frame: int  # how far the pass has come


def find_appearances(
    video: Video, detector: Detector, model: Model, settings: VideoSettings | None = None
) -> Iterator[FinishedTrack]:
    """Streams appearances in the order in which they end."""
    for batch in appearance_batches(video, detector, model, settings):
        yield from batch.appearances


def appearance_batches(
    video: Video,
    detector: Detector,
    model: Model,
    settings: VideoSettings | None = None,
    *,
    resume: bytes | None = None,
    batch_seconds: float = 10,
) -> Iterator[Stretch]:
    """Streams a batch after each `batch_seconds` of work.

    Given a batch's checkpoint as `resume`, it yields just the appearances that would have followed that batch.
    """
    settings = settings or VideoSettings()
    tracker = Tracker((video.width, video.height), detector.min_score, settings.lost_seconds)
    start, start_time = 1, None
    if resume:
        state = json.loads(resume)
        check_version(video.path, state["format_version"], CHECKPOINT_VERSION)
        start, start_time, tracker = state["frame"], state["time"], tracker.restored(state["tracker"])
        if state["model_id"] != model.model_id:
            tracker.likeness = Likeness()
            for track in tracker.tracks:
                track.feature = model.embed([crop.jpeg for crop in track.crops]).pooled().side_by_side()[0]
    period, min_motion = (0, 0) if detector.looks_up else (1 / settings.looks_per_second, settings.min_motion)
    frames = spaced(video.frames(start, start_time), period)
    ended: list[Track] = []
    due, reached = time.monotonic() + batch_seconds, start - 1
    with progress(label=video.path.name, unit="frames", total=video.frame_count, initial=reached) as bar:
        for look in look_at(frames, tracker.size, detector, model, min_motion):
            tracker.follow_camera(look.shift)
            # A resumed run starts with a fresh look, so only one of those can be the place to resume from.
            if look.fresh and time.monotonic() >= due:
                state = {"format_version": CHECKPOINT_VERSION, "model_id": model.model_id}
                state |= {"frame": look.frame, "time": look.time, "tracker": tracker.to_json()}
                yield Stretch([_appearance(track, model) for track in ended], json.dumps(state).encode(), look.frame)
                ended, due = [], time.monotonic() + batch_seconds
            ended += tracker.update(look)
            bar.update(look.frame - reached)
            reached = look.frame
    yield Stretch([_appearance(track, model) for track in ended + tracker.finish()], None, reached)


def _appearance(track: Track, model: Model) -> FinishedTrack:
    rows = np.array(track.sightings)
    crops = sorted(track.crops, key=lambda crop: -crop.quality)
    # Poor crops show other people or half a body, and would blur the person's embedding.
    crops = [crop for crop in crops if crop.quality >= 0.25 * crops[0].quality]
    embeddings = model.embed([crop.jpeg for crop in crops])
    return FinishedTrack(track.number, rows[:, 0].astype(int), rows[:, 1], rows[:, 2:6], rows[:, 6], crops, embeddings)
