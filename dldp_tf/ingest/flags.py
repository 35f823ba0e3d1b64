"""Refuses the flags that would change nothing for the input at hand."""

import dataclasses
from collections.abc import Collection, Sequence
from pathlib import Path

from dldp_tf.detection.box_files import is_box_file
from dldp_tf.detection.loading import DetectorSettings
from dldp_tf.errors import InputError
from dldp_tf.ingest.detectors import expanded
from dldp_tf.ingest.reading import Reader
from dldp_tf.ingest.records import InputFile
from dldp_tf.video.settings import VideoSettings


def refuse_idle_flags(given: Collection[str], sources: Sequence[InputFile], reader: Reader) -> None:
    """`given` are the names of the flags that the user wrote."""
    detection, video = ([field.name for field in dataclasses.fields(s)] for s in (DetectorSettings, VideoSettings))
    kinds = {source.kind for source in sources}
    detected = [source for source in sources if source.kind in ("scene", "video")]
    idle: dict[str, str] = {}
    if not detected:
        idle |= dict.fromkeys(detection, "the input holds only crops (for whole scenes, add --scenes)")
    else:
        chosen = {reader.settings_of(source)["detector"]: source for source in reversed(detected)}
        each = [_idle_with(detector, source) for detector, source in chosen.items()]
        idle |= {name: cause for name, cause in each[0].items() if all(name in other for other in each)}
    if "video" not in kinds:
        idle |= dict.fromkeys(video, "the input holds no video (for a folder of frames, add --frames)")
    if "crop" not in kinds and "scene" not in kinds:
        idle["scenes"] = "the input holds no loose pictures"
    if "frames" in given and not any(source.path.is_dir() for source in detected):
        idle["frames"] = "the input is no folder of frames"
    for name, cause in idle.items():
        if name in given:
            raise InputError(f"--{name} does not apply: {cause}. Leave it out.")


def _idle_with(detector: str, source: InputFile) -> dict[str, str]:
    idle = dict.fromkeys(*DetectorSettings(detector=detector).idle_flags())
    if is_box_file(Path(expanded(detector, source.path))):
        idle |= dict.fromkeys(["looks_per_second", "min_motion"], "a file of boxes says which frames count")
    return idle
