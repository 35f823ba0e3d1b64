"""Files that survive a kill: whole or absent, versioned, and written by one command at a time."""

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from dldp_tf.errors import InputError


def packaged(name: str) -> Path:
    """The `datasets` or `flags` folder: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parent / name


def private_folder(folder: Path) -> None:
    """Makes a folder for pictures of people, as its owner's alone. One that exists keeps its permissions."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a name to write a file or a new folder to; it becomes `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=".partial-", dir=path.parent))
    try:
        draft = staging / path.name
        yield draft
        for written in [draft, *draft.rglob("*")]:
            if written.is_file():
                with written.open("r+b") as file:
                    os.fsync(file.fileno())
        draft.replace(path)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, content: Mapping[str, Any], version: int) -> None:
    write_text(path, json.dumps({"format_version": version, **content}, indent=2, default=os.fspath) + "\n")


def read_json(path: Path, version: int) -> dict[str, Any]:
    """What `write_json` wrote, less the version."""
    try:
        content = json.loads(path.read_bytes())
        found = int(content.pop("format_version"))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged or was not written by dldp ({error}).") from error
    check_version(path, found, version)
    return content


def check_version(path: Path, found: int, newest: int) -> None:
    if found > newest:
        raise InputError(f"{path} has format version {found}; this release reads up to {newest}. Upgrade dldp-tf.")


@contextlib.contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Holds a folder against other writers. The system drops the lock if the process dies."""
    import filelock  # Slow to import, and readers never lock.

    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"{folder} is being written by another command; wait for it to end.") from None
    with held:
        yield
