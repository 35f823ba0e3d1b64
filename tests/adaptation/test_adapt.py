import dataclasses
import shutil

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

import dldp_tf
from dldp_tf.adaptation import deep, heads
from dldp_tf.adaptation.heads import head_map
from dldp_tf.adaptation.recordings import Recordings
from dldp_tf.adaptation.tracklet_model import TrackletModel
from dldp_tf.adaptation.verdict import hold_out, judge
from dldp_tf.classic.tracklets import group_means
from dldp_tf.cli.main import main
from dldp_tf.data.rendered import render_dataset
from dldp_tf.data.rendered.scenes import render_video
from dldp_tf.data.tables import read_table, write_table
from dldp_tf.detection.loading import DetectorSettings
from dldp_tf.ingest.cameras import camera_dataset
from dldp_tf.ingest.inputs import InputSettings
from dldp_tf.ingest.reading import Reader
from dldp_tf.models.backbones import stages_of
from dldp_tf.models.losses import Predictions
from dldp_tf.models.weights import load_model
from dldp_tf.runtime.embeddings import unit_length
from dldp_tf.site.alignment import AffineMap, camera_alignment
from dldp_tf.site.quick import fit_site
from tests.commands import as_arguments
from tests.made_up import made_up_tracklets


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Cameras that the tiny model never saw."""
    folder = tmp_path_factory.mktemp("site")
    return render_dataset(folder, people=110, cameras=3, pictures_per_camera=3, seed=7, test_share=0.3)


@pytest.fixture(scope="module")
def adapted(tiny_run, site, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("adapted")
    assert main(["adapt", *as_arguments({"model": tiny_run / "model", "dataset": site, "workdir": workdir})]) == 0
    return workdir / "model"


def rewritten(site, table, change):
    write_table(table, [changed for sample in read_table(site).samples if (changed := change(sample))])
    return table


def test_the_adapted_model_is_better_on_other_people_of_the_site(dldp, tiny_run, site, adapted):
    before, after = dldp("evaluate", model=[tiny_run / "model", adapted], dataset=site, json=True).json()["results"]
    assert after["map"] > before["map"] + 5
    model = dldp_tf.load(adapted)
    assert model.card.threshold != dldp_tf.load(tiny_run / "model").card.threshold
    assert (adapted / "saved_model/1/saved_model.pb").exists()
    assert TrackletModel(model).vgfl
    assert dldp("evaluate", model=adapted, dataset=site, tracklets=True, json=True).json()["map"] > before["map"]


def test_identities_across_cameras_do_not_reach_training(dldp, tiny_run, site, adapted, tmp_path):
    def shuffled(sample):
        person = f"{(int(sample.person) * 5 + int(sample.camera[1]) * 11) % 77}"
        return sample.split == "train" and dataclasses.replace(sample, person=person, tracklet=None)

    table = rewritten(site, tmp_path / "shuffled.csv", shuffled)
    assert dldp("adapt", model=tiny_run / "model", dataset=table, workdir=tmp_path).status == 0
    assert dldp_tf.load(tmp_path / "model").model_id == dldp_tf.load(adapted).model_id


def test_it_is_not_tested_on_the_people_it_adapted_to(dldp, site, adapted, tmp_path):
    table = rewritten(site, tmp_path / "all.csv", lambda sample: dataclasses.replace(sample, split=None))
    assert "cannot be tested" in dldp("evaluate", model=adapted, dataset=table).err


def test_a_finished_run_is_kept_and_other_flags_are_refused(dldp, tiny_run, site, adapted):
    flags = {"model": tiny_run / "model", "dataset": site, "workdir": adapted.parent}
    written = (adapted / "model.tflite").stat().st_mtime_ns
    assert dldp("adapt", **flags).status == 0
    assert "mode was quick and is now deep" in dldp("adapt", **flags, mode="deep").err
    assert "adapt did not write it" in dldp("adapt", **flags | {"workdir": tiny_run}).err
    assert (adapted / "model.tflite").stat().st_mtime_ns == written


def test_the_deep_mode_resumes_and_beats_the_quick_one(dldp, tiny_run, site, adapted, tmp_path, monkeypatch):
    flags = {"model": tiny_run / "model", "dataset": site, "workdir": tmp_path, "mode": "deep", "relabelings": 2}
    train_round, rounds = deep._train_round, []

    def stop_once(*arguments):
        rounds.append(arguments[3])
        if rounds == [0, 1]:
            raise KeyboardInterrupt
        return train_round(*arguments)

    monkeypatch.setattr(deep, "_train_round", stop_once)
    assert [dldp("adapt", **flags, epochs=16).status for _ in range(2)] == [130, 0]
    assert rounds == [0, 1, 1]
    quick, slow = dldp("evaluate", model=[adapted, tmp_path / "model"], dataset=site, json=True).json()["results"]
    assert slow["map"] > quick["map"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda sample: int(sample.person) < 4 and sample, "only 9 tracklets"),
        (lambda sample: sample.camera == "c1" and sample, "one camera"),
        (lambda sample: sample.split != "train" and sample, "only query and gallery"),
        (lambda sample: dataclasses.replace(sample, camera=None), "add a camera column"),
    ],
)
def test_it_declines_with_a_reason(dldp, tiny_run, site, tmp_path, change, message):
    table = rewritten(site, tmp_path / "people.csv", change)
    outcome = dldp("adapt", model=tiny_run / "model", dataset=table, workdir=tmp_path / "run")
    assert outcome.status == 2 and message in outcome.err
    assert not (tmp_path / "run").exists()


def test_folders_of_people_are_not_taken_for_cameras(dldp, site, tmp_path):
    for person in sorted(site.parent.glob("0*"))[:12]:
        shutil.copytree(person, tmp_path / "people" / person.name)
    assert "not for each person" in dldp("adapt", dataset=tmp_path / "people", workdir=tmp_path / "run").err


def test_cameras_may_be_videos_and_folders(model, site, tmp_path):
    render_video(tmp_path / "cameras/gate.mp4", people=3, frames=40).boxes_file.rename(tmp_path / "gate.txt")
    shutil.copytree(site.parent / "0001", tmp_path / "cameras/hall/track 1")
    shutil.copy(next((site.parent / "0002").iterdir()), tmp_path / "cameras/hall")
    reader = Reader(model, DetectorSettings(detector=str(tmp_path / "{name}.txt")))
    dataset = camera_dataset([str(tmp_path / "cameras")], InputSettings(), reader, tmp_path / "crops")
    recordings = Recordings.of(dataset)
    assert recordings.camera_names == ["hall", "gate.mp4"]
    assert np.bincount(recordings.cameras).tolist() == [2, 3]
    assert recordings.lengths[:2].tolist() == [1, 9]


@pytest.mark.parametrize("flags", [{"epochs": 2}, {"precision": "float32"}, {"scenes": True}, {"data_root": "."}])
def test_a_flag_that_does_not_apply_is_refused(dldp, site, tmp_path, flags):
    outcome = dldp("adapt", dataset=site, workdir=tmp_path / "run", **flags)
    assert outcome.status == 2 and f"--{next(iter(flags))} does not apply" in outcome.err


def test_an_index_is_adapted_to_and_a_worse_model_is_withheld(dldp, tiny_run, site, tmp_path, monkeypatch):
    def as_tracked(sample):
        return sample.split == "train" and dataclasses.replace(sample, tracklet=sample.person, person=None)

    def blinded(features, head):
        fit = fit_site(features, head)
        return dataclasses.replace(fit, head=fit.head.then(AffineMap(np.diag(np.float32([1] + [0] * 15)), 0)))

    index = dldp_tf.Index(tmp_path / "index", tiny_run / "model")
    index.add(rewritten(site, tmp_path / "tracks.csv", as_tracked))
    flags = {"dataset": index.folder, "workdir": tmp_path / "run"}
    assert "name its folder with --model" in dldp("adapt", **flags).err
    with monkeypatch.context() as patch:
        patch.setattr(heads, "fit_site", blinded)
        outcome = dldp("adapt", **flags, model=tiny_run / "model")
    assert outcome.status == 2 and "made the model worse" in outcome.err
    assert not (tmp_path / "run/model").exists() and (tmp_path / "run").stat().st_mode & 0o077 == 0
    assert "held-out tracklets" in dldp("adapt", **flags, model=tiny_run / "model").out
    card = dldp_tf.load(tmp_path / "run/model").card
    assert card.recipe["adaptation"]["estimated_map"] > card.recipe["adaptation"]["estimated_map_before"]
    assert 10 <= card.threshold["people"] < 77 / 2  # only those held out


def test_the_verdict_is_the_map_of_whole_people_held_out():
    people = np.arange(240) // 3
    tracklets = made_up_tracklets(people, np.arange(240) % 3, 6, 32, nuisance=0.3)
    random = np.random.default_rng(0)
    clear, blurred = (
        tracklets.with_frames(unit_length(unit_length(tracklets.frames) + noise * random.normal(size=(1440, 32))))
        for noise in (0.05, 0.15)
    )
    held_out = hold_out(people, tracklets.cameras)
    assert len(set(people[held_out])) == 15 and held_out.sum() == 45
    verdict = judge(blurred, clear, people, held_out)
    person, camera = people[tracklets.owners], tracklets.cameras[tracklets.owners]
    for estimate, model in ((verdict.before, blurred), (verdict.after, clear)):
        truth = []
        for row in np.flatnonzero(held_out[tracklets.owners]):
            ranked = (person != person[row]) | (camera != camera[row])
            truth.append(
                average_precision_score(person[ranked] == person[row], model.frames[ranked] @ model.frames[row])
            )
        assert estimate == pytest.approx(100 * np.mean(truth), abs=0.01)
    assert verdict.after > verdict.before + 10


def test_head_map_is_the_head(tiny_run):
    network = load_model(tiny_run / "baseline/weights.safetensors")
    head = stages_of(network)[-1]
    features = np.random.default_rng(0).normal(size=(5, head.input_shape[1])).astype(np.float32)
    np.testing.assert_allclose(head_map(network)(features), head(features), atol=1e-3)


def test_alignment_removes_the_cameras_offsets():
    tracklets = made_up_tracklets(np.arange(90) // 3, np.arange(90) % 3, 6, 32, nuisance=2)
    means = group_means(camera_alignment(tracklets)(tracklets.frames), tracklets.cameras[tracklets.owners])
    np.testing.assert_allclose(means, 0, atol=1e-3)


def test_the_quick_fit_finds_planted_people():
    people = np.arange(180) // 3
    tracklets = made_up_tracklets(people, np.arange(180) % 3, 6, 64, nuisance=1.5)
    found = fit_site(tracklets, AffineMap(np.eye(64, 32, dtype=np.float32), np.zeros(32, np.float32))).people
    joined, same = (np.triu(labels[:, None] == labels, 1) for labels in (found, people))
    assert (joined & same).sum() > 0.9 * max(joined.sum(), same.sum())


def test_the_softmax_ignores_identities_of_other_cameras():
    batch = Predictions(None, np.float32([[1, 2, 9]]), np.array([0]), np.array([1]))
    loss = deep.softmax_within_camera(batch, np.array([[True, True, True], [True, True, False]]))
    assert float(loss) == pytest.approx(np.log(np.e + np.e**2) - 1, abs=1e-5)
