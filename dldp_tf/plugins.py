"""Finds a researcher's own function from a flag's value."""

import functools
import pkgutil
import runpy
from collections.abc import Callable
from typing import Any

from dldp_tf.errors import InputError


def is_plugin(name: str) -> bool:
    return ":" in name


@functools.cache
def load_plugin(name: str) -> Callable[..., Any]:
    """The function named by `path/to/file.py:function` or `package.module:function`."""
    place, _, function = name.rpartition(":")
    try:
        return runpy.run_path(place)[function] if place.endswith(".py") else pkgutil.resolve_name(name)
    except (ImportError, AttributeError, KeyError, ValueError, OSError) as error:
        raise InputError(f'cannot load "{name}" ({error!r}); expected file.py:function or module:function.') from error
