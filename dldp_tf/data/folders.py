"""Lists the pictures in a folder as users keep it."""

import os
from collections import deque
from collections.abc import Set
from pathlib import Path

from dldp_tf.errors import InputError

# HEIC cannot be read. It is listed so that a phone's pictures are refused by name, not passed over.
EXTENSIONS = frozenset(
    {
        ".jpg",
        ".jpeg",
        ".jpe",
        ".jfif",
        ".png",
        ".bmp",
        ".webp",
        ".avif",
        ".tif",
        ".tiff",
        ".gif",
        ".ppm",
        ".pgm",
        ".heic",
    }
)
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}


def picture_names(folder: Path, extensions: Set[str] = EXTENSIONS) -> list[str]:
    """The sorted relative paths of all pictures under `folder`, less hidden and system files.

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
                elif name[name.rfind(".") :].lower() in extensions:
                    names.append(prefix + name)
    return sorted(names)
