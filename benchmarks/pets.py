"""PETS09 S2L1 as video, and who the tracker's tracks really are."""

from pathlib import Path

import numpy as np
from video_search import write_video

from dldp_tf.data.boxes import iou
from dldp_tf.data.pictures import list_pictures


def pets_video(data_root: Path, workdir: Path) -> Path:
    """Written once."""
    video = workdir / "pets09.mp4"
    if not video.exists():
        workdir.mkdir(parents=True, exist_ok=True)
        write_video(video, list_pictures(data_root / "pets09-s2l1" / "frames"))
    return video


def pets_truth(data_root: Path) -> np.ndarray:
    """Rows of frame, person and box."""
    truth = np.loadtxt(data_root / "pets09-s2l1" / "gt" / "gt.txt", delimiter=",")[:, :6]
    truth[:, 2:4] -= 1
    return truth


def true_person(truth: np.ndarray, frames: np.ndarray, boxes: np.ndarray) -> int:
    """Whom most of a track's boxes are on; 0 for nobody."""
    votes = []
    for frame, box in zip(frames, boxes, strict=True):
        present = truth[truth[:, 0] == frame]
        overlaps = iou(np.array([box]), present[:, 2:])[0]
        votes.append(int(present[overlaps.argmax(), 1]) if overlaps.max(initial=0) >= 0.4 else 0)
    return int(np.bincount(votes).argmax())
