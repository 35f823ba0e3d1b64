"""The tracklets to adapt on."""

import dataclasses
import hashlib
from typing import Self

import numpy as np

from dldp_tf.classic.tracklets import Tracklets, numbered
from dldp_tf.data.dataset import Dataset
from dldp_tf.data.pictures import read_picture
from dldp_tf.data.trials import tracklets_of
from dldp_tf.errors import InputError
from dldp_tf.tracking.tracks import encode_crop

# More adds time and memory, and nothing that a linear map or two hours of training could use.
MOST_TRACKLETS = 10_000
_MOST_FRAMES_EACH = 16


@dataclasses.dataclass(frozen=True, eq=False)
class Recordings:
    """Crops in tracklets. Whatever identities the data had end here."""

    pictures: list  # [F], one tracklet after another
    lengths: np.ndarray  # [T]
    cameras: np.ndarray  # [T], numbered from 0
    camera_names: list[str]

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        """From the training split; a set without splits is all training."""
        samples = [sample for sample in dataset.samples if sample.split in ("train", None) and not sample.junk]
        if dataset.samples and not samples:
            raise InputError(f"{dataset.name} has only query and gallery pictures; adapt learns from the split train.")
        if any(sample.camera is None for sample in samples):
            raise InputError(f"{dataset.name} does not say which camera took each picture; add a camera column.")
        tracklets = tracklets_of(samples)
        kept = [tracklets[n] for n in np.sort(np.random.default_rng(0).permutation(len(tracklets))[:MOST_TRACKLETS])]
        frames = [np.unique(np.linspace(0, len(one) - 1, _MOST_FRAMES_EACH).round().astype(int)) for one in kept]
        names = [str(tracklet[0].camera) for tracklet in kept]
        pictures = [tracklet[row].picture for tracklet, rows in zip(kept, frames, strict=True) for row in rows]
        return cls(pictures, np.array([len(rows) for rows in frames], int), numbered(names), list(dict.fromkeys(names)))

    @property
    def owners(self) -> np.ndarray:
        """The tracklet [F] of each picture."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    def digest(self) -> str:
        """What a run folder knows its recordings by."""
        digest = hashlib.sha256()
        for picture in self.pictures:
            digest.update(encode_crop(read_picture(picture)))
        digest.update(self.owners.tobytes() + self.cameras[self.owners].tobytes())
        return digest.hexdigest()[:16]

    def with_frames(self, features: np.ndarray) -> Tracklets:
        """The tracklets, with `features` [F, C] in place of the pictures."""
        return Tracklets(features, self.lengths, self.cameras)
