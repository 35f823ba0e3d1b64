"""Decodes pictures and runs a LiteRT file on them, on every core."""

import collections
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from dldp_tf.data.pictures import Picture, read_picture
from dldp_tf.errors import InputError
from dldp_tf.progress import progress
from dldp_tf.runtime.interpreters import Interpreters, usable_cores

_PICTURES_PER_TASK = 16  # decoded before any is embedded, so that the weights stay in the cache
_TASKS_PER_CORE = 4  # queued at once: bounds memory and the wait after an error or Ctrl-C

Outcome = dict[str, np.ndarray] | InputError  # the network's outputs for a batch of one, or why there are none


class PictureNetwork:
    """Safe to call from several threads."""

    def __init__(self, path: Path, size: tuple[int, int], checksum: int | None = None) -> None:
        self._size, self._cores = size, usable_cores()
        self._interpreters = Interpreters(path, checksum)
        self._workers = ThreadPoolExecutor(self._cores)

    def outcomes(self, pictures: Sequence[Picture]) -> Iterator[Outcome]:
        """One for each picture, in order."""
        yield from progress(self._in_order(pictures), label="embedding", unit="pictures", total=len(pictures))

    def _in_order(self, pictures: Sequence[Picture]) -> Iterator[Outcome]:
        each = min(_PICTURES_PER_TASK, -(-len(pictures) // self._cores)) or 1
        queued: collections.deque[Future[list[Outcome]]] = collections.deque()
        for first in range(0, len(pictures), each):
            queued.append(self._workers.submit(self._run, pictures[first : first + each]))
            if len(queued) == _TASKS_PER_CORE * self._cores:
                yield from queued.popleft().result()
        for task in queued:
            yield from task.result()

    def _run(self, pictures: Sequence[Picture]) -> list[Outcome]:
        inputs = [self._read(picture) for picture in pictures]
        return [pixels if isinstance(pixels, InputError) else self._interpreters(pixels) for pixels in inputs]

    def _read(self, picture: Picture) -> np.ndarray | InputError:
        try:
            return read_picture(picture, self._size)[None].astype(np.float32)
        except InputError as error:
            return error
