import json
import shutil
import stat

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import softmax
from scipy.stats import entropy, ortho_group
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import dldp_tf
from dldp_tf.data.pictures import read_picture
from dldp_tf.data.rendered import render_dataset
from dldp_tf.models.losses import Predictions, similarity_imitation
from dldp_tf.models.weights import load_model
from dldp_tf.runtime.embeddings import unit_length
from dldp_tf.training import loop
from dldp_tf.training.recolouring import recolour, with_recoloured_copies
from dldp_tf.training.run import WEIGHTS_FILE, Run
from dldp_tf.training.sampling import Lookalikes, Sampler
from dldp_tf.training.settings import BatchSettings
from tests.training.test_batches import draw, made_up_crops


def agreement(run, teacher_run, folder):
    """The mean cosine between two runs' baselines, on a folder's pictures."""
    pixels = np.array([read_picture(path, (32, 16)) for path in sorted(folder.rglob("*.jpg"))], np.float32)
    networks = (load_model(Run(own).baseline.folder / WEIGHTS_FILE) for own in (run, teacher_run))
    first, second = (unit_length(np.asarray(network(pixels))) for network in networks)
    return np.mean(np.sum(first * second, axis=1))


def test_a_student_imitates_its_teacher_and_inherits_its_sources(tiny_run, tiny_flags, dldp, tmp_path):
    table = render_dataset(tmp_path / "others", people=30, cameras=2, pictures_per_camera=1, seed=7)
    flags = tiny_flags | {"datasets": table, "seed": 5, "teacher": tiny_run / "model", "recoloured": 1, "lookalikes": 8}
    for imitation in (0, 50):
        outcome = dldp("train_baseline", **flags, imitation=imitation, workdir=tmp_path / str(imitation))
        assert outcome.status == 0, outcome.err
    free, taught = (agreement(tmp_path / name, tiny_run, table.parent) for name in ("0", "50"))
    assert taught > free + 0.3
    own, inherited = Run(tmp_path / "50").baseline.results["sources"]
    assert [inherited] == dldp_tf.load(tiny_run / "model").card.sources != [own]
    assert str(tiny_run) not in json.dumps(Run(tmp_path / "50").baseline.flags)


@pytest.mark.parametrize("named_as", [("start_from",), ("start_from", "teacher")])
def test_a_second_round_starts_from_the_first_and_holds_out_the_same_people(
    tiny_run, tiny_flags, dldp, tmp_path, named_as
):
    flags = dict.fromkeys(named_as, tiny_run / "baseline_model") | {"baseline_steps": 1, "baseline_rate": 0}
    shapeless = {name: value for name, value in tiny_flags.items() if name not in ("backbone", "height", "width")}
    assert dldp("train_baseline", **shapeless | flags, workdir=tmp_path).status == 0
    assert agreement(tmp_path, tiny_run, tiny_flags["datasets"].parent) > 0.9
    first, second = (Run(run).baseline for run in (tiny_run, tmp_path))
    np.testing.assert_array_equal(*(stage.arrays("held_out")["encoded"] for stage in (first, second)))
    assert (second.flags["backbone"], second.flags["height"]) == ("small", 32)
    assert second.results["sources"] == first.results["sources"]
    assert str(tiny_run) not in json.dumps(second.flags)


def test_a_trained_start_is_turned_into_its_teachers_space_before_the_first_step(tiny_run, tiny_flags, dldp, tmp_path):
    folder = tiny_flags["datasets"].parent
    assert dldp("pipeline", **tiny_flags | {"stripes": 1}, workdir=tmp_path / "other").status == 0
    flags = {"start_from": tmp_path / "other/model", "teacher": tiny_run / "model", "imitation": 1, "stripes": 1}
    flags |= {"baseline_steps": 1, "baseline_rate": 0}
    outcome = dldp("train_baseline", **tiny_flags | flags, workdir=tmp_path / "turned")
    assert outcome.status == 0, outcome.err
    before, after = (agreement(tmp_path / name, tiny_run, folder) for name in ("other", "turned"))
    assert before < 0.4 < 0.7 < after


