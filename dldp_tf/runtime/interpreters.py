"""Runs a LiteRT file from many threads."""

import contextlib
import os
import queue
import threading
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from dldp_tf.errors import InputError
from dldp_tf.quiet import silenced

_ANNOUNCED = threading.Event()  # LiteRT writes a line when it makes the first delegate of a process.


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Interpreters:
    """Single-threaded interpreters of one model with one input, lent to one caller at a time.

    One picture per core beats all cores on one picture: no core waits for another, and decoding overlaps.
    """

    def __init__(self, path: Path, checksum: int | None = None) -> None:
        # Read now, so that the folder can be replaced while the model is in use.
        self._content = path.read_bytes()
        if checksum is not None and zlib.crc32(self._content) != checksum:
            raise InputError(f"{path} is damaged or belongs to another model; copy or export the model again.")
        self._idle: queue.SimpleQueue[Interpreter] = queue.SimpleQueue()
        try:
            with contextlib.nullcontext() if _ANNOUNCED.is_set() else silenced(), self._borrow() as interpreter:
                runner = interpreter.get_signature_runner()
                (self._input,) = (detail["index"] for detail in runner.get_input_details().values())
                self._outputs = {name: detail["index"] for name, detail in runner.get_output_details().items()}
                del runner  # An interpreter refuses to run while a runner refers to it.
        except (ValueError, RuntimeError) as error:
            raise InputError(f"{path} is damaged ({error}); copy or export the model again.") from error
        _ANNOUNCED.set()

    def __call__(self, inputs: np.ndarray) -> dict[str, np.ndarray]:
        with self._borrow() as interpreter:
            interpreter.set_tensor(self._input, inputs)
            interpreter.invoke()
            return {name: interpreter.get_tensor(index) for name, index in self._outputs.items()}

    @contextlib.contextmanager
    def _borrow(self) -> Iterator[Interpreter]:
        try:
            interpreter = self._idle.get_nowait()
        except queue.Empty:
            interpreter = Interpreter(model_content=self._content, num_threads=1)
            interpreter.allocate_tensors()
        try:
            yield interpreter
        finally:
            self._idle.put(interpreter)
