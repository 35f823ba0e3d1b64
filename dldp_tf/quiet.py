"""Hides TensorFlow's noise, some of which native code writes whatever the log level."""

import contextlib
import io
import logging
import os
import threading
from collections.abc import Iterator
from pathlib import Path

_SWAPPING = threading.RLock()  # Two swaps that overlap would each put back what the other had put there.


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Discards all that the process writes to standard error, other threads' lines too, so keep it out of a server."""
    # Python's stream is never closed, because another thread may pick it up meanwhile and keep it.
    with _SWAPPING, Path(os.devnull).open("w") as nowhere, contextlib.redirect_stderr(io.StringIO()):
        standard_error = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(standard_error, 2)
            os.close(standard_error)


def start_tensorflow() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # bfloat16 needs it, and some CPUs have it off
    with silenced():
        import tensorflow as tf

        tf.config.list_physical_devices()
    tf.get_logger().setLevel(logging.ERROR)
    logging.getLogger("absl").setLevel(logging.ERROR)
