"""Which detector reads a source, and with which settings."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from dldp_tf.detection.loading import Detector, DetectorSettings, load_detector
from dldp_tf.errors import InputError
from dldp_tf.ingest.inputs import digest_files
from dldp_tf.ingest.records import Source

_BUILT_IN = ("detr", DetectorSettings().detector)
_DIGEST = "detector_digest"

_Settings = TypeVar("_Settings")


def settings_from(kind: type[_Settings], flags: Mapping[str, Any]) -> _Settings:
    """Those of the flags that belong to this class of settings."""
    names = [field.name for field in dataclasses.fields(kind)]  # type: ignore[arg-type]
    return kind(**{name: flags[name] for name in names if name in flags})


def detection_for(source: Source) -> DetectorSettings:
    """The source's settings, with its own names in place of `{name}` and `{folder}` in the detector's."""
    settings = settings_from(DetectorSettings, source.settings)
    named = settings.detector.replace("{folder}", source.path.absolute().parent.name)
    name = source.path.absolute().name if source.path.is_dir() else source.path.stem
    return dataclasses.replace(settings, detector=named.replace("{name}", name))


class Detectors:
    """Loads each detector when it is first needed, and keeps the latest few."""

    def __init__(self) -> None:
        self._load = functools.lru_cache(4)(lambda settings, _digest: load_detector(settings))
        self._digest = functools.lru_cache(1024)(_content_digest)

    def __getitem__(self, source: Source) -> Detector:
        settings = detection_for(source)
        if _is_template(source) and not Path(settings.detector).exists():
            raise InputError(f"its boxes, {settings.detector}, do not exist.")
        return self._load(settings, source.settings.get(_DIGEST))

    def pinned(self, source: Source) -> dict[str, Any]:
        """The source's settings, so that they mean the same in any folder, and change if a file of boxes does."""
        settings = dict(source.settings)
        if settings["detector"] not in _BUILT_IN:
            place = Path(settings["detector"]).expanduser()
            if _is_template(source) or place.exists():
                settings["detector"] = str(place.resolve())
            if found := self._digest(detection_for(dataclasses.replace(source, settings=settings)).detector):
                settings[_DIGEST] = found
        return settings

    def look_again(self) -> None:
        """Files of boxes may have changed since they were last asked about."""
        self._digest.cache_clear()

    def check(self, sources: Sequence[Source]) -> None:
        """Refuses a detector that cannot serve, so that the job stops at once instead of skipping each file."""
        needs = [(source, detection_for(source)) for source in sources]
        own = [Path(settings.detector) for source, settings in needs if _is_template(source)]
        if own and not any(path.exists() for path in own):
            raise InputError(f"{own[0]} does not exist; {{name}} stands for each file's name without its extension.")
        videos = Counter(settings for source, settings in needs if source.kind == "video")
        for settings, source in {settings: source for source, settings in needs}.items():
            if _is_template(source) and len(own) > 1 and videos[settings] < 2:
                continue  # One bad file of boxes costs only its own source.
            if self[source].looks_up and videos[settings] > 1:
                raise InputError(
                    f"{settings.detector} holds one video's boxes, but there are {videos[settings]} videos. Write "
                    "{name} for each video's name, and {folder} for its folder's, as in --detector=boxes/{name}.txt."
                )


def _is_template(source: Source) -> bool:
    return any(mark in source.settings["detector"] for mark in ("{name}", "{folder}"))


def _content_digest(detector: str) -> str | None:
    place = Path(detector)
    files = [file for file in (sorted(place.rglob("*.txt")) if place.is_dir() else [place]) if file.is_file()]
    return digest_files(files).hex() if files else None
