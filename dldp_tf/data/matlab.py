"""MATLAB files, in which most benchmarks keep their annotations."""

import zlib
from pathlib import Path
from typing import Any

from dldp_tf.errors import InputError


def read_variable(path: Path, *names: str) -> Any:
    """The first of `names` that the file has. Structs become records with attributes; axes of length 1 are dropped."""
    from scipy.io import matlab  # Slow to import, and most sets have no such file.

    if not path.is_file():
        raise InputError(f"{path} is missing; `dldp prepare` says where to get each data set.")
    try:
        variables = matlab.loadmat(path, variable_names=names, squeeze_me=True, struct_as_record=False)
    except (ValueError, TypeError, IndexError, OSError, NotImplementedError, zlib.error, matlab.MatReadError) as error:
        raise InputError(f"{path} is damaged or is not a MATLAB file ({error}); download it again.") from error
    for name in names:
        if name in variables:
            return variables[name]
    raise InputError(f"{path} has no variable {' or '.join(names)}; is it the right file?")


def find_beside(top: Path, name: str, *folders: str) -> Path:
    """A file that is downloaded apart from its set: in the top folder, the three above, or `folders` of those."""
    for parent in (top, *top.absolute().parents[:3]):
        for folder in (".", *folders):
            if (parent / folder / name).is_file():
                return parent / folder / name
    raise InputError(f"{name} is missing; put it in {top}. `dldp prepare` says where to get it.")
