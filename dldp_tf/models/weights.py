"""Stores and copies Keras models as a JSON graph and plain arrays."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import safetensors
import safetensors.numpy

import dldp_tf.models.dinov2  # noqa: F401 - registers the layers that stored graphs name
from dldp_tf.errors import InputError
from dldp_tf.models.quick_layers import as_plain, as_quick
from dldp_tf.storage import atomic, check_version

FORMAT_VERSION = 1


def rebuild(model: keras.Model, *, name: str | None = None, policy: str = "float32", synchronized: bool = False) -> Any:
    """An independent copy that trains quickly, under a dtype policy, with batch norm across replicas or not."""
    graph = keras.saving.serialize_keras_object(model)
    graph["config"]["name"] = name or model.name
    copy = _build(graph, policy, synchronized, as_quick)
    copy.set_weights(model.get_weights())
    return copy


def save_model(model: keras.Model, path: Path, *, compact: bool = False) -> None:
    """Writes one safetensors file, with the graph in its header. `compact` keeps matrices as float16."""
    arrays = {
        str(index): np.asarray(array, np.float16 if compact and array.ndim > 1 else None, order="C")
        for index, array in enumerate(model.get_weights())
    }
    graph = json.loads(json.dumps(keras.saving.serialize_keras_object(model)), object_hook=as_plain)
    header = {"format_version": str(FORMAT_VERSION), "graph": json.dumps(graph)}
    with atomic(path) as draft:
        draft.write_bytes(safetensors.numpy.save(arrays, header))


def load_model(path: Path) -> Any:
    """Reads what `save_model` wrote, as float32. Keras's safe mode refuses graphs that carry code."""
    try:
        with safetensors.safe_open(path, "numpy") as stored:
            header = stored.metadata()
            check_version(path, int(header["format_version"]), FORMAT_VERSION)
            model = _build(json.loads(header["graph"]), "float32", False, as_plain)
            model.set_weights([stored.get_tensor(str(index)) for index in range(len(model.weights))])
    except InputError:
        raise
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged or names an unknown layer ({str(error)[:200]}).") from error
    return model


def fingerprint(model: keras.Model) -> str:
    digest = hashlib.sha256()
    for array in model.get_weights():
        digest.update(array.tobytes())
    return digest.hexdigest()[:16]


def _build(graph: dict[str, Any], policy: str, synchronized: bool, swap: Callable[[dict], dict]) -> Any:
    def adjust(config: dict[str, Any]) -> dict[str, Any]:
        if config.get("class_name") == "DTypePolicy":
            return {"module": "keras", "class_name": "DTypePolicy", "config": {"name": policy}}
        overrides = {"trainable": True, "synchronized": synchronized}
        return swap(config) | {key: value for key, value in overrides.items() if key in config}

    return keras.saving.deserialize_keras_object(json.loads(json.dumps(graph), object_hook=adjust), safe_mode=True)
