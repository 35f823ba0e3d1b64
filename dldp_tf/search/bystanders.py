"""Decides, look by look, which boxes around one person are other people.

Where people overlap, a detector errs both ways: it draws one box around two of them, or two boxes on one.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from dldp_tf.data.boxes import Detections, corners, covered_share, cut_out, iou

HEAD = 0.25  # the share of a box that shows the face
LOST = 2  # as a score: the box is no body, but where an undetected head may be
_HIDDEN_SECONDS = 5.0  # the longest stay in the subject's box between a person's going in and coming out
_PRESUMED_SECONDS = 1.0  # the stay of someone who is not seen to come out
_JITTER, _SPEED = 0.15, 1.0  # of a person's box from look to look, in body heights and body heights a second
_UNLINKED = 2.0  # dearer than any link
_TOUCHING, _SWALLOWED = 0.25, 0.6  # shares of a box that lie in the subject's
_REACH = 0.3  # beside the subject's box, in body heights: where someone who comes out of it is first seen
_MOST_SAMPLES = 20  # masks of motion held in memory
_STILL = 0.2  # the greatest share of scenery that seems to move


class Look(NamedTuple):
    time: float
    subject: np.ndarray | None
    people: Detections  # a score of 1 is sure, and 0 doubtful


class _Lost(NamedTuple):
    since: int  # the number of a look
    rise: float  # of the top of their head above the subject's feet
    height: float

    def strip(self, subject: np.ndarray | None) -> list[list[float]]:
        if subject is None:
            return []
        return [[subject[0], subject[1] + subject[3] - self.rise, subject[2], HEAD * self.height, LOST]]


def others_among(people: Detections, subject: np.ndarray | None) -> Detections:
    """Leaves out the subject's own box, and doubtful boxes inside it, which are parts of the same body."""
    if subject is None or not len(people):
        return people
    overlap = iou(people.boxes, subject[None])[:, 0]
    inside = _share_in(people.boxes, subject) > 0.8
    own = (np.arange(len(people)) == overlap.argmax()) & (overlap > 0.4)
    return people[~(own | (overlap > 0.8) | (inside & (people.scores < 1)))]


def bystanders(looks: Sequence[Look], motion: Iterable[np.ndarray]) -> list[Detections]:
    """Everyone but the subject in each look. `motion` holds each one's mask of what moves, at the picture's size.

    A score of 1 marks those to be blurred inside the subject's box too, and `LOST` a place where a head may be.
    """
    looks = [look._replace(people=others_among(look.people, look.subject)) for look in looks]
    samples, suspects = [], []
    for number, (look, moving) in enumerate(zip(looks, motion, strict=True)):
        suspects.append([_adds_only_scenery(box, look.subject, moving) for box in look.people.boxes])
        if look.subject is not None and number % math.ceil(len(looks) / _MOST_SAMPLES) == 0:
            samples.append((look, moving))
    kept, spare = [], []
    for look, suspect in zip(looks, suspects, strict=True):
        second = np.array(suspect, bool)
        second[second] = [_is_scenery_otherwise(box, look.subject, samples) for box in look.people.boxes[second]]
        kept.append(look._replace(people=look.people[~second]))
        spare.append(Detections(look.people.boxes[second], np.zeros(second.sum())))  # still blurred outside the box
    forwards, backwards = _unseen(kept), _unseen(kept[::-1])[::-1]
    parts = zip((look.people for look in kept), spare, forwards, backwards, strict=True)
    return [Detections.joined(each) for each in parts]


def _adds_only_scenery(box: np.ndarray, subject: np.ndarray | None, moving: np.ndarray) -> bool:
    """Whether a box lies partly on the subject, and nothing moves in the rest of its upper half."""
    if subject is None or _share_in(box[None], subject).item() < _TOUCHING:
        return False
    upper = box * [1, 1, 1, 0.5]
    beyond = cut_out(moving, upper).astype(float)
    left, top, right, bottom = (corners(subject) - np.tile(upper[:2], 2)).round().clip(0).astype(int)
    beyond[top:bottom, left:right] = np.nan
    shown = beyond[~np.isnan(beyond)]
    return bool(shown.size > 0.2 * beyond.size and shown.mean() < _STILL)


