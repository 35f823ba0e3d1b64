"""One rule for every file that a command writes: never over an input, and never over a file of another kind."""

import dataclasses
import os
import re
from collections.abc import Iterable
from pathlib import Path

from dldp_tf.errors import InputError

_HEAD_BYTES = 2**16


@dataclasses.dataclass(frozen=True)
class OutputKind:
    """Known by content, not by name: a page or a table that the user wrote is not ours to replace."""

    name: str
    beginning: bytes  # a pattern that matches the start of every such file

    def describes(self, path: Path) -> bool:
        with path.open("rb") as file:
            return re.match(self.beginning, file.read(_HEAD_BYTES), re.DOTALL) is not None


REPORT = OutputKind("a report", rb"<!doctype html>.{0,300}content=\"default-src 'none'; img-src data:;")
EMBEDDINGS = OutputKind("a file of embeddings", rb"PK\x03\x04.{26}format_version\.npy.{0,300}domain\.npy")
TRACKS = OutputKind("a file of tracks", rb"\d+,\d+,(-?\d+\.\d\d,){4}-?\d+\.\d{3},-1,-1,-1\r?\n")


def check_output(path: Path, kind: OutputKind, inputs: Iterable[str | os.PathLike[str] | None] = ()) -> None:
    """Refuses `path` unless it is free, empty, or an earlier output of this kind. Call it before the long work."""
    if path.exists():
        if not path.is_file():
            raise InputError(f"{path} is a folder or a device; expected the name of a file to write.")
        places = [Path(given).expanduser() for given in inputs if given]
        if any(place.exists() and path.samefile(place) for place in places):
            raise InputError(f"{path} is also an input, and would be overwritten; choose another name.")
        if path.stat().st_size and not kind.describes(path):
            raise InputError(f"{path} exists and is not {kind.name} that dldp wrote; choose another name.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"{path} cannot be written: {folder} is not a folder that you may write to.")


def check_distinct(*outputs: Path | None) -> None:
    """Refuses two outputs of one command under one name."""
    named = [path.resolve() for path in outputs if path]
    if twice := {path for path in named if named.count(path) > 1}:
        raise InputError(f"{min(twice)} is named for two outputs; give each a file of its own.")
