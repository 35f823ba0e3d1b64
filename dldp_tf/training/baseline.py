"""The baseline: one network, trained on all people."""

import logging
import shutil
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
from tqdm import tqdm

from dldp_tf.errors import InputError
from dldp_tf.models.backbones import build_baseline, split_baseline, stages_of
from dldp_tf.models.losses import find_losses
from dldp_tf.models.weights import fingerprint, load_model, rebuild, save_model
from dldp_tf.plugins import is_plugin
from dldp_tf.runtime.model import load
from dldp_tf.storage import atomic
from dldp_tf.training.batches import FeatureFeed, Feed, PictureFeed
from dldp_tf.training.classification import centre_weights, classification_losses, new_classifier, weights_at
from dldp_tf.training.devices import POLICIES, find_strategy, is_chief, training_copy
from dldp_tf.training.earlier_models import (
    check_earlier_models,
    earlier_models,
    inherited_shape,
    keep_earlier_models,
    starting_network,
    with_inherited_sources,
)
from dldp_tf.training.loop import REPORT_EVERY, Task, cosine_schedule, fit, thirds_schedule
from dldp_tf.training.pool import Pool
from dldp_tf.training.records import Vectors
from dldp_tf.training.refit import refit_head
from dldp_tf.training.run import WEIGHTS_FILE, Run, flags_of
from dldp_tf.training.settings import Recipe
from dldp_tf.training.teacher import TeacherVectors, prepare_lessons, turn_to_teacher
from dldp_tf.training.validation import describe_scores, validation_scores

_LOG = logging.getLogger(__name__)
_CHECKPOINT_FILE = "checkpoint.npz"
_START_FILE = "backbone.safetensors"


def baseline_record(recipe: Recipe, pool: Pool) -> tuple[dict[str, Any], dict[str, Any]]:
    """The flags and the inputs that a baseline is made from."""
    flags = flags_of(recipe.network, recipe.batches, recipe.learning, recipe.baseline, recipe.teaching)
    flags |= inherited_shape(recipe) | {"unlabelled": pool.unlabelled.contents}
    # By their ids: a folder may move, and a card holds no path.
    return flags | {flag: card.model_id for flag, card in earlier_models(recipe).items()}, pool.identity


def train_baseline(recipe: Recipe, pool: Pool) -> str:
    """Trains, resumes or reuses the run's baseline, and returns a line about it."""
    run = Run(recipe.job.workdir)
    run.create()
    if recipe.job.baseline:
        finished_baseline(recipe, pool)
    elif not is_chief(find_strategy(recipe.job.strategy)):
        run.baseline.check(*baseline_record(recipe, pool))
        if not run.baseline.finished:
            _train(run, recipe, pool)
        return "baseline: this worker is done"
    else:
        with run.baseline.working(*baseline_record(recipe, pool)):
            if not run.baseline.finished:
                keep_earlier_models(recipe, run.baseline)
                _finish(run, recipe, pool, _train(run, recipe, pool))
    results = run.baseline.results
    return f"baseline: {describe_scores(results['validation'], results.get('starting_model'))}"


def finished_baseline(recipe: Recipe, pool: Pool) -> str:
    """The id of the run's baseline, which was made from this pool. `--baseline` copies another run's in first."""
    own = Run(recipe.job.workdir).baseline
    given = Run(recipe.job.baseline).baseline if recipe.job.baseline else own
    weights_id = given.results["weights"]
    given.check({}, pool.identity)
    if not own.folder.exists():
        Run(recipe.job.workdir).create()
        with atomic(own.folder) as draft:
            shutil.copytree(given.folder, draft, ignore=shutil.ignore_patterns(".*", _CHECKPOINT_FILE))
    if not own.finished or own.results["weights"] != weights_id:
        raise InputError(f"{own.folder} holds another baseline than {given.folder}; give a new --workdir.")
    return weights_id


