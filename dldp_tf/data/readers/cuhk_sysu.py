"""CUHK-SYSU: whole scenes with boxes. The gallery split holds the true boxes of the test scenes."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dldp_tf.data.cards import Card, Layout
from dldp_tf.data.dataset import Sample
from dldp_tf.data.matlab import read_variable
from dldp_tf.data.scenes import SceneCrop

GALLERY_SIZES = ("50", "100", "500", "1000", "2000", "4000")
_LISTS = {
    **{size: (f"train_test/TestG{size}.mat", f"TestG{size}") for size in GALLERY_SIZES},
    "occlusion": ("subset/Occlusion.mat", "Occlusion1"),
    "resolution": ("subset/Resolution.mat", "Test_Size"),
}


class QueryList(NamedTuple):
    person: str
    query: SceneCrop
    scenes: list[Path]  # as listed: a few repeat a scene, or name the query's own
    truths: list[SceneCrop]


def read(top: Path, layout: Layout, card: Card) -> Iterator[Sample]:
    for person in _records(top / "annotation/test/train_test/Train.mat", "Train"):
        for entry in np.atleast_1d(person.scene):
            yield Sample(_crop(top, entry), person.idname, split="train")
    lists = query_lists(top, "100")
    yield from (Sample(listed.query, listed.person, split="query") for listed in lists)
    # Images.mat has no identities; its boxes equal those of the lists exactly.
    people = {crop: listed.person for listed in lists for crop in (listed.query, *listed.truths)}
    tested = set(gallery_scenes(top))
    for image in _records(top / "annotation/Images.mat", "Img"):
        if (scene := _scene(top, image.imname)) in tested:
            crops = (SceneCrop.at(scene, box.idlocate) for box in np.atleast_1d(image.box))
            yield from (Sample(crop, people.get(crop), split="gallery") for crop in crops if min(crop.box[2:]) > 0)


def gallery_scenes(top: Path) -> list[Path]:
    return [_scene(top, name) for name in _records(top / "annotation/pool.mat", "pool")]


def query_lists(top: Path, name: str) -> list[QueryList]:
    """`name` is a gallery size, "occlusion" or "resolution"."""
    file, variable = _LISTS[name]
    scene = functools.cache(functools.partial(_scene, top))  # The largest list names each scene 1,700 times.
    return [
        QueryList(
            record.Query.idname,
            _crop(top, record.Query),
            [scene(entry.imname) for entry in np.atleast_1d(record.Gallery)],
            [_crop(top, entry) for entry in np.atleast_1d(record.Gallery) if entry.idlocate.size],
        )
        for record in _records(top / "annotation/test" / file, variable)
    ]


def _records(path: Path, variable: str) -> np.ndarray:
    return np.atleast_1d(read_variable(path, variable))


def _scene(top: Path, name: str) -> Path:
    return top / "Image/SSM" / name


def _crop(top: Path, entry: Any) -> SceneCrop:
    return SceneCrop.at(_scene(top, entry.imname), entry.idlocate)