def _is_scenery_otherwise(
    box: np.ndarray, subject: np.ndarray | None, samples: Sequence[tuple[Look, np.ndarray]]
) -> bool:
    """Whether the rest of the box looks the same, and holds nobody, while the subject is elsewhere.

    Someone who stands still for long passes for background, but is then either detected there or missed from it.
    """
    alike = [
        _adds_only_scenery(box, subject, moving)
        and not (iou(look.people.boxes[look.people.scores >= 1], box[None]) > 0.5).any()
        for look, moving in samples
        if _share_in(box[None], look.subject).item() < 0.1
    ]
    return sum(alike) > len(alike) / 2


def _unseen(looks: Sequence[Look]) -> list[Detections]:
    """For each look, those who were seen apart from the subject before, and are now doubtful or lost in their box.

    A lost person's head may be anywhere across that box, so they get a strip of its width, which moves with it.
    """
    found: list[list[list[float]]] = [[] for _ in looks]
    known, velocity, apart = np.empty((0, 4)), np.empty((0, 4)), np.empty(0, bool)
    lost: list[_Lost] = []
    for number, (time, subject, people) in enumerate(looks):
        elapsed = max(abs(time - looks[max(number - 1, 0)].time), 1e-3)
        sure, expected = people.scores >= 1, known + velocity * elapsed
        swallowed = apart & (np.maximum(_share_in(known, subject), _share_in(expected, subject)) > _SWALLOWED)
        before, now = _links(known, people, elapsed)
        # There, a doubtful box may as well be on the subject, and one a step away on a neighbour.
        overlap = np.maximum(iou(known, people.boxes), iou(expected, people.boxes))[before, now]
        trusted = ~swallowed[before] | (sure[now] & (overlap > 0.3))
        before, now = before[trusted], now[trusted]
        swallowed[before] = False
        continued, was_apart = np.isin(np.arange(len(people)), now), np.zeros(len(people), bool)
        was_apart[now] = apart[before]
        found[number] += [[*box, 1] for box in people.boxes[was_apart & ~sure]]
        was_apart |= sure & (_share_in(people.boxes, subject) < _TOUCHING)
        lost = [person for person in lost if abs(time - looks[person.since].time) <= _HIDDEN_SECONDS]
        if subject is not None:
            feet = subject[1] + subject[3]
            beside = _share_in(people.boxes, subject + _REACH * subject[3] * np.array([-1, 0, 2, 0])) > _TOUCHING
            for row in np.flatnonzero(sure & ~continued & beside):
                _, top, _, height = people.boxes[row]
                gaps = [max(abs(feet - person.rise - top), abs(person.height - height)) for person in lost]
                if gaps and min(gaps) < HEAD * height:  # They have come out again, so they were there all along.
                    person, was_apart[row] = lost.pop(np.argmin(gaps)), True
                    for between in range(person.since, number):
                        found[between] += person.strip(looks[between].subject)
            lost += [_Lost(number, feet - top, height) for _, top, _, height in known[swallowed]]
            for person in lost:
                if abs(time - looks[person.since].time) <= _PRESUMED_SECONDS:
                    found[number] += person.strip(subject)
        velocity = np.zeros((len(people), 4))
        velocity[now, 0] = (people.boxes[now] - known[before]) @ [1, 0, 0.5, 0] / elapsed
        known, velocity, apart = (each[continued | sure] for each in (people.boxes, velocity, was_apart))
    return [Detections.from_rows(rows) for rows in found]


def _links(known: np.ndarray, people: Detections, elapsed: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows in `known` and in `people` of the same persons: near ones, and sure ones rather than doubtful."""
    from scipy.optimize import linear_sum_assignment  # Slow to import, and only a hand-over needs it.

    steps = np.abs(corners(known)[:, None] - corners(people.boxes)) / known[:, None, 3:]
    longest = _JITTER + _SPEED * elapsed
    costs = steps.mean(axis=2) / longest + (people.scores < 1) / 2
    costs[(steps[..., ::2].mean(axis=2) > longest) | (steps[..., 1::2].mean(axis=2) > longest / 2)] = _UNLINKED
    before, now = linear_sum_assignment(costs)
    linked = costs[before, now] < _UNLINKED
    return before[linked], now[linked]


def _share_in(boxes: np.ndarray, subject: np.ndarray | None) -> np.ndarray:
    return np.zeros(len(boxes)) if subject is None else covered_share(boxes, subject[None])[:, 0]
