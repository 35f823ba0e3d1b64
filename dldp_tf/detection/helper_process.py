"""Work that needs TensorFlow runs in a process of its own, so that searching never loads it."""

import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

import dldp_tf
from dldp_tf.errors import InputError


class HelperProcess:
    """Runs one of this package's modules, with pipes to it. Paths among the arguments must be absolute."""

    def __init__(self, module: str, *arguments: object) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - closed by `close`
        self._process = subprocess.Popen(
            [sys.executable, "-m", module, *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            cwd=Path(dldp_tf.__file__).parent.parent,  # so that nothing in the user's folder shadows a module
        )
        assert self._process.stdin and self._process.stdout
        self.requests, self.replies = self._process.stdin, self._process.stdout

    def wait(self) -> None:
        """Waits for the end. If the process failed, raises its last words."""
        if status := self._process.wait():
            self._errors.seek(0)
            lines = self._errors.read().decode(errors="replace").strip().splitlines()
            raise InputError(lines[-1] if lines and status > 0 else f"the detector's process was killed ({status}).")

    def close(self) -> None:
        with contextlib.suppress(BrokenPipeError), self._errors, self._process:
            self._process.kill()
