"""What `adapt --dataset` names: a data set, or one video or folder for each camera."""

import logging
import os
from collections.abc import Collection, Sequence
from pathlib import Path

from dldp_tf.data.cards import card_names
from dldp_tf.data.dataset import Dataset, Sample
from dldp_tf.data.folders import EXTENSIONS, picture_names
from dldp_tf.data.sources import known_folder, load_dataset
from dldp_tf.data.trials import grouped
from dldp_tf.errors import InputError
from dldp_tf.ingest.flags import refuse_idle_flags
from dldp_tf.ingest.harvest import harvest
from dldp_tf.ingest.inputs import InputSettings, Labels, real_path
from dldp_tf.ingest.reading import Reader
from dldp_tf.ingest.records import InputFile
from dldp_tf.video.settings import VIDEO_EXTENSIONS

_log = logging.getLogger(__name__)


def named_dataset(names: Sequence[str], data_root: Path | None) -> Dataset | None:
    """The card, table or benchmark's folder that `names` gives; None if they are the cameras' videos and folders."""
    path = Path(names[0]).expanduser()
    if len(names) > 1 or path.suffix.lower() in VIDEO_EXTENSIONS:
        return None
    if path.is_dir() and not (data_root and names[0] in card_names()):
        return known_folder(path.absolute())
    return load_dataset(names[0], data_root)


def camera_dataset(
    names: Sequence[str], kinds: InputSettings, reader: Reader, folder: Path, given: Collection[str] = ()
) -> Dataset:
    """The cameras' crops. Those of videos and scenes are cut out into `folder`. `given` are the user's flags."""
    sources = _camera_sources(names, kinds, reader)
    refuse_idle_flags(given, sources, reader)
    for name in names:
        if real_path(folder).is_relative_to(real_path(Path(name).expanduser())):
            raise InputError(f"the workdir is inside {name}, where its crops would pass for a camera's; give another.")
    samples = _crop_samples(sources) + harvest(sources, reader, folder)
    if gaps := reader.coverage.text():
        _log.warning(gaps)
    return Dataset("recordings", folder, tuple(samples))


def _camera_sources(names: Sequence[str], kinds: InputSettings, reader: Reader) -> list[InputFile]:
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
        for source in reader.sources([place], kinds, Labels(camera=ascii(os.path.relpath(place, shared))[1:-1]))
    ]


def _crop_samples(sources: Sequence[InputFile]) -> list[Sample]:
    """A folder inside a camera's folder is a tracklet, and a loose crop stands alone."""
    samples = []
    crops = [Sample(source.path, None, source.camera) for source in sources if source.kind == "crop"]
    for camera, group in grouped(crops, lambda crop: crop.camera).items():
        folders = [str(Path(str(crop.picture)).parent) for crop in group]
        top = os.path.commonpath(folders)
        for crop, folder in zip(group, folders, strict=True):
            samples.append(Sample(crop.picture, None, camera, tracklet=None if folder == top else folder))
    return samples
