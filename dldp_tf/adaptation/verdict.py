"""Judges an adapted model against the one it came from, without labels, on people whom it has not learned.

Whole tracklets can be matched far more surely than single crops. So the pseudo-identities of all tracklets stand in
for labels, and both models are scored on single crops.
"""

import dataclasses

import numpy as np

from dldp_tf.classic.tracklets import Tracklets
from dldp_tf.errors import InputError
from dldp_tf.metrics.ranking import score_query
from dldp_tf.site.neighbours import blocks, spread_rows

_HELD_OUT_SHARE = 0.15
_HELD_OUT_PEOPLE = 15  # where that is more, and no more than half
_MOST_QUERIES = 2000


@dataclasses.dataclass(frozen=True)
class Verdict:
    before: float  # mAP in percent
    after: float
    tracklets: int

    def describe(self) -> str:
        return (
            f"estimated mAP on {self.tracklets:,} held-out tracklets: {self.before:.1f} before, {self.after:.1f} after"
        )

    def require_no_loss(self) -> None:
        if self.after < self.before:
            raise InputError(
                f"adapting made the model worse ({self.describe()}), so none was written. "
                "Record for longer, or use the model as it is."
            )


def hold_out(people: np.ndarray, cameras: np.ndarray) -> np.ndarray:
    """Marks [T] all tracklets of some of the pseudo-identities `people` [T]."""
    count = int(people.max()) + 1
    held = max(int(_HELD_OUT_SHARE * count), min(_HELD_OUT_PEOPLE, count // 2))
    held_out = np.isin(people, spread_rows(count, held))
    if not (held_out & _pass_two_cameras(people, cameras)).any():
        raise InputError(
            "hardly anyone seems to pass two cameras, so nothing could show that adapting helps. "
            "Give cameras that see the same people, or use the model as it is."
        )
    return held_out


def judge(before: Tracklets, after: Tracklets, people: np.ndarray, held_out: np.ndarray) -> Verdict:
    """The frames are each model's unit vectors for the same crops."""
    travelled = held_out & _pass_two_cameras(people, before.cameras)
    queries = np.flatnonzero(travelled[before.owners])
    queries = queries[spread_rows(len(queries), _MOST_QUERIES)]
    old, new = (_mean_ap(one, people, queries) for one in (before, after))
    return Verdict(old, new, int(held_out.sum()))


def _pass_two_cameras(people: np.ndarray, cameras: np.ndarray) -> np.ndarray:
    return np.bincount(np.unique(np.column_stack([people, cameras]), axis=0)[:, 0])[people] > 1


def _mean_ap(tracklets: Tracklets, people: np.ndarray, queries: np.ndarray) -> float:
    """A query seeks its person's crops in other cameras, among the crops of everyone else."""
    person, camera = people[tracklets.owners], tracklets.cameras[tracklets.owners]
    precisions = []
    for block in blocks(len(queries), 100):
        for query, scores in zip(queries[block], tracklets.frames[queries[block]] @ tracklets.frames.T, strict=True):
            own = person == person[query]
            right = scores[own & (camera != camera[query])]
            wrong = np.sort(scores[~own & (scores >= right.min())])
            precisions.append(score_query(right, wrong, len(right)).step)
    return 100 * float(np.mean(precisions))
