"""What changed between two small grey pictures."""

import numpy as np

_THUMBNAIL_PIXELS = 256 * 144
_CHANGE = 12  # grey levels: above the noise that is left after shrinking


def thumbnail_size(width: int, height: int) -> tuple[int, int]:
    scale = min(1, (_THUMBNAIL_PIXELS / (width * height)) ** 0.5)
    return max(16, 16 * round(width * scale / 16)), max(16, 16 * round(height * scale / 16))


def changed_share(before: np.ndarray, after: np.ndarray) -> float:
    """The share of pixels that changed. The bar drops in dim or hazy pictures, where people stand out less."""
    difference = np.abs(after.astype(np.int16) - before)
    return float((difference > np.clip(before.std() / 3, _CHANGE / 3, _CHANGE)).mean())


def camera_shift(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """How far the background moved, as (x, y) shares of the picture, by phase correlation; zero if unclear."""
    height, width = before.shape
    window = np.outer(np.hanning(height), np.hanning(width)) ** 0.5
    first, second = (np.fft.rfft2((grey - grey.mean()) * window) for grey in (before, after))
    cross = second * first.conj()
    surface = np.fft.irfft2(cross / np.maximum(np.abs(cross), 1e-6), before.shape)
    row, column = divmod(int(surface.argmax()), width)
    dx, dy = (column + width // 2) % width - width // 2, (row + height // 2) % height - height // 2
    # One person crossing a blank wall also makes a peak; a camera's move must explain more than standing still does.
    overlap = np.s_[max(dy, 0) : height + min(dy, 0), max(dx, 0) : width + min(dx, 0)]
    moved = np.roll(before, (dy, dx), axis=(0, 1))
    still_change = changed_share(before[overlap], after[overlap])
    if still_change < 0.03 or changed_share(moved[overlap], after[overlap]) > 0.8 * still_change:
        return np.zeros(2)
    return np.array([dx / width, dy / height])
