"""One TFDS builder for every data set."""

import contextlib
import functools
import hashlib
import io
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from PIL import Image
from tensorflow_datasets.core.utils import gcs_utils

from dldp_tf.data.dataset import Dataset, Sample
from dldp_tf.data.pictures import read_picture
from dldp_tf.data.sources import load_dataset
from dldp_tf.errors import InputError
from dldp_tf.progress import progress
from dldp_tf.storage import private_folder
from dldp_tf.training.records import Pictures, Size, as_png, blocks_of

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


class DldpPeople(tfds.core.ShardBasedBuilder):
    """Crops of people. The configuration's name holds a fingerprint, so changed files never meet a stale cache.

    With `size` (height, width), they are the very pixels that a model of that input size sees.
    """

    VERSION = tfds.core.Version("1.0.0")

    def __init__(
        self,
        *,
        dataset: Dataset | str,
        data_root: Path | str | None = None,
        size: Size | None = None,
        fingerprint: str | None = None,
        **options: Any,
    ) -> None:
        if isinstance(dataset, str):
            dataset = load_dataset(dataset, Path(data_root) if data_root else None)
        self._dataset, self._size = dataset, size
        plain_name = re.sub(r"\W+", "_", dataset.name, flags=re.ASCII)[-40:]
        name = f"{plain_name}_{fingerprint or content_fingerprint(dataset)}"
        options["config"] = tfds.core.BuilderConfig(name=f"{name}_{size[0]}x{size[1]}" if size else name)
        super().__init__(**options)

    def download_and_prepare(self, **options: Any) -> None:
        private_folder(Path(self.data_dir).parent.parent)
        super().download_and_prepare(**options)

    def _info(self) -> tfds.core.DatasetInfo:
        features = {
            "image": tfds.features.Image(shape=(None, None, 3), encoding_format="png"),
            **{label: tfds.features.Text() for label in ("person", "camera", "tracklet")},
            "frame": np.int64,
            "junk": np.bool_,
        }
        return tfds.core.DatasetInfo(
            builder=self,
            description=f"{self._dataset.name}. Unknown labels are empty, and an unknown frame is -1.",
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("image", "person"),
            license=self._dataset.terms,
            disable_shuffling=True,
        )

    def _shard_iterators_per_split(self, dl_manager: Any) -> dict[str, list[Callable[[], Iterator]]]:
        """Shards are written one at a time; TFDS's other builders would hold a whole split in memory."""
        splits: dict[str, list[Sample]] = {}
        for sample in self._dataset.samples:
            splits.setdefault(sample.split or "train", []).append(sample)
        bar = progress(label=f"building {self._dataset.name}", unit="pictures", total=len(self._dataset.samples))

        def shard(samples: list[Sample]) -> Iterator[tuple[int, dict[str, Any]]]:
            for key, sample in enumerate(samples):
                yield key, self._example(sample)
                bar.update()
            if bar.n == bar.total:
                bar.close()

        return {
            name: [functools.partial(shard, samples[block]) for block in blocks_of(len(samples))]
            for name, samples in splits.items()
        }

    def _example(self, sample: Sample) -> dict[str, Any]:
        image = Image.fromarray(read_picture(sample.picture, self._size))
        if not self._size:
            image.thumbnail(_LARGEST_STORED)
        labels = {label: getattr(sample, label) or "" for label in ("person", "camera", "tracklet")}
        frame = -1 if sample.frame is None else sample.frame
        return {"image": as_png(np.asarray(image)), **labels, "frame": frame, "junk": sample.junk}


def build(dataset: Dataset, fingerprint: str, size: Size, tfds_dir: Path | None) -> Pictures:
    """The pictures of a set that is all training, in order. Their files are written unless they are there already."""
    builder = DldpPeople(dataset=dataset, fingerprint=fingerprint, size=size, data_dir=tfds_dir)
    tfds.disable_progress_bar()
    with contextlib.redirect_stdout(io.StringIO()):  # TFDS announces itself there
        builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    pictures = Pictures.open(sorted(Path(builder.data_dir).glob("*-train.tfrecord-*")), size)
    if len(pictures) != len(dataset.samples):
        raise InputError(
            f"{builder.data_dir} has lost some of its pictures; delete that folder to have it built again."
        )
    return pictures
