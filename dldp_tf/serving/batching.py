"""Embeds the pictures of concurrent requests together."""

import asyncio
import collections
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dldp_tf.data.pictures import Picture
from dldp_tf.errors import InputError
from dldp_tf.runtime.embeddings import Embeddings
from dldp_tf.runtime.model import Model
from dldp_tf.serving.metrics import Metrics

_BATCH_PICTURES = 32
_BATCHES_AT_ONCE = 2  # the second keeps the cores busy while the first one's replies go out


@dataclass(frozen=True)
class _Job:
    model: Model
    pictures: Sequence[Picture]
    result: asyncio.Future[Embeddings]


class Batcher:
    """A batch is whatever arrived while the last one ran, so a lone request waits for nothing."""

    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._waiting: collections.deque[_Job] = collections.deque()
        self._running = 0
        self._tasks: set[asyncio.Task] = set()  # the event loop holds tasks only weakly

    async def embed(self, model: Model, pictures: Sequence[Picture]) -> Embeddings:
        job = _Job(model, pictures, asyncio.get_running_loop().create_future())
        self._waiting.append(job)
        if self._running < _BATCHES_AT_ONCE:
            self._running += 1
            task = asyncio.create_task(self._work())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        return await job.result

    async def _work(self) -> None:
        try:
            while self._waiting:
                jobs = self._next_batch()
                try:
                    outcomes = await asyncio.to_thread(_embed_together, jobs)
                except Exception as error:
                    outcomes = [error] * len(jobs)
                for job, outcome in zip(jobs, outcomes, strict=True):
                    if job.result.cancelled():
                        continue
                    if isinstance(outcome, Exception):
                        job.result.set_exception(outcome)
                    else:
                        job.result.set_result(outcome)
        finally:
            self._running -= 1

    def _next_batch(self) -> list[_Job]:
        jobs = [self._waiting.popleft()]
        size = len(jobs[0].pictures)
        while self._waiting and self._waiting[0].model is jobs[0].model:
            if size + len(self._waiting[0].pictures) > _BATCH_PICTURES:
                break
            jobs.append(self._waiting.popleft())
            size += len(jobs[-1].pictures)
        self._metrics.batch_pictures.observe(size)
        return jobs


def _embed_together(jobs: list[_Job]) -> list[Embeddings | Exception]:
    """Each job's embeddings, or the error of its own first bad picture."""
    errors: dict[int, InputError] = {}
    pictures = [picture for job in jobs for picture in job.pictures]
    embedded = jobs[0].model.embed(pictures, on_error=errors.__setitem__)
    rows = np.cumsum([position not in errors for position in range(len(pictures))]) - 1
    outcomes: list[Embeddings | Exception] = []
    start = 0
    for job in jobs:
        end = start + len(job.pictures)
        bad = next((position for position in range(start, end) if position in errors), None)
        outcomes.append(
            embedded[rows[start:end]] if bad is None else InputError(f"Picture {bad - start}: {errors[bad]}")
        )
        start = end
    return outcomes
