"""Frame features drawn from VGFL's own model of a tracklet, for tests and for measuring at scale."""

from collections.abc import Sequence

import numpy as np

from dldp_tf.classic.tracklets import Tracklets


def made_up_tracklets(
    people: Sequence[int] | np.ndarray,
    cameras: Sequence[int] | np.ndarray,
    lengths: int | Sequence[int] | np.ndarray,
    dimensions: int,
    *,
    nuisance: float = 1.0,
    seed: int = 0,
) -> Tracklets:
    """A frame is a person, plus a camera's offset, a pose that lasts half the tracklet, and noise.

    `nuisance` is the length of the offset and of the pose, where a person has length 1.
    """
    random = np.random.default_rng(seed)

    def directions(count: int) -> np.ndarray:
        return random.standard_normal((count, dimensions), np.float32) / np.float32(dimensions**0.5)

    poses, offsets, looks = (
        directions(max(dimensions // 8, 2)),
        directions(max(cameras) + 1),
        directions(max(people) + 1),
    )
    lengths = np.broadcast_to(lengths, len(people))
    frames = np.empty((lengths.sum(), dimensions), np.float32)
    for rows, person, camera in zip(np.split(frames, np.cumsum(lengths)[:-1]), people, cameras, strict=True):
        halves = random.standard_normal((2, 1)) * poses[random.integers(len(poses), size=2)]
        pose = halves[2 * np.arange(len(rows)) // len(rows)]
        rows[:] = looks[person] + nuisance * (offsets[camera] + pose) + 0.3 * directions(len(rows))
    return Tracklets(frames, lengths, np.asarray(cameras))
