"""Gathers the tracklets to adapt on: from a data set, or from one video or folder for each camera."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dldp_tf.classic.tracklets import numbered
from dldp_tf.data.cards import card_names
from dldp_tf.data.dataset import Dataset, Sample
from dldp_tf.data.folders import EXTENSIONS, picture_names
from dldp_tf.data.sources import known_folder, load_dataset
from dldp_tf.data.trials import tracklets_of
from dldp_tf.errors import InputError
from dldp_tf.footage.video_settings import VIDEO_EXTENSIONS
from dldp_tf.retrieval.inputs import InputSettings, Labels, list_sources, real_path
from dldp_tf.retrieval.records import Source

# More adds time and memory, and nothing that a linear map or two hours of training could use.
_MOST_TRACKLETS = 10_000
_MOST_FRAMES_EACH = 16


@dataclasses.dataclass(frozen=True, eq=False)
class Recordings:
    """Crops in tracklets. Whatever identities the data had end here."""

    pictures: list  # [F], one tracklet after another
    lengths: np.ndarray  # [T]
    cameras: np.ndarray  # [T], numbered from 0
    camera_names: list[str]

    @classmethod
    def of(cls, tracklets: Sequence[Sequence[Sample]]) -> "Recordings":
        kept = [tracklets[n] for n in np.sort(np.random.default_rng(0).permutation(len(tracklets))[:_MOST_TRACKLETS])]
        frames = [np.unique(np.linspace(0, len(one) - 1, _MOST_FRAMES_EACH).round().astype(int)) for one in kept]
        names = [str(tracklet[0].camera) for tracklet in kept]
        pictures = [tracklet[row].picture for tracklet, rows in zip(kept, frames, strict=True) for row in rows]
        return cls(pictures, np.array([len(rows) for rows in frames], int), numbered(names), list(dict.fromkeys(names)))


def named_dataset(names: Sequence[str], data_root: Path | None) -> Dataset | None:
    """The card, table or benchmark's folder that `names` gives; None if they are the cameras' videos and folders."""
    path = Path(names[0]).expanduser()
    if len(names) > 1 or path.suffix.lower() in VIDEO_EXTENSIONS:
        return None
    if path.is_dir() and not (data_root and names[0] in card_names()):
        return known_folder(path.absolute())
    return load_dataset(names[0], data_root)


def training_tracklets(dataset: Dataset) -> list[Sequence[Sample]]:
    samples = [sample for sample in dataset.samples if sample.split in ("train", None) and not sample.junk]
    if not samples:
        raise InputError(f"{dataset.name} has only query and gallery pictures; adapt learns from the split train.")
    if samples[0].camera is None:
        raise InputError(f"{dataset.name} does not say which camera took each picture; adapt needs a camera column.")
    return list(tracklets_of(samples))


def camera_sources(names: Sequence[str], kinds: InputSettings) -> list[Source]:
    """Each name is a camera's video or folder. A lone folder holds one of those for each camera."""
    places = [real_path(Path(name).expanduser()) for name in names]
    if len(places) == 1 and places[0].is_dir():
        files = picture_names(places[0], EXTENSIONS | VIDEO_EXTENSIONS)
        inside = [Path(name).parts[0] for name in files if "/" in name or Path(name).suffix.lower() not in EXTENSIONS]
        places = [places[0] / name for name in dict.fromkeys(inside)] or places
    if len(set(places)) < len(places):
        raise InputError("dataset names one video or folder twice; give each camera once.")
    for place in places:
        if place.is_file() and place.suffix.lower() in (".csv", ".toml", *EXTENSIONS):
            raise InputError(f"{place} is neither a video nor a folder; give one table, or one of those a camera.")
    shared = os.path.commonpath([place.parent for place in places])
    return [
        source
        for place in places
        for source in list_sources([place], kinds, Labels(camera=ascii(os.path.relpath(place, shared))[1:-1]))
    ]


def crop_samples(sources: Sequence[Source]) -> list[Sample]:
    """A folder inside a camera's folder is a tracklet, and a loose crop stands alone."""
    crops = [source for source in sources if source.kind == "crop"]
    tops = {camera: os.path.commonpath([c.path.parent for c in crops if c.camera == camera]) for camera in {c.camera for c in crops}}
    return [
        Sample(c.path, None, c.camera, tracklet=None if str(c.path.parent) == tops[c.camera] else str(c.path.parent))
        for c in crops
    ]
