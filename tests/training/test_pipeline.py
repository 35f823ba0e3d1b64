import shutil

import keras
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import dldp_tf
from dldp_tf.data.rendered import render_dataset
from dldp_tf.models.network import Network
from dldp_tf.storage import exclusive
from dldp_tf.training.run import Run
from tests.layouts import make_layout


def modification_times(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("[!.]*") if path.is_file()}


def test_training_teaches_the_held_out_people_apart(tiny_run, tiny_flags, dldp, tmp_path):
    untrained = tiny_flags | {"workdir": tmp_path, "baseline_steps": 1, "baseline_rate": 0}
    assert dldp("train_baseline", **untrained).status == 0
    card = dldp_tf.load(tiny_run / "model").card
    assert (card.experts, card.dimensions) == (2, 16)
    assert card.scores["held_out"]["map"] > Run(tmp_path).baseline.results["validation"]["map"] + 10
    assert len(card.threshold["experts"]) == 2
    first, second = (expert.get_weights()[0] for expert in Network.load(tiny_run / "model").experts)
    assert not np.array_equal(first, second)


def test_tensorboard_shows_the_run(tiny_run):
    def tags(stage):
        return set(EventAccumulator(str(tiny_run / stage / "tensorboard")).Reload().Tags()["tensors"])

    assert tags("baseline") >= {"loss/contrastive", "rate", "pictures_per_second", "validation/map"}
    assert any(tag.startswith("source_share/") for tag in tags("baseline"))
    assert tags("discovery") >= {"changed_domain", "domain/0", "domain/1", "domains_against_sources"}
    assert (tiny_run / "discovery/tensorboard/projector_config.pbtxt").exists()


def test_a_finished_run_is_left_alone_even_after_a_move(tiny_run, tiny_flags, dldp, tmp_path):
    workdir = shutil.copytree(tiny_run, tmp_path / "run")
    table = shutil.copytree(tiny_flags["datasets"].parent, tmp_path / "people") / tiny_flags["datasets"].name
    before = modification_times(workdir)
    assert dldp("pipeline", **tiny_flags | {"workdir": workdir, "datasets": table}).status == 0
    assert modification_times(workdir) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"baseline_steps": 61}, "baseline_steps was 60 and is now 61"),
        ({"domains": 3}, "domains was 2 and is now 3"),
        ({"mining_rate": 0.5}, "mining_rate was 1e-05 and is now 0.5"),
        ({"seed": 3}, "seed was 0 and is now 3"),
    ],
)
def test_changed_flags_stop_the_run(tiny_run, tiny_flags, dldp, change, message):
    before = modification_times(tiny_run)
    outcome = dldp("pipeline", **tiny_flags | change, workdir=tiny_run)
    assert outcome.status == 2 and message in outcome.err
    assert modification_times(tiny_run) == before


@pytest.mark.parametrize("stage", ["pipeline", "discover", "train_experts"])
def test_changed_data_stops_the_run(tiny_run, tiny_flags, dldp, tmp_path, stage):
    table = render_dataset(tmp_path / "people", people=6, cameras=2, pictures_per_camera=1, seed=2)
    outcome = dldp(stage, **tiny_flags | {"datasets": table}, workdir=tiny_run)
    assert outcome.status == 2 and "pictures or labels" in outcome.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"backbone": "resnet"}, 'backbone is "resnet"'),
        ({"split": 9}, "split is 9"),
        ({"losses": "softmax,arc"}, 'losses has "arc"'),
        ({"domains": 5000}, "domains is 5000"),
        ({"batch_size": 18}, "multiple of pictures_per_person"),
        ({"baseline_rate": "nan"}, "baseline_rate is nan"),
        ({"datasets": ""}, "--datasets is empty"),
        ({"strategy": "workers"}, "train_baseline"),
    ],
)
def test_bad_flags_are_found_before_training(tiny_flags, dldp, tmp_path, flags, message):
    outcome = dldp("pipeline", **tiny_flags | flags, workdir=tmp_path / "run")
    assert outcome.status == 2 and message in outcome.err
    assert not (tmp_path / "run").exists()


