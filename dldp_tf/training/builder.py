"""One TFDS builder for every data set."""

import contextlib
import hashlib
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from PIL import Image
from tensorflow_datasets.core.utils import gcs_utils

from dldp_tf.data.dataset import Dataset, Sample
from dldp_tf.data.pictures import read_picture
from dldp_tf.data.sources import load_dataset
from dldp_tf.progress import progress

gcs_utils._is_gcs_disabled = True  # TFDS would ask cloud storage about every set, and has no public switch.

_LARGEST_STORED = (256, 512)  # width, height: more than any network here takes


def content_fingerprint(dataset: Dataset) -> str:
    """Changes with any picture or label, but not when the set is moved or copied."""
    digest = hashlib.sha256()
    for sample in progress(dataset.samples, label=f"checking {dataset.name}", unit="pictures"):
        labels = (sample.person, sample.camera, sample.split, sample.tracklet, sample.frame, sample.junk)
        picture = sample.picture
        digest.update(ascii(labels).encode())
        digest.update(picture.read_bytes() if isinstance(picture, Path) else picture.pixels().tobytes())
    return digest.hexdigest()[:16]


class DldpPeople(tfds.core.GeneratorBasedBuilder):
    """Crops of people. The configuration's name holds a fingerprint, so changed files never meet a stale cache."""

    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, *, dataset: Dataset | str, data_root: Path | str | None = None, **options: Any) -> None:
        if isinstance(dataset, str):
            dataset = load_dataset(dataset, Path(data_root) if data_root else None)
        self.dataset = dataset
        self.fingerprint = content_fingerprint(dataset)
        plain_name = re.sub(r"\W+", "_", dataset.name, flags=re.ASCII)[-40:]
        options["config"] = tfds.core.BuilderConfig(name=f"{plain_name}_{self.fingerprint}")
        super().__init__(**options)

    def _info(self) -> tfds.core.DatasetInfo:
        features = {
            "image": tfds.features.Image(shape=(None, None, 3), encoding_format="png"),
            **{label: tfds.features.Text() for label in ("person", "camera", "tracklet")},
            "frame": np.int64,
            "junk": np.bool_,
        }
        return tfds.core.DatasetInfo(
            builder=self,
            description=f"{self.dataset.name}. Unknown labels are empty, and an unknown frame is -1.",
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("image", "person"),
            license=self.dataset.terms,
            disable_shuffling=True,
        )

    def _split_generators(self, dl_manager: Any) -> dict[str, Iterator[tuple[int, dict[str, Any]]]]:
        splits: dict[str, list[Sample]] = {}
        for sample in self.dataset.samples:
            splits.setdefault(sample.split or "train", []).append(sample)
        return {name: self._generate_examples(samples) for name, samples in splits.items()}

    def _generate_examples(self, samples: list[Sample]) -> Iterator[tuple[int, dict[str, Any]]]:
        for index, sample in enumerate(progress(samples, label=f"building {self.dataset.name}", unit="pictures")):
            # Decoded by the product's own reader, so that training sees what inference will.
            image = Image.fromarray(read_picture(sample.picture))
            image.thumbnail(_LARGEST_STORED)
            encoded = io.BytesIO()
            image.save(encoded, "png", compress_level=1)
            labels = {label: getattr(sample, label) or "" for label in ("person", "camera", "tracklet")}
            frame = -1 if sample.frame is None else sample.frame
            yield index, {"image": encoded.getvalue(), **labels, "frame": frame, "junk": sample.junk}


def build(dataset: Dataset, tfds_dir: Path | None) -> DldpPeople:
    """The set's builder, with its files written unless they are there already."""
    builder = DldpPeople(dataset=dataset, data_dir=tfds_dir)
    tfds.disable_progress_bar()
    with contextlib.redirect_stdout(io.StringIO()):  # TFDS announces itself there
        builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    return builder
