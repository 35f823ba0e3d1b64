"""Rendered footage as a recorder leaves it: consecutive segments, named by their clock."""

import itertools
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

from dldp_tf.data.rendered.scenes import street_frames, write_video


def record_segments(
    folder: Path, start: datetime, *, people: int, frames: int, segment_frames: int, rate: int = 10, seed: int = 0
) -> Iterator[Path]:
    """Cuts `street_frames` into videos named %Y%m%d-%H%M%S.mp4, each with its boxes beside it."""
    street = street_frames(people=people, frames=frames, seed=seed)
    for first in range(0, frames, segment_frames):
        path = folder / f"{start + timedelta(seconds=first / rate):%Y%m%d-%H%M%S}.mp4"
        yield write_video(path, itertools.islice(street, segment_frames), rate, (480, 270)).path