def test_nobody_whom_the_start_trained_on_is_held_out(tiny_run, tiny_flags, dldp, tmp_path):
    new = render_dataset(tmp_path / "others", people=30, cameras=2, pictures_per_camera=1, seed=7)
    flags = tiny_flags | {"start_from": tiny_run / "model", "baseline_steps": 1, "held_out": 0.3}
    both = {"datasets": f"{tiny_flags['datasets']},{new}"}
    assert dldp("train_baseline", **flags | both, workdir=tmp_path / "both").status == 0
    held_out = Run(tmp_path / "both").baseline.arrays("held_out")
    assert (set(held_out["source"]), len(set(held_out["person"]))) == ({1}, 9)
    assert "has trained on all of these sets" in dldp("pipeline", **flags | {"seed": 3}, workdir=tmp_path / "seen").err


def test_a_teacher_that_does_not_fit_is_refused_before_training(tiny_run, tiny_flags, dldp, tmp_path):
    bare = shutil.copytree(tiny_run / "model", tmp_path / "bare", ignore=shutil.ignore_patterns("*.safetensors"))
    for flags, message in [
        ({"imitation": 1}, "give --teacher"),
        ({"teacher": bare, "online_teacher": True}, "give --imitation"),
        ({"teacher": bare, "online_teacher": True, "imitation": 1}, "online_teacher needs the whole model folder"),
        ({"teacher": bare, "colour_seed": 1}, "give --recoloured"),
        ({"teacher": bare, "unlabelled_per_batch": 2}, "give --unlabelled"),
        ({"teacher": bare, "imitation": 1, "unlabelled": tmp_path / "none"}, "expected a folder with crops"),
        ({"teacher": tmp_path}, "not a model folder"),
        ({"teacher": bare, "dimensions": 8}, "16, as in --teacher"),
        ({"start_from": tiny_run / "model", "height": 64}, "--start_from has 32"),
        ({"start_from": bare}, "whole model folder"),
    ]:
        outcome = dldp("pipeline", **tiny_flags | flags, workdir=tmp_path / "run")
        assert outcome.status == 2 and message in outcome.err
    assert not (tmp_path / "run").exists()


def test_a_stopped_run_goes_on_without_the_models_that_it_began_with(tiny_run, tiny_flags, dldp, tmp_path, monkeypatch):
    earlier, workdir = shutil.copytree(tiny_run / "model", tmp_path / "earlier"), tmp_path / "run"
    flags = tiny_flags | {"teacher": earlier, "start_from": earlier, "imitation": 5, "online_teacher": True}
    flags |= {"baseline_steps": 2, "workdir": workdir, "checkpoint_seconds": 0}
    save = loop._save

    def save_then_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(loop, "_save", save_then_stop)
        assert dldp("train_baseline", **flags).status == 130
    assert stat.S_IMODE(workdir.stat().st_mode) == 0o700
    starting = dldp_tf.load(earlier).card.scores["held_out"]
    shutil.rmtree(earlier)
    assert "install the release" in dldp("train_baseline", **flags | {"teacher": tiny_run / "baseline_model"}).err
    outcome = dldp("train_baseline", **flags)
    assert f"on 12 held-out people; the starting model has {starting['map']:.1f}" in outcome.out, outcome.err


def test_fine_tuning_on_60_people_keeps_a_threshold_and_reports_both_models(tiny_run, tiny_flags, dldp, tmp_path):
    table = render_dataset(tmp_path / "site", people=60, cameras=2, pictures_per_camera=1, seed=9)
    flags = {"start_from": tiny_run / "model", "dimensions": 16, "baseline_steps": 40, "tfds_dir": tmp_path}
    outcome = dldp("pipeline", "--flagfile=finetune.cfg", **flags, datasets=table, workdir=tmp_path / "run")
    assert outcome.status == 0, outcome.err
    assert "on 20 held-out people; the starting model has" in outcome.out.splitlines()[-1]
    card = dldp_tf.load(tmp_path / "run/model").card
    assert card.threshold["people"] == card.scores["starting_model"]["people"] == 20
    log = (tmp_path / "run/baseline/log.txt").read_text()
    assert all(line in log for line in ("The starting model:", "Step 20:", "Step 40:"))


