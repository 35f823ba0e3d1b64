"""Turns a run's finished stages into model folders."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dldp_tf.export.folder import publish, write_model_folder
from dldp_tf.models.backbones import split_baseline
from dldp_tf.models.network import Network
from dldp_tf.models.weights import load_model
from dldp_tf.runtime.card import CARD_FILE, ModelCard
from dldp_tf.runtime.model import Model
from dldp_tf.site.threshold import calibrate
from dldp_tf.training.pool import Crops
from dldp_tf.training.run import WEIGHTS_FILE, Run, Stage
from dldp_tf.training.validation import describe_scores, labelled_samples, validation_scores


def export_run(run: Run, output: Path | None = None, version: int = 1) -> Iterator[str]:
    """Writes `baseline_model/`, and `model/` if there are experts; or the furthest of the two to `output`."""
    models = {"baseline_model": [run.baseline]}
    if run.discovery.folder.exists():
        experts = [run.expert(domain) for domain in range(len(run.discovery.results["sizes"]))]
        models["model"] = [run.baseline, run.discovery, *experts]
    destinations = {output: list(models.values())[-1]} if output else {run.folder / n: s for n, s in models.items()}
    for folder, stages in destinations.items():
        card = _export(stages, folder, version)
        scores = describe_scores(card.scores["held_out"], card.scores.get("starting_model"))
        warning = "" if card.threshold else ". It has no threshold, because too few people or pictures were held out"
        yield f"{folder}: {card.experts} expert(s), {scores}{warning}"


def _export(stages: list[Stage], folder: Path, version: int) -> ModelCard:
    weights = [stage.results["weights"] for stage in stages]
    for stage in stages[1:]:
        stage.check({}, {"baseline": weights[0], "selector": weights[1]})
    recipe: dict[str, Any] = {"stage_weights": weights, **stages[0].inputs}
    recipe |= {name: stage.flags for name, stage in zip(("baseline", "discovery", "experts"), stages, strict=False)}
    if (folder / CARD_FILE).exists() and ModelCard.read(folder).recipe.get("stage_weights") == weights:
        return publish(folder, folder, version)
    baseline, *later = (load_model(stage.folder / WEIGHTS_FILE) for stage in stages)
    network = Network.from_baseline(baseline)
    if later:
        network = Network(split_baseline(baseline, stages[1].flags["split"])[0], later[0], tuple(later[1:]))
    held_out = Crops.from_arrays(stages[0].arrays("held_out"))

    def measure(model: Model) -> dict[str, Any]:
        embeddings = model.embed(list(held_out.encoded))
        scores = {"held_out": validation_scores(held_out, embeddings)}
        if starting := stages[0].results.get("starting_model"):
            scores["starting_model"] = starting
        return {"scores": scores, "threshold": calibrate(embeddings, labelled_samples(held_out))}

    sources = stages[0].results["sources"]
    terms = "Use is bound by the terms of its sources and of its pretrained backbone."
    description = {"recipe": recipe, "sources": sources, "terms": terms}
    return write_model_folder(network, folder, description, finish=measure, version=version)
