"""Lists the pictures in a folder as users keep it."""

import os
from collections import deque
from collections.abc import Set
from pathlib import Path

from dldp_tf.errors import InputError

EXTENSIONS = frozenset({
    ".avif", ".bmp", ".gif", ".heic", ".heif", ".hif", ".jfif", ".jpe", ".jpeg", ".jpg", ".pgm", ".png", ".ppm",
    ".tif", ".tiff", ".webp",
})  # fmt: skip
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}


def picture_names(folder: Path, extensions: Set[str] = EXTENSIONS) -> list[str]:
    """Those of `file_names` that end in one of `extensions`, in any letter case."""
    return [name for name in file_names(folder) if name[name.rfind(".") :].lower() in extensions]


def file_names(folder: Path) -> list[str]:
    """The sorted relative paths of all that is under `folder` and no folder itself, less hidden and system files.

    Links are followed, but each folder is read once, under its real name if that is inside too.
    """
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder." if folder.exists() else f"{folder} does not exist.")
    names = []
    seen = set()
    waiting = deque([""])
    while waiting:
        prefix = waiting.popleft()
        place = (folder / prefix).resolve()
        if place in seen or (prefix and place in folder.resolve().parents):
            continue
        seen.add(place)
        with os.scandir(place) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                name = entry.name
                if name.startswith(".") or name in _SYSTEM_FOLDERS:
                    continue
                if entry.is_dir():
                    (waiting.append if entry.is_symlink() else waiting.appendleft)(f"{prefix}{name}/")
                else:
                    names.append(prefix + name)
    return sorted(names)
