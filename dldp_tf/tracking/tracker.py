"""Joins detections into tracks in ByteTrack's two rounds: sure boxes first, then doubtful ones."""

import dataclasses
from typing import Any, Self

import numpy as np
from scipy.optimize import linear_sum_assignment

from dldp_tf.data.boxes import corners, intersection
from dldp_tf.tracking.costs import Likeness, join_cost, match_costs
from dldp_tf.tracking.looks import Look
from dldp_tf.tracking.tracks import Track, centres

START_MARGIN = 0.1

_MOST_COST = 7.0
_MOST_DOUBTFUL_COST = 3.0
_MOST_JOIN_COST = 0.4  # low, because joining two people hides one of them from every search

# Shares of a box that lie under another.
_CLEAR = 0.05
_APART = 0.4
_MOST_COVERED = 0.7

_CONFIRM_SECONDS = 0.4  # a track counts once it has lasted this long
_CONFIRM_COVERED_SECONDS = 1.5  # or this long, if it lies in another person's box and may be a part of them
_PROBATION_SECONDS = 0.6  # until then, it ends if it is not seen for this long
_LEAVING_SECONDS = 2.0  # the wait for someone who walked out of the picture, whose place a newcomer may take
_RECENT_SECONDS = 1.0  # for so long, someone unseen is taken to be where they were heading

_LEAST_SURE_SHARE = 0.3  # of a track's boxes
_SURE_WALKER = 5  # sure boxes that make up for any number of doubtful ones
_BANDS = 16  # of the picture, from top to bottom; in each, people have a usual height
_SCENERY_HEIGHT = 0.6  # of the usual one
_STIRRED = 0.3  # the share of a box's pixels that changed


