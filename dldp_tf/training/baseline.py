"""The baseline: one network, trained on all people."""

import logging
import shutil
from typing import Any

import keras
import numpy as np

from dldp_tf.errors import InputError
from dldp_tf.models.backbones import build_baseline, split_baseline, stages_of
from dldp_tf.models.losses import find_losses
from dldp_tf.models.weights import fingerprint, load_model, rebuild, save_model
from dldp_tf.storage import atomic
from dldp_tf.training.batches import FeatureFeed, Feed, PictureFeed
from dldp_tf.training.classification import centre_weights, classification_losses, new_classifier
from dldp_tf.training.devices import POLICIES, find_strategy, is_chief, training_copy
from dldp_tf.training.loop import Task, cosine_schedule, fit, thirds_schedule
from dldp_tf.training.pool import Pool
from dldp_tf.training.refit import refit_head
from dldp_tf.training.run import WEIGHTS_FILE, Run, flags_of
from dldp_tf.training.settings import Recipe
from dldp_tf.training.teacher import (
    check_earlier_models,
    earlier_models,
    inherited_shape,
    prepare_lessons,
    starting_network,
    with_inherited_sources,
)
from dldp_tf.training.validation import describe_scores, validation_scores

_LOG = logging.getLogger(__name__)
_VALIDATIONS = 4


def baseline_record(recipe: Recipe, pool: Pool) -> tuple[dict[str, Any], dict[str, Any]]:
    """The flags and the inputs that a baseline is made from."""
    flags = flags_of(recipe.network, recipe.batches, recipe.learning, recipe.baseline, recipe.teaching)
    flags |= inherited_shape(recipe)
    # By their ids: a folder may move, and a card holds no path.
    return flags | {flag: card.model_id for flag, card in earlier_models(recipe).items()}, pool.identity


def train_baseline(recipe: Recipe, pool: Pool) -> str:
    """Trains, resumes or reuses the run's baseline, and returns a line about it."""
    run = Run(recipe.job.workdir)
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
                _finish(run, recipe, pool, _train(run, recipe, pool))
    return f"baseline: {describe_scores(run.baseline.results['validation'])}"


def finished_baseline(recipe: Recipe, pool: Pool) -> str:
    """The id of the run's baseline, which was made from this pool. `--baseline` copies another run's in first."""
    own = Run(recipe.job.workdir).baseline
    source = Run(recipe.job.baseline).baseline if recipe.job.baseline else own
    weights_id = source.results["weights"]
    source.check({}, pool.identity)
    if not own.folder.exists():
        with atomic(own.folder) as draft:
            shutil.copytree(source.folder, draft, ignore=shutil.ignore_patterns(".*", "checkpoint.npz"))
    if not own.finished or own.results["weights"] != weights_id:
        raise InputError(f"{own.folder} holds another baseline than {source.folder}; give a new --workdir.")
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
    network = build_baseline(recipe.network) if start is None else starting_network(start)
    stages = stages_of(network)
    if recipe.baseline.frozen_stages >= len(stages):
        raise InputError(f"frozen_stages is {recipe.baseline.frozen_stages}; expected less than {len(stages)}.")
    if recipe.baseline.refit_head and (pooled := stages[-1].input_shape[1]) < recipe.network.dimensions:
        raise InputError(f"dimensions is {recipe.network.dimensions}; refit_head needs at most {pooled}.")
    split_baseline(network, recipe.discovery.split)
    return network


def _train(run: Run, recipe: Recipe, pool: Pool) -> keras.Model:
    lessons = prepare_lessons(pool.training, recipe, run.baseline)
    settings, crops = recipe.baseline, lessons.crops
    strategy = find_strategy(recipe.job.strategy)
    losses = find_losses(recipe.learning.losses) | lessons.losses
    network = training_copy(checked_network(recipe), recipe.learning.precision, strategy)
    for stage in stages_of(network)[: settings.frozen_stages]:
        stage.trainable = False
    body, head = split_baseline(network, -1)
    people = int(crops.person.max()) + 1
    classifier = new_classifier(recipe.network.dimensions, people, recipe.learning.dropout, recipe.data.seed)
    classifier = training_copy(classifier, recipe.learning.precision, strategy)
    if lessons.taught is not None:
        earlier = earlier_models(recipe)
        norm = stages_of(stages_of(network)[-1])[-1]
        # The teacher's own head is centred already, and batches of lookalikes would skew it.
        norm.trainable = earlier.get("start_from") != earlier["teacher"]
        classifier.set_weights([centre_weights(lessons.taught * np.linalg.norm(norm.gamma), crops.person, people)])
    size = network.input_shape[1:3]
    feed, held_out = (PictureFeed(part, recipe.batches, size) for part in (crops, pool.held_out))
    _LOG.info("Baseline: %d pictures of %d people; %d pictures held out.", len(crops), people, len(pool.held_out))
    validated_at = None

    def observe(step: int, rows: np.ndarray) -> dict[str, float]:
        nonlocal validated_at
        shares = np.bincount(crops.source[rows], minlength=len(pool.sources)) / len(rows)
        scalars = {f"source_share/{source['name']}": share for source, share in zip(pool.sources, shares, strict=True)}
        quarter = _VALIDATIONS * step // settings.baseline_steps
        if validated_at not in (None, quarter) and is_chief(strategy):
            plain_copy = rebuild(network, policy=POLICIES[recipe.learning.precision])
            scores = validation_scores(pool.held_out, held_out.predict(plain_copy))
            scalars |= {f"validation/{name}": score for name, score in scores.items()}
        validated_at = quarter
        return scalars

    schedule = cosine_schedule if settings.baseline_schedule == "cosine" else thirds_schedule
    task = Task(
        name="baseline",
        parts=[(body, 1.0), (head, settings.head_rate_factor), (classifier, settings.head_rate_factor)],
        losses=classification_losses(feed, network, classifier, crops.person, losses, taught=lessons.taught),
        batches=feed.batches(recipe.data.seed, lookalikes=lessons.lookalikes),
        steps=settings.baseline_steps,
        schedule=schedule(settings.baseline_rate, settings.baseline_steps),
        observe=observe,
    )
    fit(task, run.baseline.folder / "checkpoint.npz", run.baseline.logs, recipe.learning, recipe.job)
    return rebuild(network)


def _finish(run: Run, recipe: Recipe, pool: Pool, network: keras.Model) -> None:
    if recipe.baseline.refit_head:
        features = _pooled_features(run, recipe, pool, network)
        refit_head(stages_of(network)[-1], features, pool.training, recipe.baseline)
    save_model(network, run.baseline.folder / WEIGHTS_FILE)
    run.baseline.arrays("held_out", pool.held_out.as_arrays)
    held_out = PictureFeed(pool.held_out, recipe.batches, network.input_shape[1:3])
    scores = validation_scores(pool.held_out, held_out.predict(network))
    sources = with_inherited_sources(pool.sources, recipe)
    run.baseline.finish({"weights": fingerprint(network), "validation": scores, "sources": sources})


def _pooled_features(run: Run, recipe: Recipe, pool: Pool, baseline: keras.Model) -> np.ndarray:
    """The head's inputs [N, F] for the pool. One pass serves the refit, discovery and every expert."""

    def compute() -> dict[str, np.ndarray]:
        body = rebuild(split_baseline(baseline, -1)[0], policy=POLICIES[recipe.learning.precision])
        return {"features": PictureFeed(pool.training, recipe.batches, baseline.input_shape[1:3]).predict(body)}

    return run.baseline.arrays("features", compute)["features"]