def split_for_experts(recipe: Recipe, pool: Pool, split: int) -> tuple[keras.Model, Feed]:
    """The baseline's branch after the shared trunk, and that branch's inputs for the pool."""
    run = Run(recipe.job.workdir)
    baseline = load_model(run.baseline.folder / WEIGHTS_FILE)
    trunk, branch = split_baseline(baseline, split)
    if len(stages_of(branch)) == 1:
        return branch, FeatureFeed(pool.training, recipe.batches, _pooled_features(run, recipe, pool, baseline))
    trunk.trainable = False
    return branch, PictureFeed(pool.training, recipe.batches, baseline.input_shape[1:3], trunk)


def checked_network(recipe: Recipe) -> keras.Model:
    """The untrained baseline, once the flags that depend on its shape have been checked."""
    keras.utils.set_random_seed(recipe.data.seed)
    check_earlier_models(recipe)
    start = recipe.baseline.start_from
    stage = Run(recipe.job.workdir).baseline
    if start is not None:
        network = starting_network(start)
    elif stage.has_work and (stage.kept / _START_FILE).exists():
        network = load_model(stage.kept / _START_FILE)
    else:
        network = build_baseline(recipe.network)
    stages = stages_of(network)
    if recipe.baseline.frozen_stages >= len(stages):
        raise InputError(f"frozen_stages is {recipe.baseline.frozen_stages}; expected less than {len(stages)}.")
    if recipe.baseline.refit_head and (pooled := stages[-1].input_shape[1]) < recipe.network.dimensions:
        raise InputError(f"dimensions is {recipe.network.dimensions}; refit_head needs at most {pooled}.")
    split_baseline(network, recipe.discovery.split)
    return network


def _train(run: Run, recipe: Recipe, pool: Pool) -> keras.Model:
    settings, strategy = recipe.baseline, find_strategy(recipe.job.strategy)
    untrained, backbone = checked_network(recipe), recipe.network.backbone
    downloaded = settings.start_from is None and "/" in backbone and not is_plugin(backbone)
    if downloaded and is_chief(strategy) and not (run.baseline.kept / _START_FILE).exists():
        save_model(untrained, run.baseline.kept / _START_FILE)
    if is_chief(strategy) and (scores := _starting_scores(recipe, pool)):
        _LOG.info("The starting model: %s.", describe_scores(scores))
    lessons = prepare_lessons(pool, recipe, run.baseline)
    crops = lessons.crops
    feed = PictureFeed(crops, recipe.batches, untrained.input_shape[1:3])
    earlier = earlier_models(recipe)
    is_own_teacher = earlier.get("start_from") == earlier.get("teacher")
    begins_trained = settings.start_from is not None and not (run.baseline.folder / _CHECKPOINT_FILE).exists()
    if lessons.vectors is not None and begins_trained and not is_own_teacher:
        turn_to_teacher(untrained, feed, lessons.vectors)
    classifier = _classifier(recipe, lessons, feed, untrained, begins_trained)
    classifier = training_copy(classifier, recipe.learning.precision, strategy)
    network = training_copy(untrained, recipe.learning.precision, strategy)
    for stage in stages_of(network)[: settings.frozen_stages]:
        stage.trainable = False
    body, head = split_baseline(network, -1)
    if lessons.teacher:
        # The teacher's own head is centred already, and batches of lookalikes would skew it.
        _last_norm(network).trainable = not is_own_teacher
    counts = len(crops), classifier.output_shape[1], len(pool.held_out)
    _LOG.info("Baseline: %d pictures of %d people; %d pictures held out.", *counts)
    losses, extra = find_losses(recipe.learning.losses), recipe.unlabelled_per_batch
    schedule = cosine_schedule if settings.baseline_schedule == "cosine" else thirds_schedule
    task = Task(
        name="baseline",
        parts=[(body, 1.0), (head, settings.head_rate_factor), (classifier, settings.head_rate_factor)],
        losses=classification_losses(
            feed, network, classifier, crops.person, losses, teacher=lessons.teacher, teacher_losses=lessons.losses
        ),
        batches=feed.batches(
            recipe.data.seed, lookalikes=lessons.lookalikes, unlabelled=extra, teacher=lessons.teacher
        ),
        steps=settings.baseline_steps,
        schedule=schedule(settings.baseline_rate, settings.baseline_steps),
        observe=_observer(recipe, pool, crops.source, network),
    )
    fit(task, run.baseline.folder / _CHECKPOINT_FILE, run.baseline.logs, recipe.learning, recipe.job)
    return rebuild(network)


