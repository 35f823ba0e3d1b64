"""Joins detections into tracks in ByteTrack's two rounds: sure boxes first, then doubtful ones.

Looks are almost half a second apart, when a walker's boxes hardly overlap. So the cost of a match is not overlap
but a negative log-likelihood of position, height and appearance.
"""

import dataclasses
from typing import Any, Self

import numpy as np
from scipy.optimize import linear_sum_assignment

from dldp_tf.detection.boxes import corners, intersection
from dldp_tf.tracking.looks import Look
from dldp_tf.tracking.tracks import BOX_NOISE, Track

_MOST_COST = 7.0
_MOST_DOUBTFUL_COST = 4.0
_HEIGHT_NOISE = 0.12  # of the logarithm of a box's height
_LOOKS_WEIGHT = 6.0  # what it costs to look like a stranger
_UNCONFIRMED_COST = 1.0
_MOST_COVERED = 0.7
START_MARGIN = 0.1
_CONFIRM_SECONDS = 0.4  # a track counts once it has lasted this long
_PROBATION_SECONDS = 0.6  # until then, it ends if it is not seen for this long


@dataclasses.dataclass
class Likeness:
    """Puts cosines on a scale from 0 (a stranger) to 1 (the same person), whatever the model and the camera.

    It learns from two people in one frame, who must differ, and from each match.
    """

    strangers: float = 0.3
    same: float = 0.8
    stranger_count: int = 2
    same_count: int = 2

    def __call__(self, cosines: np.ndarray) -> np.ndarray:
        return (cosines - self.strangers) / max(self.same - self.strangers, 0.02)

    def learn(self, same: np.ndarray, strangers: np.ndarray) -> None:
        if same.size:
            self.same_count = min(self.same_count + 1, 200)
            self.same += float(same.mean() - self.same) / self.same_count
        if strangers.size:
            self.stranger_count = min(self.stranger_count + 1, 200)
            self.strangers += float(strangers.mean() - self.strangers) / self.stranger_count


