"""Runs training stages, after checking all that can be checked."""

from collections.abc import Iterator

from dldp_tf.errors import InputError
from dldp_tf.models.losses import find_losses
from dldp_tf.training.baseline import baseline_record, checked_network, train_baseline
from dldp_tf.training.devices import find_strategy
from dldp_tf.training.discovery import check_domain_count, discover_domains, discovery_flags
from dldp_tf.training.experts import expert_flags, train_experts
from dldp_tf.training.exporting import export_run
from dldp_tf.training.pool import Pool, load_pool
from dldp_tf.training.run import Run
from dldp_tf.training.settings import Recipe
from dldp_tf.training.teacher import starting_card

_STAGES = {"train_baseline": train_baseline, "discover": discover_domains, "train_experts": train_experts}


def run_stage(name: str, recipe: Recipe) -> str:
    """Runs one stage, and returns a line about its result."""
    return _STAGES[name](recipe, _start(name, recipe))


def run_pipeline(recipe: Recipe) -> Iterator[str]:
    """Runs every stage that is not finished, and yields a line about each."""
    if recipe.job.only_experts:
        raise InputError("only_experts is for `dldp train_experts`; a pipeline trains them all.")
    run, pool = Run(recipe.job.workdir), _start("pipeline", recipe)
    check_domain_count(recipe, pool)
    if not recipe.job.baseline:
        run.baseline.check(*baseline_record(recipe, pool))
    run.discovery.check(discovery_flags(recipe), pool.identity)
    for domain in range(recipe.discovery.domains):
        run.expert(domain).check(expert_flags(recipe), pool.identity)
    for stage in _STAGES.values():
        yield stage(recipe, pool)
    yield from export_run(run)


def _start(name: str, recipe: Recipe) -> Pool:
    run = Run(recipe.job.workdir)
    if recipe.job.strategy == "workers" and name != "train_baseline":
        raise InputError(
            "strategy is workers, which is for `dldp train_baseline`. Run discovery on one machine, "
            "and spread the experts over machines with --only_experts."
        )
    replicas = find_strategy(recipe.job.strategy).num_replicas_in_sync
    if recipe.batches.batch_size % replicas:
        raise InputError(f"batch_size is {recipe.batches.batch_size}; expected a multiple of the {replicas} replicas.")
    find_losses(recipe.learning.losses)
    if name in ("train_baseline", "pipeline") and not (recipe.job.baseline or run.baseline.finished):
        checked_network(recipe)
    return load_pool(recipe.data, starting_card(recipe))
