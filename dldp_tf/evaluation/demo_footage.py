"""The demo's second half: rendered video from several cameras goes into an index, which is searched and grouped."""

import dataclasses
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from dldp_tf.data.boxes import cut_out, iou
from dldp_tf.data.rendered.scenes import render_video, street_frames
from dldp_tf.detection.loading import DetectorSettings
from dldp_tf.ingest.records import Appearance
from dldp_tf.runtime.model import Model
from dldp_tf.search.index import Index
from dldp_tf.search.people_report import PeopleSection
from dldp_tf.search.results import Results
from dldp_tf.storage import atomic

_CAMERAS = ("gate", "hall", "yard")  # in the order passed
_PARTIES = range(10, 15)  # the seeds of groups who walk together; the training sites have lower ones
_PARTY_SIZE = 4
_FRAMES = 60
_FIRST_CLOCK = datetime(2026, 5, 17, 8, 30)
_MATCHES = 6


@dataclasses.dataclass(frozen=True)
class Footage:
    query: np.ndarray
    searches: dict[str, Results]  # by heading
    right: set[str | None]  # the keys of the query's true appearances
    people: PeopleSection
    true_count: int

    def summary(self) -> str:
        return f"Footage from {len(_CAMERAS)} cameras: {self.people.count} Rendered were {self.true_count}."


def index_footage(folder: Path, model: Model) -> Footage:
    """Writes `folder/footage` and `folder/index`. The rendered boxes stand in for a detector."""
    footage, index = folder / "footage", Index(folder / "index", model)
    if not footage.exists():
        with atomic(footage) as draft:
            _render(draft)
    for camera in _CAMERAS:
        detection = DetectorSettings(detector=str(footage / camera / "{name}.txt"))
        videos = sorted((footage / camera).glob("*.mp4"))
        index.add(videos, camera=camera, start="%Y%m%d-%H%M%S", detection=detection)
    query, people = _query(), index.people()
    searches = {"With the site": index.results(query, _MATCHES), "Without": index.results(query, _MATCHES, site=False)}
    right = {seen.key for person in people for seen in person.appearances if _shows_the_query(seen)}
    return Footage(query, searches, right, PeopleSection.of(index, people), len(_PARTIES) * _PARTY_SIZE)


def _name(party: int, camera: int) -> str:
    return f"{_FIRST_CLOCK + timedelta(seconds=20 * party + 9 * camera):%Y%m%d-%H%M%S}"


def _render(folder: Path) -> None:
    for camera, name in enumerate(_CAMERAS):
        for party, seed in enumerate(_PARTIES):
            video = folder / name / f"{_name(party, camera)}.mp4"
            render_video(video, people=_PARTY_SIZE, frames=_FRAMES, seed=seed, camera=camera)


def _query() -> np.ndarray:
    """The first passer-by, still alone, as a camera outside the index sees them."""
    frames = street_frames(people=_PARTY_SIZE, frames=_FRAMES, seed=_PARTIES[0], camera=len(_CAMERAS))
    scene, boxes = next(frame for number, frame in enumerate(frames) if number == 5)
    return cut_out(np.asarray(scene), boxes[1])


def _shows_the_query(seen: Appearance) -> bool:
    video = seen.source.path
    if video.stem != _name(0, _CAMERAS.index(video.parent.name)):
        return False
    truth = np.loadtxt(video.with_suffix(".txt"), delimiter=",")
    present = truth[truth[:, 0] == seen.frame]
    return bool(present[iou(np.array([seen.box]), present[:, 2:6])[0].argmax(), 1] == 1)
