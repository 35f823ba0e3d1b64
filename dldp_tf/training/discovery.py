"""Prototype domains: k-means and fine-tuning take turns until few pictures change domain."""

import logging
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from sklearn.metrics import normalized_mutual_info_score

from dldp_tf.errors import InputError
from dldp_tf.models.backbones import stages_of
from dldp_tf.models.layers import chain
from dldp_tf.models.losses import softmax
from dldp_tf.models.weights import fingerprint, rebuild, save_model
from dldp_tf.training.autoencoder import train_autoencoder
from dldp_tf.training.baseline import finished_baseline, split_for_experts
from dldp_tf.training.batches import Feed
from dldp_tf.training.classification import centre_weights, classification_losses, classify, new_classifier
from dldp_tf.training.clustering import cluster, match_clusters
from dldp_tf.training.devices import find_strategy, training_copy
from dldp_tf.training.domain_summaries import write_domain_summaries
from dldp_tf.training.loop import Task, constant_schedule, fit
from dldp_tf.training.pool import Pool
from dldp_tf.training.run import WEIGHTS_FILE, Run, Stage, flags_of
from dldp_tf.training.settings import Recipe

_LOG = logging.getLogger(__name__)


def discovery_flags(recipe: Recipe) -> dict[str, Any]:
    return flags_of(recipe.batches, recipe.learning, recipe.discovery)


def check_domain_count(recipe: Recipe, pool: Pool) -> None:
    if recipe.discovery.domains > len(pool.training):
        raise InputError(f"domains is {recipe.discovery.domains}, but there are only {len(pool.training)} pictures.")


def discover_domains(recipe: Recipe, pool: Pool) -> str:
    """Finds the run's domains, trains their selector, and returns a line about them."""
    check_domain_count(recipe, pool)
    stage = Run(recipe.job.workdir).discovery
    with stage.working(discovery_flags(recipe), pool.identity | {"baseline": finished_baseline(recipe, pool)}):
        if not stage.finished:
            _discover(stage, recipe, pool)
    results = stage.results
    changed = f", the last of which moved {results['changed'][-1]:.1%}" if results["changed"] else ""
    return f"domains: {results['sizes']} pictures, after {len(results['changed']) + 1} k-means rounds{changed}"


def _discover(stage: Stage, recipe: Recipe, pool: Pool) -> None:
    settings, strategy = recipe.discovery, find_strategy(recipe.job.strategy)
    branch, feed = split_for_experts(recipe, pool, settings.split)
    if settings.discovery_start == "autoencoder":
        branch = train_autoencoder(branch, feed, stage, recipe)
    branch = training_copy(branch, feed.precision(recipe.learning.precision), strategy)
    classifier = training_copy(new_classifier(branch.output_shape[1], settings.domains, 0, 0), "float32", strategy)
    changed = _alternate(stage, recipe, feed, branch, classifier)
    branch, classifier = rebuild(branch), rebuild(classifier)
    selector = chain([*stages_of(branch), classifier], branch.input_shape[1:], "selector")
    embeddings = feed.predict(branch)
    if settings.discovery_start == "random":
        domains = stage.arrays("clusters_0")["labels"]
    else:  # An expert must know the pictures that the selector will send to it.
        domains = classify(classifier, embeddings)
    save_model(selector, stage.folder / WEIGHTS_FILE)
    stage.arrays("domains", lambda: {"domain": domains})
    write_domain_summaries(stage.logs, pool, domains, settings.domains, embeddings)
    results = {
        "weights": fingerprint(selector),
        "changed": changed,
        "sizes": np.bincount(domains, minlength=settings.domains).tolist(),
        "information_shared_with_source": normalized_mutual_info_score(pool.training.source, domains),
    }
    stage.finish(results)


def _alternate(stage: Stage, recipe: Recipe, feed: Feed, branch: keras.Model, classifier: keras.Model) -> list[float]:
    """Trains the branch and the classifier in place, and returns the share of pictures that each round moved."""
    settings, seed = recipe.discovery, recipe.data.seed
    labels: np.ndarray | None = None
    changed = []

    def assign() -> dict[str, np.ndarray]:
        embeddings = feed.predict(branch)
        if settings.discovery_start == "random":
            found = np.random.default_rng(seed).integers(settings.domains, size=len(embeddings))
        else:
            found = cluster(embeddings, settings.domains, settings.kmeans_runs, seed)
        found = found if labels is None else match_clusters(found, labels, settings.domains)
        return {"labels": found, "classifier": centre_weights(embeddings, found, settings.domains)}

    for number in range(settings.discovery_rounds):
        # Kept, so that a resumed round trains on the clusters that it began with.
        clusters = stage.arrays(f"clusters_{number}", assign)
        if labels is not None:
            changed.append(float(np.mean(clusters["labels"] != labels)))
            _LOG.info("Round %d: %.2f%% of the pictures changed domain.", number, 100 * changed[-1])
            with tf.summary.create_file_writer(str(stage.logs)).as_default(number):
                tf.summary.scalar("changed_domain", changed[-1])
            if changed[-1] < settings.discovery_stop:
                break
        labels = clusters["labels"]
        classifier.set_weights([clusters["classifier"]])
        task = Task(
            name=f"discovery round {number}",
            parts=[(branch, 1.0), (classifier, 1.0)],
            losses=classification_losses(feed, branch, classifier, labels, {"softmax": softmax}),
            batches=feed.batches(seed + 1 + number, independent=True),
            steps=settings.discovery_steps,
            schedule=constant_schedule(settings.discovery_rate / 10 ** (number // 2)),
        )
        fit(task, stage.folder / f"round_{number}.npz", stage.logs / f"round_{number}", recipe.learning, recipe.job)
    return changed
