"""Person re-identification for cameras that the model has never seen."""

import importlib
from typing import TYPE_CHECKING, Any

from dldp_tf.errors import InputError

if TYPE_CHECKING:
    from dldp_tf.data.boxes import Detections
    from dldp_tf.detection.detector import Detector
    from dldp_tf.detection.loading import DetectorSettings, load_detector
    from dldp_tf.ingest.records import Appearance, Match
    from dldp_tf.runtime.embeddings import Embeddings, similarity
    from dldp_tf.runtime.model import Model, load
    from dldp_tf.search.index import Index
    from dldp_tf.search.people import People, Person
    from dldp_tf.search.results import Results
    from dldp_tf.tracking.appearances import FinishedTrack, find_tracks
    from dldp_tf.tracking.live import LiveTracker
    from dldp_tf.tracking.tracks import Crop
    from dldp_tf.video.decoding import Frame, Video, open_video
    from dldp_tf.video.settings import VideoSettings

__all__ = [
    "Appearance",
    "Crop",
    "Detections",
    "Detector",
    "DetectorSettings",
    "Embeddings",
    "FinishedTrack",
    "Frame",
    "Index",
    "InputError",
    "LiveTracker",
    "Match",
    "Model",
    "People",
    "Person",
    "Results",
    "Video",
    "VideoSettings",
    "find_tracks",
    "load",
    "load_detector",
    "open_video",
    "similarity",
]

# Imported on first use, so that `dldp --help` waits for none of them.
_HOMES = {
    "Appearance": "ingest.records",
    "Crop": "tracking.tracks",
    "Detections": "data.boxes",
    "Detector": "detection.detector",
    "DetectorSettings": "detection.loading",
    "Embeddings": "runtime.embeddings",
    "FinishedTrack": "tracking.appearances",
    "Frame": "video.decoding",
    "Index": "search.index",
    "LiveTracker": "tracking.live",
    "Match": "ingest.records",
    "Model": "runtime.model",
    "People": "search.people",
    "Person": "search.people",
    "Results": "search.results",
    "Video": "video.decoding",
    "VideoSettings": "video.settings",
    "find_tracks": "tracking.appearances",
    "load": "runtime.model",
    "load_detector": "detection.loading",
    "open_video": "video.decoding",
    "similarity": "runtime.embeddings",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
