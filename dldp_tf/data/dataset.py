"""A labelled set of crops, whatever its layout on disk."""

from dataclasses import dataclass
from pathlib import Path

from dldp_tf.data.cards import SPLITS, Card
from dldp_tf.data.pictures import StoredPicture

__all__ = ["SPLITS", "Dataset", "Sample"]


@dataclass(frozen=True, slots=True)
class Sample:
    """One crop. Labels are text, local to the data set; a tracklet is local to its camera."""

    picture: Path | StoredPicture
    person: str | None  # None: nobody to match or to train on, such as a distractor
    camera: str | None = None
    split: str | None = None
    tracklet: str | None = None
    frame: int | None = None
    junk: bool = False  # takes up no rank


@dataclass(frozen=True)
class Dataset:
    name: str
    root: Path
    samples: tuple[Sample, ...]
    terms: str = ""
    card: Card | None = None  # None for a user's table or folder

    def split(self, name: str) -> list[Sample]:
        return [sample for sample in self.samples if sample.split == name]

    def training_samples(self) -> list[Sample]:
        """The labelled crops of the training split; a set without splits is all training."""
        return [sample for sample in self.samples if sample.split in ("train", None) and sample.person is not None]