def _last_norm(network: keras.Model) -> keras.Layer:
    return stages_of(stages_of(network)[-1])[-1]


def _classifier(
    recipe: Recipe, lessons: TeacherVectors, feed: Feed, network: keras.Model, begins_trained: bool
) -> keras.Model:
    """It starts at the people's centres, where a teacher or the starting model knows them."""
    person = lessons.crops.person
    people = int(person.max()) + 1
    classifier = new_classifier(recipe.network.dimensions, people, recipe.learning.dropout, recipe.data.seed)
    if lessons.centres is not None:
        classifier.set_weights([weights_at(lessons.centres, float(np.linalg.norm(_last_norm(network).gamma)))])
    elif begins_trained:
        classifier.set_weights([centre_weights(feed.predict(network), person, people)])
    return classifier


def _observer(
    recipe: Recipe, pool: Pool, sources: np.ndarray, network: keras.Model
) -> Callable[[int, np.ndarray], dict[str, float]]:
    """Reports each source's share of the batches, and now and then the scores on the held-out people."""
    held_out = PictureFeed(pool.held_out, recipe.batches, network.input_shape[1:3])
    steps, chief = recipe.baseline.baseline_steps, is_chief(find_strategy(recipe.job.strategy))

    def observe(step: int, rows: np.ndarray) -> dict[str, float]:
        shares = np.bincount(sources[rows], minlength=len(pool.sources)) / len(rows)
        scalars = {f"source_share/{source['name']}": shares[number] for number, source in enumerate(pool.sources)}
        last_report = (step - 1) // REPORT_EVERY * REPORT_EVERY
        if chief and recipe.job.validations * step // steps > recipe.job.validations * last_report // steps:
            plain_copy = rebuild(network, policy=POLICIES[recipe.learning.precision])
            if scores := validation_scores(pool.held_out, held_out.predict(plain_copy)):
                with tqdm.external_write_mode():  # on a line of its own, above the bar
                    _LOG.info("Step %d: %s.", step, describe_scores(scores))
                scalars |= {f"validation/{name}": scores[name] for name in ("map", "rank1")}
        return scalars

    return observe


def _finish(run: Run, recipe: Recipe, pool: Pool, network: keras.Model) -> None:
    if recipe.baseline.refit_head:
        features = _pooled_features(run, recipe, pool, network)
        refit_head(stages_of(network)[-1], features, pool.training, recipe.baseline)
    save_model(network, run.baseline.folder / WEIGHTS_FILE)
    run.baseline.arrays("held_out", pool.held_out.as_arrays)
    held_out = PictureFeed(pool.held_out, recipe.batches, network.input_shape[1:3])
    scores = validation_scores(pool.held_out, held_out.predict(network))
    sources = with_inherited_sources([*pool.sources, *pool.unlabelled.sources], recipe)
    results = {"weights": fingerprint(network), "validation": scores, "sources": sources}
    run.baseline.finish(results | {"starting_model": _starting_scores(recipe, pool)})


def _starting_scores(recipe: Recipe, pool: Pool) -> dict[str, float]:
    """Those of the model that training starts from, as it is used, on the same people as the new one."""
    start = recipe.baseline.start_from
    return {} if start is None else validation_scores(pool.held_out, load(start).embed(pool.held_out.encoded))


def _pooled_features(run: Run, recipe: Recipe, pool: Pool, baseline: keras.Model) -> Vectors:
    """The head's inputs [N, F] for the pool. One pass serves the refit, discovery and every expert."""

    def compute() -> Iterator[np.ndarray]:
        body = rebuild(split_baseline(baseline, -1)[0], policy=POLICIES[recipe.learning.precision])
        return PictureFeed(pool.training, recipe.batches, baseline.input_shape[1:3]).outputs(body)

    return Vectors.kept(run.baseline.folder / "features.tfrecord", compute)