@dataclasses.dataclass
class Tracker:
    size: tuple[int, int]  # of the frames
    min_score: float
    lost_seconds: float
    start_margin: float = START_MARGIN
    tracks: list[Track] = dataclasses.field(default_factory=list)
    likeness: Likeness = dataclasses.field(default_factory=Likeness)
    confirmed: int = 0
    time: float | None = None

    def follow_camera(self, shift: np.ndarray) -> None:
        for track in self.tracks:
            track.centre = track.centre + shift

    def update(self, look: Look) -> list[Track]:
        """Takes the next look and returns the tracks that have ended."""
        previous, self.time = self.time, look.time
        gap = 0.0 if previous is None else max(look.time - previous, 0)
        ended = self._end([track for track in self.tracks if look.time - track.last_seen > self._patience(track)])
        if look.size != self.size:  # A track's boxes are all in the same pixels.
            ended, self.size = ended + self.finish(), look.size
        for track in self.tracks:
            track.predict(gap)
        found = look.people.detections
        sure = found.scores >= self.min_score
        shares = _covered_shares(found.boxes, found.boxes[sure])
        hidden = shares.max(axis=1, initial=0)
        # A box inside a better one is a part of that person more often than a second person.
        separate = np.tril(shares).max(axis=1, initial=0) < _MOST_COVERED

        matches = self._match(self.tracks, np.flatnonzero(sure), look, _MOST_COST)
        self._learn_likeness(matches, look)
        left = [track for track in self.tracks if track not in matches and track.number and track.last_seen == previous]
        matches |= self._match(left, np.flatnonzero(~sure & separate), look, _MOST_DOUBTFUL_COST)
        for track, row in matches.items():
            track.correct(found.boxes[row], look.people.features[row], 1 - hidden[row])

        starters = np.flatnonzero(sure & separate & (found.scores >= self._start_score)).tolist()
        for row in sorted(set(starters) - set(matches.values())):
            box = found.boxes[row]
            self.tracks.append(Track(box[:2] + box[2:] / 2, box[2:], look.people.features[row].astype(float)))
            matches[self.tracks[-1]] = row

        for track, row in matches.items():
            track.sightings.append([look.frame, look.time, *found.boxes[row].tolist(), float(found.scores[row])])
            if sure[row] and (look.fresh or not track.crops):
                track.offer_crop(look.people.crops[row], self._quality(found.boxes[row], hidden[row]))
            # In the first frame, or in a time-lapse, there may be no second chance to see someone.
            if not track.number and (track.age >= _CONFIRM_SECONDS or previous is None or gap > _PROBATION_SECONDS):
                self.confirmed += 1
                track.number = self.confirmed
        return ended

    def finish(self) -> list[Track]:
        return self._end(self.tracks)

    def carried_over(self, seconds: float) -> Self:
        """For the next segment, whose clock starts `seconds` later. It knows the people in view, but not their past."""
        tracks = [Track.from_json(track.to_json()) for track in self.tracks if track.number]
        for number, track in enumerate(tracks, 1):
            _, time, *rest = track.sightings[-1]
            track.sightings, track.crops, track.crop_period = [[0, time - seconds, *rest]], [], Track.crop_period
            track.number, track.joins = number, track.number
        time = None if self.time is None else self.time - seconds
        return dataclasses.replace(self, tracks=tracks, confirmed=len(tracks), time=time)

    def to_json(self) -> dict[str, Any]:
        tracks = [track.to_json() for track in self.tracks]
        state = {"tracks": tracks, "likeness": vars(self.likeness), "confirmed": self.confirmed, "time": self.time}
        return state | {"size": self.size}

    def restored(self, state: dict[str, Any]) -> Self:
        tracks = [Track.from_json(track) for track in state["tracks"]]
        size = tuple(state.get("size", self.size))
        return dataclasses.replace(
            self, **{**state, "tracks": tracks, "likeness": Likeness(**state["likeness"]), "size": size}
        )

    def _patience(self, track: Track) -> float:
        return self.lost_seconds if track.number else _PROBATION_SECONDS

    def _end(self, tracks: list[Track]) -> list[Track]:
        """Drops false alarms: a post or a bag passes the threshold now and then, and a person most of the time."""
        self.tracks = [track for track in self.tracks if track not in tracks]
        confirmed = [track for track in tracks if track.number and track.crops]
        for track in confirmed:
            track.sightings = [row for row in track.sightings if row[0] or not track.joins]
            while track.sightings[-1][-1] < self.min_score:
                track.sightings.pop()
        return [track for track in confirmed if np.median([row[-1] for row in track.sightings]) >= self.min_score]

    @property
    def _start_score(self) -> float:
        """Starting a track takes more certainty than continuing one."""
        return min(self.min_score + self.start_margin, (self.min_score + 1) / 2)

    def _match(self, tracks: list[Track], rows: np.ndarray, look: Look, most_cost: float) -> dict[Track, int]:
        if not tracks or not len(rows):
            return {}
        costs = self._costs(tracks, look.people.detections.boxes[rows], look.people.features[rows])
        # Capped, so that a hopeless pair costs the same as leaving both unmatched.
        pairs = zip(*linear_sum_assignment(np.minimum(costs, most_cost)), strict=True)
        return {tracks[track]: int(rows[box]) for track, box in pairs if costs[track, box] < most_cost}

    def _costs(self, tracks: list[Track], boxes: np.ndarray, features: np.ndarray) -> np.ndarray:
        """[tracks, boxes]"""
        centres = np.array([track.centre for track in tracks])
        heights, spreads = np.array([[track.size[1], track.spread] for track in tracks]).T[..., None]
        distances = (((boxes[:, :2] + boxes[:, 2:] / 2)[None] - centres[:, None]) ** 2).sum(axis=2) / heights**2
        position = _heavy_tailed(distances / spreads) + 0.5 * np.log(spreads / (2 * BOX_NOISE**2))
        height = _heavy_tailed(np.log(boxes[:, 3] / heights) ** 2 / (_HEIGHT_NOISE**2 + 0.02 * spreads))
        unlike = 1 - self.likeness(np.array([track.feature for track in tracks]) @ features.T)
        looks = _LOOKS_WEIGHT * unlike.clip(-0.2, 1.5) * features.any(axis=1)
        return position + height + looks + [[_UNCONFIRMED_COST * (not track.number)] for track in tracks]

    def _learn_likeness(self, matches: dict[Track, int], look: Look) -> None:
        if matches and look.fresh:
            cosines = np.array([track.feature for track in matches]) @ look.people.features[list(matches.values())].T
            self.likeness.learn(cosines.diagonal(), cosines[~np.eye(len(matches), dtype=bool)])

    def _quality(self, box: np.ndarray, covered: float) -> float:
        margins = np.concatenate([box[:2], self.size - corners(box)[2:]])
        at_edge = margins.min() < 0.03 * box[3]
        return float(box[3] ** 0.5 * (1 - covered) ** 2 * (0.3 if at_edge else 1))


def _heavy_tailed(squared_errors: np.ndarray) -> np.ndarray:
    """Student's t in place of a Gaussian: people turn, and boxes jump when legs are hidden."""
    return 4 * np.log1p(squared_errors / 6)


def _covered_shares(boxes: np.ndarray, sure: np.ndarray) -> np.ndarray:
    """The share [boxes, sure] of each box that lies under another, sure box. The sure boxes lead `boxes`."""
    shared = intersection(boxes, sure)
    np.fill_diagonal(shared, 0)
    return (shared / boxes[:, 2:].prod(axis=1, keepdims=True)).clip(0, 1)
