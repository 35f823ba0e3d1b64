"""One expert for each domain, fine-tuned from the baseline."""

import functools
import logging
from typing import Any

import keras
import numpy as np

from dldp_tf.errors import InputError
from dldp_tf.models.losses import find_losses, softmax
from dldp_tf.models.weights import fingerprint, rebuild, save_model
from dldp_tf.training.baseline import finished_baseline, split_for_experts
from dldp_tf.training.batches import Feed
from dldp_tf.training.classification import centre_weights, classification_losses, classify, new_classifier
from dldp_tf.training.devices import find_strategy, training_copy
from dldp_tf.training.loop import Task, constant_schedule, fit
from dldp_tf.training.pool import Pool
from dldp_tf.training.run import WEIGHTS_FILE, Run, Stage, flags_of
from dldp_tf.training.settings import Recipe

_LOG = logging.getLogger(__name__)


def expert_flags(recipe: Recipe) -> dict[str, Any]:
    return flags_of(recipe.batches, recipe.learning, recipe.experts)


def expert_rows(domains: np.ndarray, people: np.ndarray, domain: int) -> np.ndarray:
    """All pictures of every person who is seen in the domain."""
    return np.flatnonzero(np.isin(people, people[domains == domain]))


def train_experts(recipe: Recipe, pool: Pool) -> str:
    """Trains the experts that are not finished, and returns a line about them. Each locks only its own folder."""
    run = Run(recipe.job.workdir)
    inputs = pool.identity | {"baseline": finished_baseline(recipe, pool), "selector": run.discovery.results["weights"]}
    run.discovery.check({}, inputs)
    count = run.discovery.flags["domains"]
    wanted = recipe.job.only_experts or range(count)
    if max(wanted) >= count:
        raise InputError(f"only_experts has {max(wanted)}; this run's experts are 0 to {count - 1}.")
    for domain in range(count):
        run.expert(domain).check(expert_flags(recipe), inputs)
    branch_and_feed = functools.cache(lambda: split_for_experts(recipe, pool, run.discovery.flags["split"]))
    domains = run.discovery.arrays("domains")["domain"]
    for domain in wanted:
        stage = run.expert(domain)
        with stage.working(expert_flags(recipe), inputs):
            if not stage.finished:
                _train_expert(
                    stage, recipe, domain, expert_rows(domains, pool.training.person, domain), *branch_and_feed()
                )
    return f"experts: trained on {[run.expert(domain).results['people'] for domain in wanted]} people"


def _train_expert(stage: Stage, recipe: Recipe, domain: int, rows: np.ndarray, branch: keras.Model, feed: Feed) -> None:
    people, own_labels = np.unique(feed.crops.person[rows], return_inverse=True)
    expert, misclassified = branch, 0
    if len(people) < 2:
        _LOG.info("Domain %d has fewer than two people, so its expert stays the baseline.", domain)
    else:
        labels = np.zeros(len(feed.crops), np.int64)
        labels[rows] = own_labels
        expert, misclassified = _fine_tune(stage, recipe, domain, rows, labels, branch, feed)
        pairs = zip(branch.get_weights(), expert.get_weights(), strict=True)
        expert.set_weights([before + recipe.experts.expert_share * (after - before) for before, after in pairs])
    save_model(expert, stage.folder / WEIGHTS_FILE)
    stage.finish(
        {"weights": fingerprint(expert), "people": len(people), "pictures": len(rows), "misclassified": misclassified}
    )


def _fine_tune(
    stage: Stage, recipe: Recipe, domain: int, rows: np.ndarray, labels: np.ndarray, branch: keras.Model, feed: Feed
) -> tuple[keras.Model, int]:
    """The trained expert, and how many of its pictures it misclassified before the mining pass."""
    settings, learning, strategy = recipe.experts, recipe.learning, find_strategy(recipe.job.strategy)
    seed, people = recipe.data.seed + 1000 + domain, int(labels.max()) + 1
    expert = training_copy(branch, feed.precision(learning.precision), strategy)
    classifier = new_classifier(branch.output_shape[1], people, learning.dropout, seed)
    classifier.set_weights([centre_weights(feed.predict(expert, rows), labels[rows], people)])
    classifier = training_copy(classifier, "float32", strategy)
    parts = [(expert, 1.0), (classifier, 1.0)]

    losses = classification_losses(feed, expert, classifier, labels, find_losses(learning.losses))
    schedule = constant_schedule(settings.expert_rate)
    task = Task(f"expert {domain}", parts, losses, feed.batches(seed, rows), settings.expert_steps, schedule)
    fit(task, stage.folder / "checkpoint.npz", stage.logs, learning, recipe.job)

    hard_rows = rows[classify(classifier, feed.predict(expert, rows)) != labels[rows]]
    if len(hard_rows):
        # These pictures are few and unusual, so they must not set batch norm's statistics.
        losses = classification_losses(feed, expert, classifier, labels, {"softmax": softmax}, batch_statistics=False)
        batches, schedule = feed.batches(seed, hard_rows, independent=True), constant_schedule(settings.mining_rate)
        task = Task(f"expert {domain}, mining", parts, losses, batches, settings.mining_steps, schedule)
        fit(task, stage.folder / "mining.npz", stage.logs / "mining", learning, recipe.job)
    return rebuild(expert), len(hard_rows)
