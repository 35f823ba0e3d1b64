"""Cuts people's crops out of videos and scenes, into a folder that a later run goes on from."""

import dataclasses
import functools
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dldp_tf.data.dataset import Sample
from dldp_tf.data.pictures import read_picture
from dldp_tf.detection.boxes import cut_out
from dldp_tf.detection.loading import Detector, DetectorSettings, load_detector
from dldp_tf.errors import InputError
from dldp_tf.ingest.inputs import digest
from dldp_tf.ingest.records import Source
from dldp_tf.progress import progress
from dldp_tf.runtime.model import Model
from dldp_tf.storage import atomic, read_json, write_json
from dldp_tf.tracking.appearances import appearance_batches
from dldp_tf.tracking.tracks import encode_crop
from dldp_tf.video.decoding import open_video
from dldp_tf.video.settings import VideoSettings

FORMAT_VERSION = 1
_STATE_FILE = "tracks.json"


def harvest(
    sources: Sequence[Source], folder: Path, model: Model, detection: DetectorSettings, video: VideoSettings
) -> list[Sample]:
    """The crops of every video and scene among the sources. `{name}` in the detector stands for a video's name."""
    videos = [source for source in sources if source.kind == "video"]
    if len(videos) > 1 and detection.detector.endswith((".txt", ".csv")) and "{name}" not in detection.detector:
        raise InputError(
            f"{detection.detector} holds one video's boxes, and there are {len(videos)} videos; "
            "write {name} for each video's name, as in --detector=boxes/{name}.txt."
        )
    for source in videos:  # A broken file is found now, not after hours on the others.
        open_video(source.path, video.frame_rate)
    detectors = functools.cache(load_detector)
    samples = []
    for source in progress(
        [source for source in sources if source.kind != "crop"], label="finding people", unit="files"
    ):
        settings = dataclasses.replace(detection, detector=detection.detector.replace("{name}", source.path.stem))
        boxes = digest(Path(settings.detector)) if Path(settings.detector).is_file() else b""
        key = hashlib.sha256(repr((digest(source.path), boxes, settings, video, model.model_id)).encode())
        place = folder / key.hexdigest()[:16]
        state: dict[str, Any] = {"tracks": [], "checkpoint": None, "finished": False}
        if (place / _STATE_FILE).exists():
            state = read_json(place / _STATE_FILE, FORMAT_VERSION)
        if not state["finished"]:
            if source.kind == "video":
                _track(source.path, place, state, detectors(settings), model, video)
            else:
                _detect(source.path, place, state, detectors(settings))
        for track, frames in state["tracks"]:
            name = f"{place.name}/{track}"
            samples += [Sample(_crop(place, track, n), None, source.camera, tracklet=name, frame=n) for n in frames]
    return samples


def _track(path: Path, place: Path, state: dict, detector: Detector, model: Model, settings: VideoSettings) -> None:
    resume = state["checkpoint"] and state["checkpoint"].encode()
    for batch in appearance_batches(open_video(path, settings.frame_rate), detector, model, settings, resume=resume):
        for appearance in batch.appearances:
            _keep(place, state, appearance.track, {crop.frame: crop.jpeg for crop in appearance.crops})
        state |= {"checkpoint": batch.checkpoint and batch.checkpoint.decode(), "finished": not batch.checkpoint}
        write_json(place / _STATE_FILE, state, FORMAT_VERSION)


def _detect(path: Path, place: Path, state: dict, detector: Detector) -> None:
    pixels = read_picture(path)
    for number, box in enumerate(detector.detect(pixels, str(path)).boxes, 1):
        _keep(place, state, number, {1: encode_crop(cut_out(pixels, box))})
    write_json(place / _STATE_FILE, state | {"finished": True}, FORMAT_VERSION)


def _keep(place: Path, state: dict, track: int, crops: dict[int, bytes]) -> None:
    for frame, jpeg in crops.items():
        with atomic(_crop(place, track, frame)) as draft:
            draft.write_bytes(jpeg)
    state["tracks"].append([track, sorted(crops)])


def _crop(place: Path, track: int, frame: int) -> Path:
    return place / str(track) / f"{frame}.jpg"
