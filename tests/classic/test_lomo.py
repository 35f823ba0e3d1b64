import colorsys
import itertools

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from dldp_tf.classic.lomo import DIMENSIONS, SIZE, lomo, quantised_hsv, retinex


@pytest.fixture(scope="module")
def pixels():
    random = np.random.default_rng(0)
    patches = random.integers(0, 200, (16, 6, 3)).repeat(8, axis=0).repeat(8, axis=1)
    return (patches + random.integers(0, 56, (*SIZE, 3))).astype(np.uint8)


def literal_siltp(grey, radius):
    height, width = grey.shape
    codes = np.zeros(grey.shape, int)
    for y, x in np.ndindex(grey.shape):
        for weight, (dy, dx) in zip((1, 3, 9, 27), ((0, radius), (-radius, 0), (0, -radius), (radius, 0)), strict=True):
            neighbour = grey[min(max(y + dy, 0), height - 1), min(max(x + dx, 0), width - 1)]
            codes[y, x] += weight * (1 if neighbour < 0.7 * grey[y, x] else 2 if neighbour > 1.3 * grey[y, x] else 0)
    return codes


def literal_block(levels, bins):
    rows = []
    for codes in levels:
        for top in range(0, codes.shape[0] - 9, 5):
            windows = [codes[top : top + 10, left : left + 10] for left in range(0, codes.shape[1] - 9, 5)]
            rows.append(np.max([np.bincount(window.ravel(), minlength=bins) for window in windows], axis=0))
    values = np.log(1 + np.concatenate(rows))
    return values / np.linalg.norm(values)


def halved(plane):
    return plane.reshape(len(plane) // 2, 2, -1, 2).mean(axis=(1, 3))


def test_matches_the_literal_descriptor(pixels):
    colours, greys = [list(quantised_hsv(retinex(pixels)))], [pixels @ [0.299, 0.587, 0.114] / 255]
    for _ in range(2):
        colours.append([np.floor(halved(channel)).astype(int) for channel in colours[-1]])
        greys.append(halved(greys[-1]))
    blocks = [literal_block([h + 8 * s + 64 * v for h, s, v in colours], 512)]
    blocks += [literal_block([literal_siltp(grey, radius) for grey in greys], 81) for radius in (3, 5)]
    assert [len(block) for block in blocks] == [20_480, 3_240, 3_240]
    np.testing.assert_allclose(lomo(pixels), np.concatenate(blocks), atol=1e-6)


def test_retinex_matches_plain_convolution(pixels):
    image = pixels + 1.0
    logs = np.mean([np.log(image / gaussian_filter(image, (s, s, 0), mode="nearest")) for s in (5, 20)], axis=0)
    low, high = np.percentile(logs, (1, 99))
    np.testing.assert_allclose(retinex(pixels).transpose(1, 2, 0), ((logs - low) / (high - low)).clip(0, 1), atol=1e-9)


def test_hsv_matches_the_standard_library():
    colours = np.vstack([np.random.default_rng(1).random((500, 3)), list(itertools.product((0.0, 1.0), repeat=3))])
    expected = [[min(int(8 * value), 7) for value in colorsys.rgb_to_hsv(*colour)] for colour in colours]
    np.testing.assert_array_equal(quantised_hsv(colours.T[..., None])[..., 0].T, expected)


def test_flat_pictures_are_finite_and_keep_their_colour():
    black, red = (lomo(np.full((*SIZE, 3), colour, np.uint8)) for colour in ((0, 0, 0), (200, 0, 0)))
    assert black.shape == (DIMENSIONS,)
    np.testing.assert_allclose([black @ black, red @ red, black @ red], [3, 3, 2], rtol=1e-5)
