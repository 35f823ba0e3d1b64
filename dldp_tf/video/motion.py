"""What changed between two small grey pictures."""

import dataclasses

import numpy as np
from scipy import fft
from scipy.ndimage import maximum_filter

from dldp_tf.video.frames import Frame

_THUMBNAIL_PIXELS = 256 * 144
_LEAST_CHANGE, _SURE_CHANGE = 4, 12  # grey levels; between them, the bar is set by the noise
_LEAST_CAMERA_CHANGE = 0.03  # a share of the picture
_PEAKS_TRIED = 6
_FULL_HD = 1920 * 1080


@dataclasses.dataclass(frozen=True, eq=False)
class Motion:
    first: bool  # there was nothing to compare with
    passed: bool  # enough changed, so this frame is the next to be compared with
    changed: np.ndarray  # a coarse mask [rows, columns]
    shift: np.ndarray  # how far the camera moved the picture, in pixels


class MotionGate:
    """Compares each frame with the latest one that passed, so that slow changes add up."""

    def __init__(self, min_motion: float) -> None:
        self._min_motion = min_motion
        self._size: tuple[int, int] | None = None
        self._reference = np.empty(0)

    def compare(self, frame: Frame, force: bool = False) -> Motion:
        grey, first = frame.grey(*thumbnail_size(*frame.size)), frame.size != self._size
        reference = grey if first else self._reference
        changed = changed_pixels(reference, grey)
        # Larger frames are there to show smaller people.
        least = self._min_motion * min(1, _FULL_HD / (frame.size[0] * frame.size[1]))
        if not (first or force or changed.mean() >= least):
            return Motion(first, False, changed, np.zeros(2))
        self._size, self._reference = frame.size, grey
        return Motion(first, True, changed, camera_shift(reference, grey) * frame.size)


def thumbnail_size(width: int, height: int) -> tuple[int, int]:
    scale = min(1, (_THUMBNAIL_PIXELS / (width * height)) ** 0.5)
    return max(16, 16 * round(width * scale / 16)), max(16, 16 * round(height * scale / 16))


def changed_pixels(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """A mask of what changed. In clean pictures the bar is low enough for a faint person at night."""
    difference = np.abs(after.astype(np.int16) - before)
    return difference > np.clip(6 * difference.mean(), _LEAST_CHANGE, _SURE_CHANGE)


def camera_shift(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """How far the background moved, as (x, y) shares of the picture; zero if unclear.

    Phase correlation has a peak for the background, but also one for each walker and for repeating patterns.
    So the best few are tried, and one must leave clearly less change than a still camera does.
    """
    shape = np.array(before.shape)
    still = _left_over(before, after, 0, 0)
    if still < _LEAST_CAMERA_CHANGE:
        return np.zeros(2)
    window = np.outer(*(np.hanning(side).astype(np.float32) ** 0.5 for side in shape))
    first, second = (fft.rfft2((grey - grey.mean(dtype=np.float32)) * window) for grey in (before, after))
    cross = second * first.conj()
    # Only half whitened: compression leaves fine detail that does not move with the picture.
    surface = fft.irfft2(cross / np.maximum(np.abs(cross), 1e-6) ** 0.5, before.shape)
    peaks = np.flatnonzero(surface == maximum_filter(surface, 3, mode="wrap"))
    peaks = peaks[np.argsort(-surface.flat[peaks])[:_PEAKS_TRIED]]
    shifts = (np.column_stack(np.unravel_index(peaks, before.shape)) + shape // 2) % shape - shape // 2
    left_over = [_left_over(before, after, *shift) for shift in shifts]
    return (shifts[np.argmin(left_over)] / shape)[::-1] if min(left_over) < 0.8 * still else np.zeros(2)


def _left_over(before: np.ndarray, after: np.ndarray, down: int, right: int) -> float:
    """The share of pixels that still differ once `before` is moved."""
    height, width = before.shape
    overlap = np.s_[max(down, 0) : height + min(down, 0), max(right, 0) : width + min(right, 0)]
    difference = after[overlap].astype(np.int16) - np.roll(before, (down, right), axis=(0, 1))[overlap]
    return float((np.abs(difference) > _SURE_CHANGE).mean())
