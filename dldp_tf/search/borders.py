"""Finds the bars and frames of one colour that players and screenshots put round a picture."""

import numpy as np

_FLAT = 8  # the grey levels by which compression lets a bar's pixels differ
_RINGING = 16  # lines: JPEG's largest block, over which it smears an edge


def within_borders(pixels: np.ndarray) -> tuple[int, int, int, int]:
    """The box inside all bars and frames."""
    starts, stops = [0, 0], list(pixels.shape[:2])
    for axis in (0, 1) * 3:  # A window's frame may hold a player's bars.
        lines = pixels[starts[0] : stops[0], starts[1] : stops[1]].swapaxes(0, axis)
        before, after = _bar(lines), _bar(lines[::-1])
        if before + after <= len(lines) - 8:
            starts[axis] += before
            stops[axis] -= after
    if starts == [0, 0] and stops[1] == pixels.shape[1]:  # A bar below alone is something that hides the legs.
        stops[0] = len(pixels)
    return starts[1], starts[0], stops[1] - starts[1], stops[0] - starts[0]


def _bar(lines: np.ndarray) -> int:
    """How many leading lines [N, length, 3] make a bar: one colour, up to an edge as straight as a picture's.

    A plain wall is no bar, as only the person's outline interrupts it.
    """
    lines = lines[:, :: lines.shape[1] // 256 + 1].astype(np.int16)
    gaps = np.abs(lines - np.median(lines[0], axis=0)).max(axis=2)
    flat = int(np.argmax((gaps > _FLAT).mean(axis=1) > 0.02))
    if flat < 2 or lines[:flat].std(axis=(0, 1)).max() > 2.5:
        return 0
    levels = np.median(gaps[flat - 1 : flat + _RINGING + 1], axis=1)
    rises = np.diff(levels)
    steep = (rises >= max(0.3 * rises.max(), _FLAT / 2)) & (levels[1:] > _FLAT)
    edge = flat + int(np.argmax(steep))
    before, after = np.percentile(gaps[edge - 2 : edge], 75), np.median(gaps[edge : edge + 2])
    if not (steep.any() and before < 5 * _FLAT and after > 1.5 * _FLAT):
        return 0
    if gaps[:edge].any():  # Compressed, so the bar's colour has run into the next lines.
        levels = np.median(gaps[edge : edge + 4], axis=1)
        edge += int(np.argmax(levels >= 0.8 * levels[-1]))
    return edge
