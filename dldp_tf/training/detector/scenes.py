"""Training scenes and people to paste, decoded once into one file that is then mapped into memory."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from dldp_tf.data.pictures import list_pictures, read_picture
from dldp_tf.detection.loading import DetectorSettings, load_detector
from dldp_tf.errors import InputError
from dldp_tf.progress import progress
from dldp_tf.storage import atomic, read_json, write_json
from dldp_tf.training.detector.annotations import MASK_ENDING, completed, read_mask, read_people
from dldp_tf.training.detector.settings import SceneDataSettings

FORMAT_VERSION = 1
CUT_OUTS = "cut-outs"  # the source of the people who have masks
_LONGEST_SCENE, _LONGEST_PERSON = 640, 192
_CROPS_OF_A_FOLDER = 2500
_TEACHER_SIZE = 448


@dataclasses.dataclass(frozen=True, eq=False)
class Scene:
    pixels: np.ndarray  # [H, W, 3], or [H, W, 4] with opacity
    boxes: np.ndarray = dataclasses.field(default_factory=lambda: np.empty((0, 4)))
    doubts: np.ndarray = dataclasses.field(default_factory=lambda: np.empty((0, 4)))  # boxes that may be people

    def shrunk(self, longest: int) -> "Scene":
        image = Image.fromarray(self.pixels)
        image.thumbnail((longest, longest), Image.Resampling.BILINEAR)
        scale = np.tile(np.divide(image.size, self.pixels.shape[1::-1]), 2)
        return Scene(np.asarray(image), self.boxes * scale, self.doubts * scale)


def list_sources(settings: SceneDataSettings) -> dict[str, list[Path]]:
    """The pictures of each folder that the settings name."""
    sources = {}
    for name in (*settings.scenes, *settings.pasted_crops):
        folder = settings.data_root / name
        paths = (
            [path for path in list_pictures(folder) if not path.name.endswith(MASK_ENDING)] if folder.is_dir() else []
        )
        if not paths:
            raise InputError(f"{folder} is not a folder with pictures; check --data_root.")
        sources[name] = paths if name in settings.scenes else paths[:: -(-len(paths) // _CROPS_OF_A_FOLDER)]
    return sources


def prepared_scenes(settings: SceneDataSettings, folder: Path) -> dict[str, list[Scene]]:
    """By source. They are read and kept in `folder` the first time."""
    if not folder.is_dir():
        with atomic(folder) as draft:
            draft.mkdir()
            _store(_read(settings), draft)
    pixels = np.asarray(np.memmap(folder / "pixels.bin", mode="r"))
    sources: dict[str, list[Scene]] = {}
    for source, start, shape, *boxes in read_json(folder / "scenes.json", FORMAT_VERSION)["scenes"]:
        own = pixels[start : start + np.prod(shape)].reshape(shape)
        sources.setdefault(source, []).append(Scene(own, *(np.reshape(rows, (-1, 4)) for rows in boxes)))
    return sources


def _store(scenes: Iterator[tuple[str, Scene]], folder: Path) -> None:
    records = []
    with (folder / "pixels.bin").open("wb") as file:
        for source, scene in scenes:
            records.append([source, file.tell(), scene.pixels.shape, scene.boxes.tolist(), scene.doubts.tolist()])
            file.write(scene.pixels.tobytes())
    write_json(folder / "scenes.json", {"scenes": records}, FORMAT_VERSION)


def _read(settings: SceneDataSettings) -> Iterator[tuple[str, Scene]]:
    coco_files = [load_detector(DetectorSettings(detector=str(settings.data_root / f))) for f in settings.coco_boxes]
    teacher = (
        load_detector(DetectorSettings(detector="detr", detector_size=_TEACHER_SIZE, close_ups=False))
        if settings.incomplete
        else None
    )
    for source, paths in list_sources(settings).items():
        for path in progress(paths, label=source, unit="pictures"):
            pixels = read_picture(path)
            if source not in settings.scenes:
                yield source, Scene(pixels).shrunk(_LONGEST_PERSON)
                continue
            scene = Scene(pixels, read_people(path, settings.data_root / source, pixels, coco_files))
            if teacher and source in settings.incomplete:
                scene = Scene(pixels, *completed(scene.boxes, teacher.candidates(pixels, str(path))))
            if not _is_sideways(scene.boxes):
                yield source, scene.shrunk(_LONGEST_SCENE)
            if (mask := read_mask(path, settings.data_root / source)) is not None:
                yield from ((CUT_OUTS, person) for person in _cut_outs(pixels, mask))


def _is_sideways(boxes: np.ndarray) -> bool:
    """Some data sets hold turned copies of their pictures."""
    return len(boxes) > 0 and bool(np.median(boxes[:, 2] - 1.25 * boxes[:, 3]) > 0)


def _cut_outs(pixels: np.ndarray, mask: np.ndarray) -> Iterator[Scene]:
    for person in np.unique(mask[mask > 0]):
        image = Image.fromarray(np.dstack([pixels, np.uint8(255) * (mask == person)]))
        yield Scene(np.asarray(image.crop(image.getbbox()))).shrunk(_LONGEST_PERSON)