@dataclasses.dataclass
class Tracker:
    size: tuple[int, int]  # of the frames
    min_score: float
    lost_seconds: float
    start_margin: float = START_MARGIN
    tracks: list[Track] = dataclasses.field(default_factory=list)
    likeness: Likeness = dataclasses.field(default_factory=Likeness)
    # Of walkers with their feet in each band, as a share of the picture's; 0 until one has passed.
    usual_heights: list[float] = dataclasses.field(default_factory=lambda: [0.0] * _BANDS)
    confirmed: int = 0
    time: float | None = None
    matches: dict[Track, int] = dataclasses.field(default_factory=dict, init=False)  # rows of the latest look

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
        np.fill_diagonal(shares, 0)  # The sure boxes lead.
        # A box inside a better one is a part of that person more often than a second person.
        under_better = np.tril(shares).max(axis=1, initial=0)
        separate = under_better < _MOST_COVERED

        matches = self._match(self.tracks, np.flatnonzero(sure), look, _MOST_COST)
        self._learn_likeness(matches, look)
        left = [track for track in self.tracks if track not in matches and track.number and track.last_seen == previous]
        matches |= self._match(left, np.flatnonzero(~sure & separate), look, _MOST_DOUBTFUL_COST)
        for track, row in matches.items():
            track.correct(found.boxes[row])

        starters = np.flatnonzero(sure & separate & (found.scores >= self._start_score)).tolist()
        for row in sorted(set(starters) - set(matches.values())):
            box = found.boxes[row]
            self.tracks.append(Track(centres(box), box[2:], look.people.features[row].astype(float)))
            matches[self.tracks[-1]] = row
        for track, row in matches.items():
            track.sightings.append([look.frame, look.time, *found.boxes[row].tolist(), float(found.scores[row])])

        # Two people may share one box, so it also counts who is expected there.
        present = [track for track in self.tracks if track.number and look.time - track.last_seen <= _RECENT_SECONDS]
        under_tracks = _covered_shares(found.boxes, np.array([track.box for track in present]).reshape(-1, 4))
        for track, row in matches.items():
            under_others = under_tracks[row, [other is not track for other in present]].max(initial=0)
            track.apart += bool(under_others < _APART)
            if sure[row] and (look.fresh or not track.crops):
                self._study(track, look, row, covered=max(under_others, shares[row].max(initial=0)))
            # In the first frame, or in a time-lapse, there may be no second chance to see someone.
            last_chance = (previous is None or gap > _PROBATION_SECONDS) and track.apart and under_better[row] < _APART
            needed = _CONFIRM_SECONDS if track.apart >= 2 else _CONFIRM_COVERED_SECONDS
            if not track.number and (last_chance or look.time - track.first_seen >= needed - 1e-6):
                self.confirmed += 1
                track.number = self.confirmed
        self.matches = matches
        return ended

    def finish(self) -> list[Track]:
        return self._end(list(self.tracks))

    def carried_over(self, seconds: float) -> Self:
        """For the next segment, whose clock starts `seconds` later. It knows the people in view, but not their past."""
        tracks = []
        for number, track in enumerate(self.tracks, 1):
            last = [0, track.last_seen - seconds, *track.sightings[-1][2:]]
            fresh: dict[str, Any] = {"sightings": [last], "crops": [], "crop_period": Track.crop_period}
            tracks.append(dataclasses.replace(track, number=number, joins=track.number, **fresh))
        time = None if self.time is None else self.time - seconds
        return dataclasses.replace(self, tracks=tracks, confirmed=len(tracks), time=time)

    def to_json(self) -> dict[str, Any]:
        state = {name: getattr(self, name) for name in ("size", "usual_heights", "confirmed", "time")}
        return state | {"tracks": [track.to_json() for track in self.tracks], "likeness": vars(self.likeness)}

    def restored(self, state: dict[str, Any]) -> Self:
        tracks = [Track.from_json(track) for track in state["tracks"]]
        state = state | {"size": tuple(state.get("size", self.size)), "likeness": Likeness(**state["likeness"])}
        return dataclasses.replace(self, **{**state, "tracks": tracks})

    @property
    def _start_score(self) -> float:
        """Starting a track takes more certainty than continuing one."""
        return min(self.min_score + self.start_margin, max((self.min_score + 1) / 2, self.min_score))

    def _match(self, tracks: list[Track], rows: np.ndarray, look: Look, most_cost: float) -> dict[Track, int]:
        if not tracks or not len(rows):
            return {}
        costs = match_costs(tracks, look.people.detections.boxes[rows], look.people.features[rows], self.likeness)
        # Capped, so that a hopeless pair costs the same as leaving both unmatched.
        pairs = zip(*linear_sum_assignment(np.minimum(costs, most_cost)), strict=True)
        return {tracks[track]: int(rows[box]) for track, box in pairs if costs[track, box] < most_cost}

    def _learn_likeness(self, matches: dict[Track, int], look: Look) -> None:
        if matches and look.fresh:
            cosines = np.array([track.feature for track in matches]) @ look.people.features[list(matches.values())].T
            self.likeness.learn(cosines.diagonal(), cosines[~np.eye(len(matches), dtype=bool)])

    def _study(self, track: Track, look: Look, row: int, covered: float) -> None:
        """Learns from a new, sure box what its person looks like, and how tall people are there."""
        box = look.people.detections.boxes[row]
        at_edge = self._at_edge(box)
        track.remember(look.people.features[row], 1 - covered)
        track.offer_crop(look.people.crops[row], float(box[3] ** 0.5 * (1 - covered) ** 4 * (0.3 if at_edge else 1)))
        if covered < _CLEAR:
            track.stirred += look.changed_share(box) > _STIRRED
            if not at_edge and track.has_walked:
                band = self._band(box)
                usual = self.usual_heights[band]
                self.usual_heights[band] += float(box[3] / self.size[1] - usual) * (0.1 if usual else 1)

    def _patience(self, track: Track) -> float:
        if not track.number:
            return _PROBATION_SECONDS
        outside = (track.centre < 0).any() or (track.centre > self.size).any()
        return min(self.lost_seconds, _LEAVING_SECONDS) if outside else self.lost_seconds

    def _end(self, tracks: list[Track]) -> list[Track]:
        """Removes the tracks, and returns those that are people and do not go on in another."""
        people = []
        for track in tracks:
            self.tracks.remove(track)
            if not (track.number and track.crops):
                continue
            costs = [join_cost(track, other, self.likeness, self.lost_seconds) for other in self.tracks]
            if min(costs, default=np.inf) < _MOST_JOIN_COST:
                self.tracks[np.argmin(costs)].absorb(track)
                continue
            if track.joins:
                del track.sightings[0]
            while track.sightings[-1][-1] < self.min_score:
                track.sightings.pop()
            if self._is_person(track):
                people.append(track)
        return people

    def _is_person(self, track: Track) -> bool:
        """A post or a bag passes the threshold now and then, and a person much of the time, or while they walk.

        A cone may pass it for long, but it never stirs, and it is far shorter than those who walk past it.
        """
        rows = np.array(track.sightings)
        sure, box = rows[:, 6] >= self.min_score, np.median(rows[:, 2:6], axis=0)
        if track.has_walked:
            return bool(sure.mean() >= _LEAST_SURE_SHARE or sure.sum() >= _SURE_WALKER)
        short = box[3] / self.size[1] < _SCENERY_HEIGHT * self.usual_heights[self._band(box)]
        return bool(sure.mean() >= _LEAST_SURE_SHARE and not (short and track.stirred < 2))

    def _band(self, box: np.ndarray) -> int:
        return min(int(_BANDS * (box[1] + box[3]) / self.size[1]), _BANDS - 1)

    def _at_edge(self, box: np.ndarray) -> bool:
        return bool(np.concatenate([box[:2], self.size - corners(box)[2:]]).min() < 0.03 * box[3])


def _covered_shares(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The share [boxes, others] of each box that lies under each other one."""
    return (intersection(boxes, others) / boxes[:, 2:].prod(axis=1, keepdims=True)).clip(0, 1)
