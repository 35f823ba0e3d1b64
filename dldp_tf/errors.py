"""The error that users can act on."""

import importlib.util


class InputError(ValueError):
    """Bad input. The message names the place, the value and the way out; commands print it without a traceback.

    >>> dldp_tf.load().embed("missing.jpg")
    Traceback (most recent call last):
    dldp_tf.errors.InputError: cannot read missing.jpg: No such file or directory.
    """


def missing_module(module: str, extra: str = "") -> InputError:
    wanted = f'".[{extra}]"' if extra else "."
    return InputError(f"{module} is not installed; in the project's folder, run: pip install {wanted}")


def require_extra(extra: str, *modules: str) -> None:
    """Stops with the install command unless every top-level module is installed."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise missing_module(module, extra)