def test_experts_train_as_separate_jobs_on_a_reused_baseline(tiny_run, tiny_flags, dldp, tmp_path):
    flags = tiny_flags | {"workdir": tmp_path, "baseline": tiny_run}
    assert "not finished" in dldp("train_experts", **flags).err
    assert dldp("discover", **flags).status == 0
    with exclusive(Run(tmp_path).expert(0).folder):
        assert "another command" in dldp("train_experts", **flags, only_experts=0).err
        assert dldp("train_experts", **flags, only_experts=1).status == 0
    assert Run(tmp_path).expert(1).results == Run(tiny_run).expert(1).results


@pytest.mark.parametrize("start", ["autoencoder", "random"])
def test_other_starts_find_other_domains(tiny_run, tiny_flags, dldp, tmp_path, start):
    flags = {"workdir": tmp_path, "baseline": tiny_run, "discovery_start": start, "autoencoder_steps": 3}
    assert dldp("discover", **tiny_flags | flags).status == 0
    ours, usual = (Run(folder).discovery.arrays("domains")["domain"] for folder in (tmp_path, tiny_run))
    assert 0.05 < np.mean(ours == usual) < 0.95


def test_a_downloaded_backbone_is_kept_for_a_stopped_run(tiny_flags, dldp, tmp_path, monkeypatch):
    flags = tiny_flags | {"backbone": "some/model", "workdir": tmp_path, "baseline_steps": 1, "losses": "triplet"}

    def stop(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("dldp_tf.models.backbones.backbone_stages", lambda settings: [keras.layers.Conv2D(4, 3)])
        patch.setattr("dldp_tf.training.baseline._finish", stop)
        assert dldp("train_baseline", **flags).status == 130
    monkeypatch.setattr("dldp_tf.models.backbones.backbone_stages", stop)
    assert dldp("train_baseline", **flags).status == 0


def test_researchers_plug_in_a_backbone_and_a_loss(tiny_flags, dldp, tmp_path):
    plugin = tmp_path / "mine.py"
    plugin.write_text(
        "import keras\n"
        "def backbone(settings): return [keras.layers.Rescaling(1 / 255), keras.layers.Conv2D(7, 3)]\n"
        "def shrink(batch): return keras.ops.mean(batch.embeddings**2)\n"
    )
    flags = {"backbone": f"{plugin}:backbone", "losses": f"softmax,{plugin}:shrink", "baseline_steps": 2, "held_out": 0}
    assert dldp("train_baseline", **tiny_flags | flags, workdir=tmp_path).status == 0
    assert "loss/shrink" in EventAccumulator(str(Run(tmp_path).baseline.logs)).Reload().Tags()["tensors"]
    plugin.unlink()
    assert dldp("export", workdir=tmp_path).status == 0
    assert Network.load(tmp_path / "baseline_model").trunk.output_shape == (None, 14)


def test_the_published_recipe_runs_on_all_ten_sources(dldp, tmp_path):
    names = ["hda", "grid", "3dpes", "caviar4reid", "ilids", "prid2011", "viper", "sarc3d", "cuhk02", "cuhk03"]
    for name in names:
        make_layout(name, tmp_path / "data", people=3)
    shortened = {f"{stage}_steps": 1 for stage in ("baseline", "discovery", "expert", "mining")}
    shortened |= {"height": 32, "width": 16, "batch_size": 4, "domains": 2, "discovery_rounds": 1}
    places = {"data_root": tmp_path / "data", "tfds_dir": tmp_path / "tfds", "workdir": tmp_path / "run"}
    outcome = dldp("pipeline", "--flagfile=paper.cfg", **shortened, **places)
    assert outcome.status == 0, outcome.err
    card = dldp_tf.load(tmp_path / "run/model").card
    assert [source["name"] for source in card.sources] == names
    assert (card.experts, card.dimensions) == (2, 512)
    assert not Network.load(tmp_path / "run/model").trunk.weights
