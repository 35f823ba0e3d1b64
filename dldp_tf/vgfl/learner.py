"""Variation generalised feature learning: one vector for a tracklet, learned without identities across cameras."""

import dataclasses
import zipfile
from pathlib import Path
from typing import Any, Self

import numpy as np

from dldp_tf.classic.tracklets import Tracklets, group_sums, squared_lengths
from dldp_tf.errors import InputError
from dldp_tf.storage import atomic, check_version
from dldp_tf.vgfl.adaptable import SAMPLE_FRAMES, VariationProjection
from dldp_tf.vgfl.dictionary import VariationDictionary
from dldp_tf.vgfl.fusion import discriminability, fit_index, frame_weights
from dldp_tf.vgfl.settings import VgflSettings

FORMAT_VERSION = 1
_INDEX_FRAMES = 100_000  # plenty for a regression on a few thousand values


@dataclasses.dataclass(frozen=True, eq=False)
class Vgfl:
    mean: np.ndarray  # [D]
    scale: float  # gives the centred training frames an RMS length of 1, which the ridge weight presumes
    dictionary: VariationDictionary
    projection: VariationProjection
    index: np.ndarray  # [3 D + 1]: the AD weights and their intercept

    @classmethod
    def fit(cls, tracklets: Tracklets, matches: np.ndarray, settings: VgflSettings) -> Self:
        """`matches` [M, 2] are the pairs of tracklets that DGM takes for one person."""
        mean = tracklets.frames.mean(axis=0, dtype=np.float64).astype(np.float32)
        spread = sum(squared_lengths(part.frames - mean).sum() for _, part in tracklets.blocks())
        scale = float(np.sqrt(len(tracklets.frames) / spread)) if spread else 1.0
        tracklets, matches = _matched_sample(tracklets, matches)
        scaled = tracklets.with_frames((tracklets.frames - mean) * scale)
        dictionary = VariationDictionary.fit(scaled, settings)
        sample = dictionary.decompose(scaled.sample(10 * SAMPLE_FRAMES, seed=0))
        projection = VariationProjection.fit(sample, settings.variation_weight)
        adaptable, adaptability = [], []
        for _, part in scaled.blocks():
            parts = dictionary.decompose(part)
            adaptable.append(projection.adaptable(parts))
            adaptability.append(parts.adaptability())
        ratios = discriminability(scaled.with_frames(np.concatenate(adaptable)), matches)
        targets = np.split(ratios, np.cumsum([len(block) for block in adaptable])[:-1])
        index = fit_index(zip(adaptability, targets, strict=True), 3 * len(mean))
        return cls(mean, scale, dictionary, projection, index)

    def adaptable(self, tracklets: Tracklets) -> tuple[Tracklets, np.ndarray]:
        """The adaptable feature of every frame, and its AD weight [F]."""
        parts = self.dictionary.decompose(tracklets.with_frames((tracklets.frames - self.mean) * self.scale))
        weights = frame_weights(parts.adaptability(), self.index, tracklets.owners)
        return tracklets.with_frames(self.projection.adaptable(parts)), weights

    def fuse(self, tracklets: Tracklets) -> np.ndarray:
        """Equation 14: one vector [T, up to 2 D] for each tracklet."""
        blocks = (self.adaptable(part) for _, part in tracklets.blocks())
        return np.concatenate([group_sums(part.frames, part.owners, weights) for part, weights in blocks])

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {"mean": self.mean, "scale": self.scale, "index": self.index}
        with atomic(path) as draft, draft.open("wb") as file:
            np.savez(file, format_version=FORMAT_VERSION, **arrays, **vars(self.dictionary), **vars(self.projection))

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with np.load(path) as stored:
                arrays = {name: array if array.ndim else array.item() for name, array in stored.items()}
            check_version(path, arrays["format_version"], FORMAT_VERSION)
            dictionary, projection = (
                kind(*(arrays[field.name] for field in dataclasses.fields(kind)))
                for kind in (VariationDictionary, VariationProjection)
            )
            return cls(arrays["mean"], arrays["scale"], dictionary, projection, arrays["index"])  # type: ignore[arg-type]
        except InputError:
            raise
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} is damaged ({error}); copy it again, or run adapt again.") from error


def _matched_sample(tracklets: Tracklets, matches: np.ndarray) -> tuple[Tracklets, np.ndarray]:
    """All tracklets if they are few; else those of random matches, then random others, with the matches renumbered."""
    if len(tracklets.frames) <= _INDEX_FRAMES:
        return tracklets, matches
    random = np.random.default_rng(0)
    candidates = np.concatenate([random.permutation(matches).ravel(), random.permutation(len(tracklets))])
    order = candidates[np.sort(np.unique(candidates, return_index=True)[1])]
    kept = np.sort(order[: np.searchsorted(np.cumsum(tracklets.lengths[order]), _INDEX_FRAMES) + 1])
    return tracklets[kept], np.searchsorted(kept, matches[np.isin(matches, kept).all(axis=1)])
