import json
import tomllib
from pathlib import Path

import pytest

from dldp_tf.runtime.card import BUNDLED_MODELS, ModelCard
from dldp_tf.storage import packaged
from dldp_tf.training.run import _from_version_1, flags_of
from tests.recipes import parse_recipe

PLAN = tomllib.loads((packaged("flags") / "bundled.toml").read_text())


@pytest.mark.parametrize("name", ["default", "accurate"])
def test_a_bundled_models_card_agrees_with_the_plan_in_every_flag(name):
    card, runs = ModelCard.read(BUNDLED_MODELS / name), PLAN["runs"]
    recipe, first = parse_recipe(*runs[name]["flags"]), runs[name]
    while "start_from" in first:
        first = runs[first["start_from"]]
    shared = flags_of(recipe.batches, recipe.learning)
    earlier = {flag: runs[runs[name][flag]]["model_id"] for flag in ("teacher", "start_from") if flag in runs[name]}
    planned = {
        "baseline": flags_of(parse_recipe(*first["flags"]).network, recipe.baseline, recipe.teaching) | earlier,
        "discovery": flags_of(recipe.discovery),
        "experts": flags_of(recipe.experts),
    }
    folders = [*runs[name].get("unlabelled", []), *runs[name].get("unlabelled_scenes", [])]
    planned["baseline"]["unlabelled"] = card.recipe["baseline"].get("unlabelled", [])
    assert [entry.split()[0] for entry in planned["baseline"]["unlabelled"]] == [Path(f).name for f in folders]
    if "refit_shrinkage" not in card.recipe["baseline"] and not recipe.baseline.refit_head:  # unused, and not recorded
        del planned["baseline"]["refit_shrinkage"], planned["baseline"]["refit_camera_weight"]
    for stage, flags in planned.items():
        recorded = _from_version_1({"flags": dict(card.recipe[stage])})["flags"] | card.recipe[stage]
        assert json.loads(json.dumps(shared | flags)) == recorded
    assert list(recipe.data.datasets) == [entry.split()[0] for entry in card.recipe["data"]]
    assert (card.model_id, card.terms, card.weak_spots) == tuple(
        map(runs[name].get, ("model_id", "terms", "weak_spots"))
    )
    assert set(PLAN["tests"]) < card.scores.keys()


def test_the_cpu_test_of_the_paper_changes_only_sizes_lengths_and_what_the_paper_leaves_open():
    published, shortened = (
        flags_of(*vars(parse_recipe("--flagfile=paper.cfg", *more)).values())
        for more in ([], ["--flagfile=paper_cpu.cfg"])
    )
    changed = {name for name in published if published[name] != shortened[name] and not name.endswith("_steps")}
    sizes = {"datasets", "backbone", "height", "width", "crop_margin", "dimensions", "discovery_rounds"}
    assert changed == sizes | {"batch_size", "stripes"}
