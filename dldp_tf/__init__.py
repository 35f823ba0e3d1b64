"""Person re-identification for cameras that the model has never seen."""

import importlib
from typing import TYPE_CHECKING, Any

from dldp_tf.errors import InputError

if TYPE_CHECKING:
    from dldp_tf.runtime.embeddings import Embeddings, similarity
    from dldp_tf.runtime.model import Model, load
    from dldp_tf.search.index import Index

__all__ = ["Embeddings", "Index", "InputError", "Model", "load", "similarity"]

# Imported on first use, so that `dldp --help` waits for none of them.
_HOMES = {
    "Embeddings": "runtime.embeddings",
    "Index": "search.index",
    "Model": "runtime.model",
    "load": "runtime.model",
    "similarity": "runtime.embeddings",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
