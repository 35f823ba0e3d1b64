"""LOMO, the local maximal occurrence descriptor (Liao et al., CVPR 2015)."""

import functools

import numpy as np
from scipy.ndimage import gaussian_filter1d

SIZE = (128, 48)
DIMENSIONS = 26_960

_LEVELS = 3
_CELL = 5  # a window is 2 x 2 cells, and windows are one cell apart
_RETINEX_SIGMAS = (5, 20)
_SILTP_RADII = (3, 5)
_SILTP_TOLERANCE = 0.3
_GREY = np.array([0.299, 0.587, 0.114]) / 255
_LOG_COUNT = np.log1p(np.arange((2 * _CELL) ** 2 + 1, dtype=np.float32))


def lomo(pixels: np.ndarray) -> np.ndarray:
    """The descriptor [26,960] of uint8 RGB [128, 48, 3]: a colour block and two texture blocks, each of length 1."""
    colour = quantised_hsv(retinex(pixels))
    grey = pixels @ _GREY
    blocks: list[list[np.ndarray]] = [[], [], []]
    for _ in range(_LEVELS):
        blocks[0].append(_maximal_occurrence(colour[0] + 8 * colour[1] + 64 * colour[2], 512))
        for block, radius in zip(blocks[1:], _SILTP_RADII, strict=True):
            block.append(_maximal_occurrence(_siltp(grey, radius), 81))
        colour, grey = _sum_quads(colour) // 4, _sum_quads(grey) / 4
    values = [_LOG_COUNT[np.concatenate(block).ravel()] for block in blocks]
    return np.concatenate([block / np.linalg.norm(block) for block in values])


def retinex(pixels: np.ndarray) -> np.ndarray:
    """Evens out the light of RGB [H, W, 3]; gives [3, H, W] in 0..1, stretched between the outer percentiles."""
    channels = pixels.transpose(2, 0, 1) + 1.0
    height, width = channels.shape[1:]
    blurred = [_blur(height, sigma) @ channels @ _blur(width, sigma).T for sigma in _RETINEX_SIGMAS]
    reflectance = np.log(channels) - np.mean(np.log(blurred), axis=0)
    low, high = np.percentile(reflectance, (1, 99))
    if high - low < 1e-6:  # A flat picture has only its own colour to go by.
        return (channels - 1) / 255
    return np.clip((reflectance - low) / (high - low), 0, 1)


def quantised_hsv(rgb: np.ndarray) -> np.ndarray:
    """Hue, saturation and value [3, H, W], each from 0 to 7, of RGB [3, H, W] in 0..1."""
    red, green, blue = rgb
    value = rgb.max(axis=0)
    chroma = value - rgb.min(axis=0)
    divisor = np.where(chroma > 0, chroma, 1)
    sixths = np.where(
        value == red,
        (green - blue) / divisor,
        np.where(value == green, 2 + (blue - red) / divisor, 4 + (red - green) / divisor),
    )
    hsv = np.stack([(sixths / 6) + (sixths < 0), chroma / np.where(value > 0, value, 1), value])
    return np.minimum((8 * hsv).astype(np.int16), 7)


@functools.cache
def _blur(length: int, sigma: float) -> np.ndarray:
    """A Gaussian filter as a matrix: at these widths a product is many times faster than a convolution."""
    return gaussian_filter1d(np.eye(length), sigma, axis=0, mode="nearest")


def _siltp(grey: np.ndarray, radius: int) -> np.ndarray:
    height, width = grey.shape
    padded = np.pad(grey, radius, mode="edge")
    darker, brighter = (1 - _SILTP_TOLERANCE) * grey, (1 + _SILTP_TOLERANCE) * grey
    codes = np.zeros(grey.shape, np.uint8)
    for weight, (top, left) in zip((1, 3, 9, 27), ((1, 2), (0, 1), (1, 0), (2, 1)), strict=True):
        neighbour = padded[top * radius : top * radius + height, left * radius : left * radius + width]
        codes += (neighbour < darker) * np.uint8(weight) + (neighbour > brighter) * np.uint8(2 * weight)
    return codes


def _maximal_occurrence(codes: np.ndarray, bins: int) -> np.ndarray:
    """For each row of windows, the highest count [rows, bins] of each code in any of them."""
    rows, columns = codes.shape[0] // _CELL, codes.shape[1] // _CELL
    cells = codes[: rows * _CELL, : columns * _CELL].reshape(rows, _CELL, columns, _CELL)
    offsets = bins * np.arange(rows * columns).reshape(rows, 1, columns, 1)
    totals = np.bincount((cells + offsets).ravel(), minlength=rows * columns * bins)
    counts = totals.astype(np.uint8).reshape(rows, columns, bins)
    tall = counts[:-1] + counts[1:]
    return (tall[:, :-1] + tall[:, 1:]).max(axis=1)


def _sum_quads(planes: np.ndarray) -> np.ndarray:
    """Adds up each 2 x 2 block of the last two axes, whose sizes are even."""
    tall = planes[..., ::2, :] + planes[..., 1::2, :]
    return tall[..., ::2] + tall[..., 1::2]
