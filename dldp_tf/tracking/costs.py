"""What it costs to say that a box, or another track, shows a track's person.

Looks may be almost half a second apart, when a walker's boxes hardly overlap. So the cost is not overlap but a
negative log-likelihood of position, height and appearance.
"""

import bisect
import dataclasses
from collections.abc import Sequence

import numpy as np

from dldp_tf.tracking.tracks import BOX_NOISE, Track, centres

_HEIGHT_NOISE = 0.12  # of the logarithm of a box's height
_APPEARANCE_WEIGHT = 6.0  # what it costs to look like a stranger
_UNCONFIRMED_COST = 1.0
_MOST_SHARED_LOOKS = 2  # a person who comes out of hiding may get two boxes for a moment
_JUMP, _STROLL = 0.5, 0.5  # a likely step between two tracks, in body heights: at once, and more for each second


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


def match_costs(tracks: Sequence[Track], boxes: np.ndarray, features: np.ndarray, likeness: Likeness) -> np.ndarray:
    """[tracks, boxes]"""
    expected = np.array([track.centre for track in tracks])
    heights, spreads = np.array([[track.size[1], track.spread] for track in tracks]).T[..., None]
    distances = ((centres(boxes)[None] - expected[:, None]) ** 2).sum(axis=2) / heights**2
    position = _heavy_tailed(distances / spreads) + 0.5 * np.log(spreads / (2 * BOX_NOISE**2))
    height = _heavy_tailed(np.log(boxes[:, 3] / heights) ** 2 / (_HEIGHT_NOISE**2 + 0.02 * spreads))
    unlike = 1 - likeness(np.array([track.feature for track in tracks]) @ features.T)
    appearance = _APPEARANCE_WEIGHT * unlike.clip(-0.2, 1.5) * features.any(axis=1)
    return position + height + appearance + [[_UNCONFIRMED_COST * (not track.number)] for track in tracks]


def join_cost(first: Track, second: Track, likeness: Likeness, lost_seconds: float) -> float:
    """What it costs to say that two tracks are one person, whom something hid for a while; 0 at best."""
    earlier, later = sorted((first, second), key=lambda track: track.first_seen)
    # Whatever came before the later one began has no say, however long it is.
    start = max(bisect.bisect_left(earlier.sightings, later.sightings[0][:1]) - 1, 0)
    frames = {row[0] for row in later.sightings}
    others = [row for row in earlier.sightings[start:] if row[0] not in frames]
    shared = len(earlier.sightings) - start - len(others)
    if shared > _MOST_SHARED_LOOKS or shared == len(frames) or not others:
        return np.inf
    rows = np.array(sorted(others + later.sightings))
    seams = np.flatnonzero(np.diff(np.isin(rows[:, 0], list(frames))))
    before, after = rows[seams], rows[seams + 1]
    gaps = after[:, 1] - before[:, 1]
    if gaps.max() > lost_seconds:
        return np.inf
    steps = np.linalg.norm(centres(after[:, 2:6]) - centres(before[:, 2:6]), axis=1)
    haste = (steps / np.maximum(before[:, 5], after[:, 5]) / (_JUMP + _STROLL * gaps)).max()
    # One that just fills a short hole in the other shows them half hidden, so it is bound to look unlike them.
    enclosed = len(seams) == 2 and after[1, 1] - before[0, 1] <= lost_seconds
    unlike = 0 if enclosed else 1 - float(likeness(first.feature @ second.feature))
    return unlike + 0.3 * haste**2 + 0.1 * shared


def _heavy_tailed(squared_errors: np.ndarray) -> np.ndarray:
    """Student's t in place of a Gaussian: people turn, and boxes jump."""
    return 4 * np.log1p(squared_errors / 6)
