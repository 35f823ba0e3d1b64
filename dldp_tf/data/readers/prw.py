"""PRW: whole frames with boxes. The gallery split holds the true boxes of the test frames."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dldp_tf.data.cards import Card, Layout
from dldp_tf.data.dataset import Sample
from dldp_tf.data.matlab import find_beside, read_variable
from dldp_tf.data.scenes import SceneCrop
from dldp_tf.data.trials import grouped, shuffled
from dldp_tf.errors import InputError

_TEST_LIST = "frame_test.mat"


def read(top: Path, layout: Layout, card: Card) -> Iterator[Sample]:
    if layout.holds != _TEST_LIST:
        yield from _from_coco(top)
        return
    queries = list(_queries(top))
    # Some people are in training and test frames alike. Those whom a query asks for are kept out of training.
    asked = {sample.person for sample in queries}
    train = [sample for sample in _annotated(top, "train", "train") if sample.person not in asked | {None}]
    trained = {sample.person for sample in train}
    yield from train
    yield from queries
    for sample in _annotated(top, "test", "gallery"):
        # The others are never a match, and keep a label only so that they stay wrong, not junk.
        renamed = Sample(sample.picture, f"{sample.person} in test", sample.camera, sample.split)
        yield renamed if sample.person in trained else sample


def gallery_scenes(top: Path) -> list[Path]:
    if (top / _TEST_LIST).is_file():
        return _frames(top, "test")
    return list(_coco(top)[0].values())


def camera_of(frame: Path) -> str:
    return frame.name[1]


def _frames(top: Path, part: str) -> list[Path]:
    names = np.atleast_1d(read_variable(top / f"frame_{part}.mat", f"img_index_{part}"))
    return [top / "frames" / f"{name}.jpg" for name in names]


def _sample(frame: Path, person: float, box: list[float], split: str) -> Sample:
    return Sample(SceneCrop.at(frame, box), str(int(person)) if person > 0 else None, camera_of(frame), split)


def _annotated(top: Path, part: str, split: str) -> Iterator[Sample]:
    for frame in _frames(top, part):
        rows = read_variable(top / "annotations" / f"{frame.name}.mat", "box_new", "anno_file", "anno_previous")
        yield from (_sample(frame, person, box, split) for person, *box in np.reshape(rows, (-1, 5)).tolist())


def _queries(top: Path) -> Iterator[Sample]:
    path = top / "query_info.txt"
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), 1):
        if fields := line.split():
            try:
                person, x, y, width, height = map(float, fields[:-1])
            except ValueError:
                raise InputError(f'{path}, line {number}: found "{line}"; expected id x y w h frame.') from None
            yield _sample(top / "frames" / f"{fields[-1]}.jpg", person, [x, y, width, height], "query")


def _coco(top: Path) -> tuple[dict[int, Path], list[dict]]:
    """The frames that are there, by id, and the boxes in them."""
    path = find_beside(top, "train_pid.json", "prw-coco")
    try:
        content = json.loads(path.read_bytes())
        listed = {image["id"]: top / "frames" / image["file_name"] for image in content["images"]}
        frames = {number: frame for number, frame in listed.items() if frame.exists()}
        return frames, [box for box in content["annotations"] if box["image_id"] in frames]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not PRW's annotations as COCO JSON ({error!r}).") from error


def _from_coco(top: Path) -> Iterator[Sample]:
    """This form numbers its people from 0. It lists no queries, so one box of each person and camera is drawn."""
    frames, boxes = _coco(top)
    gallery = [_sample(frames[box["image_id"]], box["person_id"] + 1, box["bbox"], "gallery") for box in boxes]
    for key, samples in grouped(gallery, lambda sample: (sample.person, sample.camera)).items():
        if key[0] is not None:
            chosen = samples[shuffled(range(len(samples)), key)[0]]
            yield Sample(chosen.picture, chosen.person, chosen.camera, "query")
    yield from gallery