def test_unlabelled_crops_reach_only_the_distillation_losses(tiny_run, tiny_flags, dldp, tmp_path, monkeypatch):
    crops = render_dataset(tmp_path / "passers-by", people=5, cameras=1, pictures_per_camera=1, seed=3).parent
    seen = {}

    def watched(name):
        def loss(batch):
            labelled = tf.reduce_sum(tf.cast(batch.labels >= 0, tf.float32))
            seen[name] = batch.labels.shape[0]
            return 0 * tf.reduce_sum(batch.embeddings) + labelled

        loss.__name__ = name
        return loss

    monkeypatch.setattr("dldp_tf.training.teacher.similarity_imitation", watched("distilling"))
    monkeypatch.setattr("dldp_tf.training.baseline.find_losses", lambda names: {"own": watched("own")})
    flags = {"teacher": tiny_run / "model", "similarity_imitation": 1, "unlabelled": crops, "baseline_steps": 2}
    outcome = dldp("train_baseline", **tiny_flags | flags, workdir=tmp_path / "run")
    assert outcome.status == 0, outcome.err
    stage = Run(tmp_path / "run").baseline
    logs = EventAccumulator(str(stage.logs)).Reload()
    assert seen == {"own": 16, "distilling": 20}
    assert [tf.make_ndarray(logs.Tensors(f"loss/{name}")[0].tensor_proto) for name in seen] == [16, 16]
    assert [(source["name"], source["people"]) for source in stage.results["sources"]][1] == ("passers-by", 0)
    assert str(tmp_path) not in json.dumps(stage.flags)


def test_similarity_imitation_is_a_kl_divergence_that_a_rotation_does_not_change():
    ours, theirs = unit_length(np.random.default_rng(0).normal(size=(2, 6, 4)).astype(np.float32))
    others = ~np.eye(6, dtype=bool)
    student, teacher = (softmax((unit @ unit.T)[others].reshape(6, 5) / 0.1, axis=1) for unit in (ours, theirs))
    found = similarity_imitation(Predictions(3 * ours, None, None, None, theirs))
    assert float(found) == pytest.approx(entropy(teacher, student, axis=1).mean(), rel=1e-3)
    turned = (theirs @ ortho_group.rvs(4, random_state=0)).astype(np.float32)
    assert float(similarity_imitation(Predictions(turned, None, None, None, theirs))) == pytest.approx(0, abs=1e-4)


def test_lookalikes_share_a_batch():
    crops, family = made_up_crops([40]), np.arange(40) % 10
    settings = BatchSettings(batch_size=8, pictures_per_person=2, people_per_camera=4)
    sampler = Sampler(crops, settings, 0, lookalikes=Lookalikes(np.eye(10)[family], 4))
    families = [set(family[crops.person[rows]]) for rows in draw(sampler, 30)]
    assert {len(drawn) for drawn in families} == {1}
    assert len(set.union(*families)) > 5


def test_a_recoloured_copy_is_a_new_person_who_looks_the_same_throughout():
    crops = made_up_crops([6])  # All pictures are equal, so they differ by their colours alone.
    more = with_recoloured_copies(crops, 2, (24, 12), seed=0)
    assert np.array_equal(*([read_picture(picture) for picture in own.encoded[:24]] for own in (more, crops)))
    assert list(more.person) == list(np.arange(72) // 4)
    assert len(set(more.camera)) == 6
    assert all(len(set(more.encoded[more.person == person])) == 1 for person in range(18))
    assert len(set(more.encoded)) > 8
    assert list(with_recoloured_copies(crops, 2, (24, 12), seed=0).encoded) == list(more.encoded)


@pytest.mark.parametrize("size", [(16, 16), (128, 48)])
def test_dye_takes_on_black_clothes_and_spares_the_background(size):
    pixels = np.full((*size, 3), 200, np.uint8)
    clothes = np.s_[size[0] // 5 :, size[1] // 4 : -size[1] // 4]
    pixels[clothes] = 0
    dyed = np.array([recolour(pixels, np.random.default_rng(seed)) for seed in range(20)])
    assert np.abs(dyed[:, pixels == 200] - 200.0).max() <= 1
    assert np.ptp(dyed[:, size[0] // 3, size[1] // 2], axis=0).min() > 80
