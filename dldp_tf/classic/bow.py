"""A bag of colour words in horizontal stripes, after Zheng et al. (ICCV 2015).

The authors describe a pixel by a learned table of colour names. Here it is a soft choice among the same eleven
names' textbook colours, so scores are close to theirs in kind only.
"""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
from PIL import ImageColor
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.cluster import MiniBatchKMeans

SIZE = (128, 64)

_NAMES = ("black", "blue", "saddlebrown", "grey", "green", "orange", "pink", "purple", "red", "white", "yellow")
_COLOURS = np.array([ImageColor.getrgb(name) for name in _NAMES], np.float32) / 255
_SOFTNESS = 0.1
_PATCH = 4
_STRIPES = 16
_VOTES = 10
_ROWS, _COLUMNS = SIZE[0] // _PATCH, SIZE[1] // _PATCH
# People stand in the middle of a crop.
_CENTRALITY = np.exp(-(np.linspace(-1, 1, _ROWS)[:, None] ** 2) - np.linspace(-1, 1, _COLUMNS) ** 2).reshape(-1, 1)
_STRIPE_OF_PATCH = np.repeat(np.arange(_STRIPES), _ROWS * _COLUMNS // _STRIPES)[:, None]


def colour_patches(pixels: np.ndarray) -> np.ndarray:
    """The mean colour names [512, 11] of each 4 x 4 patch of uint8 RGB [128, 64, 3], row by row."""
    # The squared distance to each colour, less the pixel's own length, which the softmax ignores.
    closeness = 2 * _COLOURS @ (pixels.reshape(-1, 3).T / np.float32(255)) - (_COLOURS**2).sum(axis=1, keepdims=True)
    names = softmax(closeness / _SOFTNESS, axis=0)
    return names.reshape(-1, _ROWS, _PATCH, _COLUMNS, _PATCH).mean(axis=2).mean(axis=3).reshape(len(_NAMES), -1).T


@dataclasses.dataclass(frozen=True, eq=False)
class BagOfWords:
    words: np.ndarray  # [W, 11]
    mean: np.ndarray  # [16, W]
    rarity: np.ndarray  # [W], the root of the inverse document frequency

    @classmethod
    def fit(cls, pictures: Sequence[np.ndarray], words: int = 350, seed: int = 0) -> Self:
        patches = [colour_patches(pixels) for pixels in pictures]
        distinct = np.unique(np.concatenate(patches), axis=0)
        codebook = MiniBatchKMeans(min(words, len(distinct)), random_state=seed).fit(distinct).cluster_centers_
        histograms = np.array([_histogram(picture, codebook) for picture in patches])
        pictures_with_word = histograms.any(axis=1).sum(axis=0)
        rarity = np.sqrt(np.log((len(pictures) + 1) / np.maximum(pictures_with_word, 1)))
        return cls(codebook, histograms.mean(axis=0), rarity)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """The unit-length descriptor [16 W] of uint8 RGB [128, 64, 3]."""
        values = ((_histogram(colour_patches(pixels), self.words) - self.mean) * self.rarity).ravel()
        return (values / max(np.linalg.norm(values), 1e-12)).astype(np.float32)


def _histogram(patches: np.ndarray, words: np.ndarray) -> np.ndarray:
    """Votes [16, W], damped for words that come in bursts."""
    distances = cdist(patches, words)
    nearest = np.argpartition(distances, min(_VOTES, len(words)) - 1, axis=1)[:, :_VOTES]
    votes = np.exp(-np.take_along_axis(distances, nearest, axis=1) / 9) * _CENTRALITY
    bins = (_STRIPE_OF_PATCH * len(words) + nearest).ravel()
    stripes = np.bincount(bins, votes.ravel(), _STRIPES * len(words)).reshape(_STRIPES, -1)
    return stripes / np.sqrt(np.maximum(np.bincount(nearest.ravel(), minlength=len(words)), 1))
