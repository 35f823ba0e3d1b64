"""Runs training stages, after checking all that can be checked."""

import dataclasses
from collections.abc import Iterator

from dldp_tf.errors import InputError
from dldp_tf.models.losses import find_losses
from dldp_tf.training.baseline import baseline_record, checked_network, train_baseline
from dldp_tf.training.devices import find_strategy
from dldp_tf.training.discovery import check_domain_count, discover_domains, discovery_flags
from dldp_tf.training.earlier_models import input_sizes, starting_card, with_kept_models
from dldp_tf.training.experts import expert_flags, train_experts
from dldp_tf.training.exporting import export_run
from dldp_tf.training.pool import Pool, load_pool
from dldp_tf.training.run import Run
from dldp_tf.training.settings import Recipe

_STAGES = {"train_baseline": train_baseline, "discover": discover_domains, "train_experts": train_experts}


def run_stage(name: str, recipe: Recipe) -> str:
    """Runs one stage, and returns a line about its result."""
    return _STAGES[name](*start(name, recipe))


def run_pipeline(recipe: Recipe) -> Iterator[str]:
    """Runs every stage that is not finished, and yields a line about each."""
    if recipe.job.only_experts:
        raise InputError("only_experts is for `dldp train_experts`; a pipeline trains them all.")
    run, (recipe, pool) = Run(recipe.job.workdir), start("pipeline", recipe)
    check_domain_count(recipe, pool)
    if not recipe.job.baseline:
        run.baseline.check(*baseline_record(recipe, pool))
    run.discovery.check(discovery_flags(recipe), pool.identity)
    for domain in range(recipe.discovery.domains):
        run.expert(domain).check(expert_flags(recipe), pool.identity)
    for stage in _STAGES.values():
        yield stage(recipe, pool)
    yield from export_run(run)


def start(name: str, recipe: Recipe) -> tuple[Recipe, Pool]:
    """Checks the flags for a stage and loads its data. The recipe comes back with what the run has already fixed."""
    run = Run(recipe.job.workdir)
    baseline = Run(recipe.job.baseline).baseline if recipe.job.baseline else run.baseline
    recipe = with_kept_models(recipe, baseline)
    if recipe.data.held_out is None and baseline.has_work:
        baseline.check({}, {})
        recipe = dataclasses.replace(
            recipe, data=dataclasses.replace(recipe.data, held_out=baseline.inputs["held_out"])
        )
    if recipe.job.strategy == "workers" and name != "train_baseline":
        raise InputError(
            "strategy is workers, which is for `dldp train_baseline`. Run discovery on one machine, "
            "and spread the experts over machines with --only_experts."
        )
    replicas = find_strategy(recipe.job.strategy).num_replicas_in_sync
    if recipe.batches.batch_size % replicas:
        raise InputError(f"batch_size is {recipe.batches.batch_size}; expected a multiple of the {replicas} replicas.")
    if recipe.unlabelled_per_batch % replicas:
        raise InputError(f"unlabelled_per_batch is {recipe.unlabelled_per_batch}; expected a multiple of {replicas}.")
    find_losses(recipe.learning.losses)
    makes_baseline = name in ("train_baseline", "pipeline") and not recipe.job.baseline
    if makes_baseline and not baseline.finished:
        checked_network(recipe)
    sizes = [(baseline.flags["height"], baseline.flags["width"])] if baseline.finished else input_sizes(recipe)
    return recipe, load_pool(recipe.data, sizes, starting_card(recipe), recipe.teaching.unlabelled * makes_baseline)
