"""The model that an index was built with, and keeps."""

import os
import shlex
from pathlib import Path

from dldp_tf.errors import InputError
from dldp_tf.ingest.records import is_index
from dldp_tf.runtime.card import find_model


class OtherModelError(InputError):
    """Vectors of two models met."""


def kept_model(folder: Path, model_id: str) -> Path:
    """The index's own copy of the model that it was built with."""
    return folder / "models" / "".join(filter(str.isalnum, model_id))[:64]


def model_for(gallery: Path | None, named: str | os.PathLike[str] | None) -> Path:
    """The named model's folder. Without a name, an index uses its own, so it outlives a change of the bundled one."""
    if named is None and gallery and is_index(gallery):
        from dldp_tf.index.connection import connect  # It imports FAISS, which is slow.

        with connect(gallery) as database:
            own = kept_model(gallery, database.state().model_id)
        if own.exists():  # A first writer may not have copied it yet.
            return own
    return find_model(named)


def require_model(folder: Path, index_model_id: str, model_id: str) -> None:
    if model_id != index_model_id:
        raise OtherModelError(
            f'{folder} holds vectors of model "{index_model_id}", not of "{model_id}". Leave out --model to use its '
            f"own, or move it with: dldp index --index={shlex.quote(str(folder))} --rebuild --model=MODEL"
        )
