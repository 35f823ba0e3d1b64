import numpy as np

from dldp_tf.classic.bow import SIZE, BagOfWords, colour_patches


def outfit(top, bottom, seed):
    pixels = np.empty((*SIZE, 3))
    pixels[:64], pixels[64:] = top, bottom
    return (pixels + np.random.default_rng(seed).normal(0, 25, pixels.shape)).clip(0, 255).astype(np.uint8)


def literal_histogram(pixels, words):
    stripes, counts = np.zeros((16, len(words))), np.zeros(len(words))
    for number, patch in enumerate(colour_patches(pixels)):
        row, column = divmod(number, 16)
        y, x = 2 * row / 31 - 1, 2 * column / 15 - 1
        distances = np.linalg.norm(words - patch, axis=1)
        for word in np.argsort(distances)[:10]:
            stripes[row // 2, word] += np.exp(-distances[word] / 9) * np.exp(-x * x - y * y)
            counts[word] += 1
    return stripes / np.sqrt(np.maximum(counts, 1))


def test_matches_the_literal_descriptor():
    pictures = [outfit(*np.random.default_rng(seed).integers(0, 256, (2, 3)), seed) for seed in range(5)]
    bag = BagOfWords.fit(pictures, words=40)
    histograms = np.array([literal_histogram(pixels, bag.words) for pixels in pictures])
    idf = np.log(6 / np.maximum((histograms.sum(axis=1) > 0).sum(axis=0), 1))
    expected = ((histograms[0] - histograms.mean(axis=0)) * np.sqrt(idf)).ravel()
    np.testing.assert_allclose(bag(pictures[0]), expected / np.linalg.norm(expected), atol=1e-5)


def test_a_patch_is_named_by_its_own_pixels():
    pixels = np.zeros((*SIZE, 3), np.uint8)
    pixels[4:8, 8:12] = 255, 0, 0
    names = colour_patches(pixels).argmax(axis=1)
    assert np.flatnonzero(names != names[0]).tolist() == [16 + 2]


def test_fewer_distinct_patches_than_words():
    grey = np.full((*SIZE, 3), 128, np.uint8)
    assert np.isfinite(BagOfWords.fit([grey, grey])(grey)).all()
