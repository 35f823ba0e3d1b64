"""Which detections are right, wrong or junk for a query, under each person-search protocol."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dldp_tf.data.boxes import Detections, iou
from dldp_tf.data.dataset import Sample
from dldp_tf.data.readers import prw
from dldp_tf.data.scenes import SceneCrop

PRW_DEPTH = 1000  # the original protocol ignores hits past this rank
_BACKGROUND, _JUNK = -1, -2


class Found:
    """The detections of all gallery scenes, in one list."""

    def __init__(self, scenes: Sequence[Path], detections: Sequence[Detections]) -> None:
        self.scenes = scenes
        self.number_of = {scene: number for number, scene in enumerate(scenes)}
        counts = [len(each) for each in detections]
        self.scene = np.repeat(np.arange(len(scenes)), counts)
        self.boxes = np.concatenate([each.boxes for each in detections])
        self.scores = np.concatenate([each.scores for each in detections])
        self._starts = np.cumsum([0, *counts])

    def __len__(self) -> int:
        return len(self.scores)

    def inside(self, scene: Path) -> np.ndarray:
        number = self.number_of[scene]
        return np.arange(self._starts[number], self._starts[number + 1])

    def crop(self, row: int) -> SceneCrop:
        return SceneCrop.at(self.scenes[self.scene[row]], self.boxes[row])

    def best(self, per_scene: float) -> np.ndarray:
        """A mask of the detections above the one threshold that keeps this many in an average scene."""
        count = max(round(per_scene * len(self.scenes)), 1)
        return self.scores >= (np.sort(self.scores)[-count] if count < len(self) else -np.inf)


class Verdicts(NamedTuple):
    right: np.ndarray  # the detections that are hits
    times_wrong: np.ndarray  # how often each detection is ranked as wrong; a listed scene may repeat
    matches: int  # the true matches, found or not


@dataclass(frozen=True, eq=False)
class ListedSearch:
    """A query with its own gallery scenes: CUHK-SYSU's protocol, and PRW's later one."""

    query: Sample
    scenes: np.ndarray  # their numbers
    truths: Sequence[SceneCrop]

    def judge(self, found: Found, kept: np.ndarray, scores: np.ndarray) -> Verdicts:
        times_wrong = np.bincount(self.scenes, minlength=len(found.scenes))[found.scene] * kept
        right = []
        for truth in self.truths:
            width, height = truth.box[2:]
            least_overlap = min(0.5, width * height / ((width + 10) * (height + 10)))
            rows = found.inside(truth.scene)
            rows = rows[
                (iou(found.boxes[rows], np.array([truth.box]))[:, 0] >= least_overlap) & (times_wrong[rows] > 0)
            ]
            if len(rows):
                right.append(rows[scores[rows].argmax()])
                times_wrong[right[-1]] -= 1
        return Verdicts(np.array(right, int), times_wrong, len(self.truths))


@dataclass(frozen=True, eq=False)
class LabelledSearch:
    """A query under PRW's original protocol, which labels all detections once, before any threshold."""

    query: Sample
    person: int
    labels: np.ndarray  # of each detection: a person's number, background or junk
    same_camera: np.ndarray
    matches: int

    def judge(self, found: Found, kept: np.ndarray, scores: np.ndarray) -> Verdicts:
        is_person = self.labels == self.person
        wrong = kept & ~is_person & (self.labels != _JUNK)
        return Verdicts(np.flatnonzero(kept & is_person & ~self.same_camera), wrong.astype(int), self.matches)


def prw_later(
    queries: Sequence[Sample], truths: Sequence[Sample], found: Found, cross_camera: bool
) -> list[ListedSearch]:
    """The gallery is every frame but the query's own or, with `cross_camera`, but its camera's."""
    cameras = np.array([prw.camera_of(scene) for scene in found.scenes])
    boxes: dict[str | None, dict[Path, SceneCrop]] = defaultdict(dict)
    for truth in truths:
        boxes[truth.person].setdefault(crop_of(truth).scene, crop_of(truth))
    searches = []
    for query in queries:
        searched = cameras != query.camera if cross_camera else np.ones(len(cameras), bool)
        if (own := found.number_of.get(crop_of(query).scene)) is not None:
            searched[own] = False
        matches = [crop for scene, crop in boxes[query.person].items() if searched[found.number_of[scene]]]
        searches.append(ListedSearch(query, np.flatnonzero(searched).astype(np.int32), matches))
    return searches


def prw_original(queries: Sequence[Sample], truths: Sequence[Sample], found: Found) -> list[LabelledSearch]:
    people = {person: number for number, person in enumerate({sample.person for sample in (*queries, *truths)})}
    people[None] = _JUNK
    by_scene, by_person = defaultdict(list), defaultdict(list)
    for truth in truths:
        by_scene[crop_of(truth).scene].append(truth)
        by_person[truth.person].append(truth)
    labels = np.full(len(found), _BACKGROUND)
    for scene, annotated in by_scene.items():
        rows = found.inside(scene)
        boxes = np.array([crop_of(truth).box for truth in annotated])
        labels[rows] = _labels(found.boxes[rows], boxes, np.array([people[truth.person] for truth in annotated]))
    cameras = np.array([prw.camera_of(scene) for scene in found.scenes])[found.scene]
    in_camera = {camera: cameras == camera for camera in {query.camera for query in queries}}
    return [
        LabelledSearch(
            query,
            people[query.person],
            labels,
            in_camera[query.camera],
            matches=sum(truth.camera != query.camera for truth in by_person[query.person]),
        )
        for query in queries
    ]


def crop_of(sample: Sample) -> SceneCrop:
    assert isinstance(sample.picture, SceneCrop)
    return sample.picture


def _labels(detected: np.ndarray, annotated: np.ndarray, people: np.ndarray) -> np.ndarray:
    inclusive = np.array([0, 0, 1, 1])  # This protocol counts both edge pixels of a box.
    overlaps = iou(detected + inclusive, annotated + inclusive)
    best = overlaps.max(axis=1)
    labels = np.select([best >= 0.5, best >= 0.3], [people[overlaps.argmax(axis=1)], _JUNK], _BACKGROUND)
    for person in np.unique(labels[labels >= 0]):
        claims = np.flatnonzero(labels == person)
        labels[np.delete(claims, best[claims].argmax())] = _JUNK
    return labels
