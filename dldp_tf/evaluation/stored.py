"""Finds a data set's pictures in an embeddings file from any program."""

import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dldp_tf.data.pictures import Picture
from dldp_tf.errors import InputError
from dldp_tf.runtime.embeddings import Embeddings


def stored_rows(file: Path, stored: Embeddings, pictures: Sequence[Picture], optional: np.ndarray) -> np.ndarray:
    """Each picture's row, or -1 for a missing one that is `optional`.

    The file's paths may start at any folder that holds all the pictures, on this machine or another.
    """
    if stored.paths is None:
        raise InputError(f"{file} has no array called paths, so its rows cannot be matched to pictures.")
    row_of = {_spelled(path): row for row, path in enumerate(stored.paths.tolist())}
    if len(row_of) < len(stored):
        twice = next(path for row, path in enumerate(stored.paths.tolist()) if row_of[_spelled(path)] != row)
        raise InputError(f"{file} lists {twice} twice; expected one row for each picture.")
    names = [_spelled(str(picture)) for picture in pictures]
    common = os.path.commonprefix([min(names), max(names)])  # noqa: RUF071 (cut back to a folder on the next line)
    shared_folder = common[: common.rfind("/") + 1]
    names = [name.removeprefix(shared_folder) for name in names]
    probe = names[int(np.argmin(optional))]
    starts = {path.removesuffix(probe) for path in row_of if path == probe or path.endswith(f"/{probe}")}
    # A start that ends the pictures' real folder names them for certain; any other is taken only if it is alone.
    certain = [start for start in starts if f"/{shared_folder}".endswith(f"/{start}")]
    if len(starts) > 1 and not certain:
        raise InputError(f"{file} has {probe} in {len(starts)} folders; give paths relative to the data set's.")
    start = max(certain or starts, key=len, default="")
    rows = np.array([row_of.get(start + name, -1) for name in names])
    if len(missing := np.flatnonzero((rows < 0) & ~optional)):
        raise InputError(
            f"{file} lacks {len(missing):,} of the {len(names):,} test pictures, such as {names[missing[0]]}; "
            f"embed a folder that holds them all, such as {shared_folder or 'that of the data set'}."
        )
    return rows


def _spelled(path: str) -> str:
    path = unicodedata.normalize("NFC", path.replace("\\", "/"))
    return os.path.normpath(path).replace(os.sep, "/") if "./" in path else path
