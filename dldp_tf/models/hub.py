"""Pretrained weights, by name."""

import os
from pathlib import Path

import numpy as np

from dldp_tf.errors import InputError

WEIGHTS_FILE = "model.safetensors"


def pretrained_weights(name: str) -> dict[str, np.ndarray]:
    """The arrays of a Hugging Face model, or of a folder that holds its `model.safetensors`."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub
    import safetensors.numpy

    path = Path(name) / WEIGHTS_FILE
    if not path.is_file():
        try:
            path = Path(huggingface_hub.hf_hub_download(name, WEIGHTS_FILE))
        except (OSError, ValueError) as error:
            raise InputError(
                f'cannot download "{name}" from the model hub ({type(error).__name__}); '
                f"check the name and the connection, or give a folder that holds its {WEIGHTS_FILE}."
            ) from error
    return safetensors.numpy.load_file(path)
