"""The papers' features and methods, through `evaluate`."""

import pytest

import dldp_tf
from benchmarks import vgfl_ablations
from dldp_tf.data.rendered import render_dataset
from dldp_tf.data.sources import load_dataset
from dldp_tf.data.tables import read_table, write_table
from dldp_tf.evaluation.methods.settings import FeatureSettings
from dldp_tf.evaluation.protocols import trials

SMALL = {"kissme": {"components": 30}, "xqda": {"components": 30}, "dgm": {"components": 30, "rounds": 2}}
SMALL["vgfl"] = SMALL["dgm"] | {"atoms": 8}
MGN = {"mgn_backbone": "small", "mgn_height": 48, "mgn_width": 16, "mgn_steps": 30}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Twenty test people, so that chance is a rank-1 of about 3."""
    folder = tmp_path_factory.mktemp("people")
    return render_dataset(folder, people=40, cameras=2, pictures_per_camera=3, seed=3, test_share=0.5)


@pytest.mark.parametrize(
    "flags",
    [
        {"features": "lomo", "pooling": "min"},
        {"features": "lomo", "method": "kissme"},
        {"features": "lomo", "method": "xqda", "pooling": "min_distance"},
        {"features": "lomo", "method": "dgm", "pooling": "mean_distance"},
        {"features": "lomo", "method": "vgfl", "align": True},
        {"features": "bow"},
        {"features": "mgn", "method": "vgfl", **MGN},
    ],
    ids=lambda flags: " ".join(map(str, list(flags.values())[:3])),
)
def test_every_method_is_far_above_chance(dldp, table, flags):
    small = SMALL.get(flags.get("method"), {})
    assert dldp("evaluate", dataset=table, tracklets=True, json=True, **small, **flags).json()["rank1"] > 15


def test_a_method_that_learns_needs_a_training_split(dldp, table, tmp_path):
    write_table(tmp_path / "test.csv", [sample for sample in read_table(table).samples if sample.split != "train"])
    assert "has none" in dldp("evaluate", dataset=tmp_path / "test.csv", features="lomo", method="xqda").err


def test_the_ablations_agree_with_evaluate(dldp, table, tiny_run, tmp_path):
    settings = FeatureSettings(components=30, atoms=8, rounds=2)
    splits = trials(load_dataset(str(table), None), tracklets=True)
    ablations = vgfl_ablations.ablate(splits, settings, dldp_tf.load(tiny_run / "model"), [4])
    for method, row in (("dgm", vgfl_ablations.DGM), ("vgfl", vgfl_ablations.VGFL)):
        flags = {"model": tiny_run / "model", "method": method, "tracklets": True, **SMALL[method]}
        scores = dldp("evaluate", dataset=table, json=True, **flags).json()
        assert ablations.scores[vgfl_ablations.POOLINGS][row][0, 2] == pytest.approx(scores["map"])
    ablations.write_report(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text().count("<img") == 4
