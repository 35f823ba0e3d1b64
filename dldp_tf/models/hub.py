"""Pretrained models, from the model hub at a fixed revision or from a folder. It does not load TensorFlow."""

import contextlib
import dataclasses
import json
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from dldp_tf.errors import InputError

WEIGHTS_FILE = "model.safetensors"
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

# The commits that were tested. A hub repository's main branch can change at any time.
REVISIONS = {
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "microsoft/resnet-50": "34c2154c194f829b11125337b98c8f5f9965ff19",
    "timm/mobilenetv3_large_100.ra_in1k": "96f46a1c52932f27492dff66c72378eb99b443a7",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
}
_CONFIG_FILE, _PREPROCESSOR_FILE = "config.json", "preprocessor_config.json"
_LOG = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Pretrained:
    """A model's configs. Its weights are fetched only when asked for, so that one that does not fit costs nothing."""

    name: str
    revision: str | None  # the hub's commit; None for a folder
    config: dict[str, Any]  # empty for a folder that has none
    mean: tuple[float, ...]  # of RGB values in 0..1
    deviation: tuple[float, ...]

    def weights(self) -> dict[str, np.ndarray]:
        import safetensors.numpy

        with _explained(self.name, WEIGHTS_FILE):
            path = _fetch(self.name, self.revision, WEIGHTS_FILE)
        try:
            return safetensors.numpy.load_file(path)
        except (safetensors.SafetensorError, TypeError) as error:
            raise InputError(f"{path} is damaged, or holds types that NumPy lacks ({error}).") from error


def find_pretrained(name: str) -> Pretrained:
    """`name` is a folder that holds `model.safetensors`, a hub name, or `owner/name@REVISION`."""
    revision, config, preprocessor = None, {}, {}
    if not (Path(name) / WEIGHTS_FILE).is_file():
        name, _, asked = name.partition("@")
        with _explained(name, _CONFIG_FILE):
            # The cache names a snapshot after its commit, so a branch is resolved once, for all files.
            revision = _fetch(name, asked or REVISIONS.get(name, "main"), _CONFIG_FILE).parent.name
        if revision not in (asked, REVISIONS.get(name)):
            _LOG.info("%s is not pinned; write %s@%s to get these weights again.", name, name, revision)
    with contextlib.suppress(FileNotFoundError):
        config = _read(name, revision, _CONFIG_FILE)
    if "model_type" in config:  # transformers' layout; timm keeps all in one file
        with contextlib.suppress(OSError):
            preprocessor = _read(name, revision, _PREPROCESSOR_FILE)
    timm = config.get("pretrained_cfg", {})
    mean = timm.get("mean", preprocessor.get("image_mean", IMAGENET_MEAN))
    deviation = timm.get("std", preprocessor.get("image_std", IMAGENET_DEVIATION))
    if preprocessor.get("do_normalize") is False:
        mean, deviation = (0, 0, 0), (1, 1, 1)
    return Pretrained(name, revision, config, tuple(mean), tuple(deviation))


def _fetch(name: str, revision: str | None, file: str) -> Path:
    if revision is None:
        return Path(name) / file
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub

    return Path(huggingface_hub.hf_hub_download(name, file, revision=revision))


def _read(name: str, revision: str | None, file: str) -> dict[str, Any]:
    path = _fetch(name, revision, file)
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is not a model's config ({error}).") from error


@contextlib.contextmanager
def _explained(name: str, file: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise InputError(
            f'cannot download {file} of "{name}" from the model hub ({type(error).__name__}); '
            f"check the name and the connection, or give a folder that holds its {WEIGHTS_FILE} and {_CONFIG_FILE}."
        ) from error
