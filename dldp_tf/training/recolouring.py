"""More people from the same pictures: each copy of a person wears other colours.

A small network learns only the colours that it is shown, and public sets are full of dark clothes.
"""

from pathlib import Path

import numpy as np

from dldp_tf.data.pictures import read_picture
from dldp_tf.training.pool import Crops
from dldp_tf.training.records import Pictures, Size

# A garment's middle and its half height, as shares of the picture, and the chance that it is dyed.
_GARMENTS = ((0.35, 0.2, 0.8), (0.68, 0.22, 0.35))
_HALF_WIDTH = 0.4
_COLOUR_REACH = 0.25  # Pixels further than this from the garment's typical colour are not part of it.


def with_recoloured_copies(crops: Crops, copies: int, size: Size, seed: int, folder: Path | None = None) -> Crops:
    """The crops, and then each copy of them, on `folder`'s disk. A copy has people and cameras of its own."""
    if not copies:
        return crops
    copy, rows = np.divmod(np.arange((1 + copies) * len(crops)), len(crops))
    person, camera = (labels[rows] + copy * (labels.max() + 1) for labels in (crops.person, crops.camera))
    originals = Pictures.of(crops.encoded, size, folder)
    pairs = zip(originals.subset(rows[len(crops) :]), person[len(crops) :], strict=True)
    dyed = (recolour(read_picture(picture), np.random.default_rng([seed, someone])) for picture, someone in pairs)
    added = Pictures.of(dyed, size, folder, count=copies * len(crops))
    return Crops(originals.followed_by(added), person, camera, crops.source[rows])


def recolour(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Swaps the channels of uint8 `pixels`, and dyes the garments. Equal draws give equal colours."""
    colours = pixels[..., random.permutation(3)] / np.float32(255)
    down, across = (np.linspace(0, 1, side, dtype=np.float32) for side in pixels.shape[:2])
    for middle, half_height, chance in _GARMENTS:
        power = np.exp(random.uniform(-1.6, 0.3) + random.normal(0, 0.4, 3)).astype(np.float32)
        if random.random() < chance:
            distance = (
                np.square((down[:, None] - middle) / half_height) ** 2 + np.square((across - 0.5) / _HALF_WIDTH) ** 2
            )
            typical = np.median(colours[distance <= distance.min() + 0.1], axis=0)
            alike = np.exp(-np.square(colours - typical).sum(axis=2) / _COLOUR_REACH**2)
            garment = np.clip(2 * (1.3 - distance), 0, 1) * np.minimum(1.5 * alike, 1)
            colours += garment[..., None] * ((0.04 + 0.96 * colours) ** power - colours)  # Even black takes the dye.
    return np.rint(255 * colours).astype(np.uint8)
