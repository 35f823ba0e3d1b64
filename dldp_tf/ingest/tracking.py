"""Tracks one video into files."""

import contextlib
import dataclasses
import time
from pathlib import Path

from dldp_tf.detection.loading import DetectorSettings, load_detector
from dldp_tf.errors import InputError
from dldp_tf.ingest.track_files import sightings, tracklet_writer, write_mot
from dldp_tf.runtime.model import Model
from dldp_tf.storage import atomic
from dldp_tf.tracking.appearances import VideoSettings, find_appearances
from dldp_tf.video.decoding import open_video


@dataclasses.dataclass(frozen=True)
class Tracked:
    tracks: int
    damaged: int
    seconds: float  # of work, not counting the loading of models


def track_video(
    path: Path,
    output: Path,
    model: Model,
    detection: DetectorSettings,
    settings: VideoSettings,
    crops: Path | None = None,
    camera: str | None = None,
) -> Tracked:
    """Writes MOTChallenge text to `output` and, with `crops`, tracklets for `adapt` into that folder."""
    video = open_video(path, settings.frame_rate)
    if output.is_dir():
        raise InputError(f"{output} is a folder; expected the name of a text file, such as {output / 'tracks.txt'}.")
    for given in (path, Path(detection.detector).expanduser()):
        if output.exists() and given.exists() and output.samefile(given):
            raise InputError(f"{output} is also an input, and would be overwritten; choose another output.")
    with contextlib.ExitStack() as stack:
        # Opened first, so that a place that cannot be written to fails before the long work.
        draft = stack.enter_context(atomic(output))
        save = stack.enter_context(tracklet_writer(crops, path, camera)) if crops else None
        detector = load_detector(detection)
        start, tracks = time.perf_counter(), []
        for appearance in find_appearances(video, detector, model, settings):
            tracks.append(sightings(appearance))
            if save:
                save(appearance)
        with draft.open("w", encoding="ascii") as file:
            write_mot(file, tracks)
    return Tracked(len(tracks), video.damaged, time.perf_counter() - start)
