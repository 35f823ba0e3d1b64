"""Which detector reads a source, and with which settings."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from dldp_tf.detection.box_files import BoxFile
from dldp_tf.detection.loading import BUILT_IN, Detector, DetectorSettings, load_detector
from dldp_tf.errors import InputError
from dldp_tf.ingest.inputs import digest_files
from dldp_tf.ingest.records import InputFile

_DIGEST = "detector_digest"

_Settings = TypeVar("_Settings")


def settings_from(kind: type[_Settings], flags: Mapping[str, Any]) -> _Settings:
    """Those of the flags that belong to this class of settings."""
    names = [field.name for field in dataclasses.fields(kind)]  # type: ignore[arg-type]
    return kind(**{name: flags[name] for name in names if name in flags})


def detection_for(source: InputFile) -> DetectorSettings:
    """The source's settings, with its own names in place of `{name}` and `{folder}` in the detector's."""
    settings = settings_from(DetectorSettings, source.settings)
    return dataclasses.replace(settings, detector=expanded(settings.detector, source.path))


def expanded(template: str, path: Path) -> str:
    """`{name}` stands for a file's name without its extension, and `{folder}` for the name of its folder."""
    path = path.absolute()
    return template.replace("{folder}", path.parent.name).replace("{name}", path.name if path.is_dir() else path.stem)


class Detectors:
    """Loads each detector when it is first needed, and keeps the latest few."""

    def __init__(self) -> None:
        self._load = functools.lru_cache(4)(lambda settings, _digest: load_detector(settings))
        self._digest = functools.lru_cache(1024)(_content_digest)

    def __getitem__(self, source: InputFile) -> Detector:
        settings = detection_for(source)
        if _is_template(source) and not Path(settings.detector).exists():
            raise InputError(f"its boxes, {settings.detector}, do not exist.")
        return self._load(settings, source.settings.get(_DIGEST))

    def pinned(self, source: InputFile) -> dict[str, Any]:
        """The source's settings, so that they mean the same in any folder, and change if a file of boxes does."""
        settings = dict(source.settings)
        if settings["detector"] not in BUILT_IN:
            place = Path(settings["detector"]).expanduser()
            if _is_template(source) or place.exists():
                settings["detector"] = str(place.resolve())
            if found := self._digest(detection_for(dataclasses.replace(source, settings=settings)).detector):
                settings[_DIGEST] = found
        return settings

    def look_again(self) -> None:
        """Files of boxes may have changed since they were last asked about."""
        self._digest.cache_clear()

    def check(self, sources: Sequence[InputFile]) -> None:
        """Refuses a detector that cannot serve, so that the job stops at once instead of skipping each file."""
        needs = [(source, detection_for(source)) for source in sources]
        own = [Path(settings.detector) for source, settings in needs if _is_template(source)]
        if own and not any(path.exists() for path in own):
            raise InputError(f"{own[0]} does not exist; {{name}} stands for each file's name without its extension.")
        groups: dict[DetectorSettings, list[InputFile]] = defaultdict(list)
        for source, settings in needs:
            groups[settings].append(source)
        for group in groups.values():
            if len(group) == 1 and _is_template(group[0]) and len(own) > 1:
                continue  # One bad file of boxes costs only the file that it is for.
            if isinstance(detector := self[group[0]], BoxFile):
                _check_boxes(detector, group)


def _check_boxes(boxes: BoxFile, sources: Sequence[InputFile]) -> None:
    if scenes := [source.path.absolute() for source in sources if source.kind == "scene"]:
        boxes.check_scenes(scenes)
    videos = [source.path for source in sources if source.kind == "video"]
    named_apart = any(map(boxes.names_video, videos)) and len({video.stem for video in videos}) == len(videos)
    if len(videos) > 1 and not named_apart:
        raise InputError(
            f"{boxes.path} holds one video's boxes, but there are {len(videos)} videos. Write {{name}} for each "
            "video's name, and {folder} for its folder's, as in --detector=boxes/{name}.txt."
        )


def _is_template(source: InputFile) -> bool:
    return any(mark in source.settings["detector"] for mark in ("{name}", "{folder}"))


def _content_digest(detector: str) -> str | None:
    """Of a file; of a folder, just its labels, or the card that stands for a model's weights."""
    place = Path(detector)
    files = sorted([*place.rglob("*.txt"), *place.glob("*.json")]) if place.is_dir() else [place]
    files = [file for file in files if file.is_file()]
    return digest_files(files).hex() if files else None
