"""The training loop of every stage. It checkpoints, and a second call goes on where the first was stopped."""

import dataclasses
import logging
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dldp_tf.errors import InputError
from dldp_tf.progress import progress
from dldp_tf.storage import atomic, check_version
from dldp_tf.training.batches import Batch, Batches
from dldp_tf.training.devices import find_strategy, is_chief
from dldp_tf.training.settings import JobSettings, LearningSettings

FORMAT_VERSION = 1
REPORT_EVERY = 20  # steps
_LOG = logging.getLogger(__name__)

Schedule = Callable[[int], float]


def constant_schedule(rate: float) -> Schedule:
    return lambda step: rate


def cosine_schedule(rate: float, steps: int) -> Schedule:
    warmup = max(1, steps // 20)
    return lambda step: rate * min(1, (step + 1) / warmup) * (1 + math.cos(math.pi * step / steps)) / 2


def thirds_schedule(rate: float, steps: int) -> Schedule:
    return lambda step: rate / 10 ** (3 * step // steps)


@dataclasses.dataclass(frozen=True)
class Task:
    """One stretch of training."""

    name: str
    parts: Sequence[tuple[keras.Layer, float]]  # everything that learns, each with its factor on the rate
    losses: Callable[[Batch], dict[str, tf.Tensor]]  # named terms, each a mean over the global batch
    batches: Batches
    steps: int
    schedule: Schedule
    # Called now and then with the steps done and the rows drawn since, for more scalars to log.
    observe: Callable[[int, np.ndarray], dict[str, float]] = lambda step, rows: {}


def fit(task: Task, checkpoint: Path, logs: Path, learning: LearningSettings, job: JobSettings) -> None:
    """Trains the task's parts in place. The checkpoint stays, so a finished task only restores its result."""
    strategy = find_strategy(job.strategy)
    chief = is_chief(strategy)
    with strategy.scope():
        groups = [
            (_optimizer(learning, part.trainable_weights), part.trainable_weights, factor)
            for part, factor in task.parts
            if part.trainable_weights
        ]
    # `variables` includes batch norm's statistics and dropout's random state.
    state = [v for owner in [*(part for part, _ in task.parts), *(g[0] for g in groups)] for v in owner.variables]
    first_step = _restore(checkpoint, state)
    if first_step >= task.steps:
        return
    if first_step:
        _LOG.info("%s: going on from step %d of %d.", task.name, first_step, task.steps)

    def replica_step(batch: Batch) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        with tf.GradientTape() as tape:
            losses = task.losses(batch)
            # Each replica computes the global loss, and their gradients are summed.
            total = tf.add_n(list(losses.values())) / strategy.num_replicas_in_sync
        variables = [[weight.value for weight in weights] for _, weights, _ in groups]
        gradients = tape.gradient(total, variables, unconnected_gradients="zero")  # as without a softmax
        for (optimizer, weights, _), own in zip(groups, gradients, strict=True):
            optimizer.apply(own, weights)
        return losses, batch.rows

    @tf.function(autograph=False)
    def train_step(batches: Any) -> Any:
        return strategy.experimental_local_results(strategy.run(replica_step, (next(batches),)))

    batches = iter(strategy.distribute_datasets_from_function(lambda context: task.batches(first_step, context)))
    writer = tf.summary.create_file_writer(str(logs)) if chief else tf.summary.create_noop_writer()
    saved_at = reported_at = time.monotonic()
    history, drawn = [], []
    steps = range(first_step + 1, task.steps + 1)
    bar = progress(steps, label=task.name, unit="steps", initial=first_step, total=task.steps, disable=not chief)
    try:
        for done in bar:
            rate = task.schedule(done - 1)
            for optimizer, _, factor in groups:
                optimizer.learning_rate.assign(rate * factor)
            results = train_step(batches)
            history.append({name: float(value) for name, value in results[0][0].items()})
            drawn.append(np.concatenate([rows for _, rows in results]))
            if not math.isfinite(sum(history[-1].values())):
                raise InputError(
                    f"{task.name}, step {done}: the loss is not finite; try a lower rate in a new workdir."
                )
            if done % REPORT_EVERY == 0 or done == task.steps:
                means = {name: float(np.mean([losses[name] for losses in history])) for name in history[0]}
                pictures = sum(map(len, drawn)) * strategy.num_replicas_in_sync / len(results)
                scalars = {f"loss/{name}": mean for name, mean in means.items()}
                scalars |= {"rate": rate, "pictures_per_second": pictures / (time.monotonic() - reported_at)}
                with writer.as_default(done):
                    for name, value in (scalars | task.observe(done, np.concatenate(drawn))).items():
                        tf.summary.scalar(name, value)
                bar.set_postfix(means, refresh=False)
                history, drawn, reported_at = [], [], time.monotonic()
            if chief and (done == task.steps or time.monotonic() - saved_at >= job.checkpoint_seconds):
                _save(checkpoint, state, done)
                writer.flush()
                saved_at = time.monotonic()
    except KeyboardInterrupt:
        # A step is never cut short, so only the optimiser knows whether the last one ran.
        if chief and (applied := int(groups[0][0].iterations.numpy())) > first_step:
            _save(checkpoint, state, applied)
        raise
    writer.close()


def _optimizer(settings: LearningSettings, weights: Sequence[keras.Variable]) -> keras.Optimizer:
    if settings.optimizer == "sgd":
        # Keras decays outside the momentum; the factor gives the classic L2 penalty's strength.
        optimizer = keras.optimizers.SGD(momentum=0.9, weight_decay=settings.weight_decay / (1 - 0.9))
    else:
        optimizer = keras.optimizers.AdamW(beta_2=0.99, weight_decay=settings.weight_decay)
    optimizer.exclude_from_weight_decay([weight for weight in weights if len(weight.shape) < 2])
    optimizer.build(weights)
    return optimizer


def _save(path: Path, state: Sequence[keras.Variable], step: int) -> None:
    with atomic(path) as draft, draft.open("wb") as file:
        np.savez(file, *(variable.numpy() for variable in state), step=step, format_version=FORMAT_VERSION)


def _restore(path: Path, state: Sequence[keras.Variable]) -> int:
    """The number of steps already done."""
    if not path.exists():
        return 0
    with np.load(path) as stored:
        check_version(path, int(stored["format_version"]), FORMAT_VERSION)
        for index, variable in enumerate(state):
            variable.assign(stored[f"arr_{index}"])
        return int(stored["step"])
