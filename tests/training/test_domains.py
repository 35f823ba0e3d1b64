import keras
import numpy as np
import pytest
import tensorflow as tf
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from dldp_tf.models.layers import batch_norm, chain
from dldp_tf.training import discovery
from dldp_tf.training.batches import Batch, FeatureFeed
from dldp_tf.training.classification import centre_weights
from dldp_tf.training.clustering import cluster, match_clusters
from dldp_tf.training.experts import expert_rows
from dldp_tf.training.loop import Task, fit, thirds_schedule
from dldp_tf.training.pool import Crops
from dldp_tf.training.records import Vectors
from dldp_tf.training.refit import refit_head
from dldp_tf.training.run import Stage
from dldp_tf.training.settings import BaselineSettings, JobSettings, LearningSettings
from tests.recipes import parse_recipe


@pytest.mark.parametrize("seed", range(5))
def test_renumbered_clusters_count_as_unchanged(seed):
    random = np.random.default_rng(seed)
    previous = random.integers(7, size=300)  # the eighth cluster is empty
    moved = np.where(np.arange(300) < 9, (previous + 1) % 8, previous)
    np.testing.assert_array_equal(match_clusters(random.permutation(8)[moved], previous, 8), moved)


def test_identical_pictures_leave_clusters_empty_without_nan():
    embeddings = np.repeat(np.eye(2, dtype=np.float32), 5, axis=0)
    labels = cluster(embeddings, 4, runs=2, seed=0)
    assert len(set(labels)) == 2
    np.testing.assert_array_equal((embeddings @ centre_weights(embeddings, labels, 4)).argmax(axis=1), labels)


def test_an_expert_gets_all_pictures_of_everyone_seen_in_its_domain():
    domains, people = np.array([0, 1, 1, 1, 0, 0]), np.array([5, 5, 6, 6, 7, 7])
    assert expert_rows(domains, people, 0).tolist() == [0, 1, 4, 5]
    assert expert_rows(domains, people, 2).tolist() == []


def test_the_published_rate_falls_tenfold_every_20000_steps():
    rates = map(thirds_schedule(0.1, 60000), (0, 19999, 20000, 39999, 40000, 59999))
    assert list(rates) == pytest.approx([0.1, 0.1, 0.01, 0.01, 0.001, 0.001])


@pytest.mark.parametrize(
    ("moves", "trained_rounds"), [([30, 10, 11, 10, 9, 50], 5), ([0, 50], 1), (20 * [10], 10)], ids=["9", "0", "cap"]
)
def test_discovery_stops_under_one_percent_and_its_rate_falls_every_two_rounds(
    tmp_path, monkeypatch, moves, trained_rounds
):
    """k-means is scripted to move so many of 1,000 pictures in each round, under other cluster numbers each time."""
    recipe, random = parse_recipe("--flagfile=paper.cfg"), np.random.default_rng(0)
    rounds = [np.arange(1000) % 8]
    for count in moves:
        rounds.append(random.permutation(8)[(rounds[-1] + (np.arange(1000) < count)) % 8])
    found, tasks = iter(rounds), []
    monkeypatch.setattr(discovery, "cluster", lambda *arguments: next(found))
    monkeypatch.setattr(discovery, "fit", lambda task, *arguments: tasks.append(task))
    features = Vectors.kept(tmp_path / "features", lambda: [random.normal(size=(1000, 4))])
    feed = FeatureFeed(Crops(None, *np.zeros((3, 1000), int)), recipe.batches, features)
    branch, classifier = (chain([keras.layers.Dense(size, use_bias=False)], (4,), "part") for size in (4, 8))
    changed = discovery._alternate(Stage(tmp_path), recipe, feed, branch, classifier)
    assert changed == pytest.approx(np.array(moves[: min(trained_rounds, 9)]) / 1000)
    published = [1e-3, 1e-3, 1e-4, 1e-4, 1e-5, 1e-5, 1e-6, 1e-6, 1e-7, 1e-7][:trained_rounds]
    for step in (0, 9999):
        assert [task.schedule(step) for task in tasks] == pytest.approx(published)


def test_the_optimiser_follows_the_schedule_and_each_parts_factor(tmp_path):
    """With a constant gradient of 1, Adam moves a weight by just its rate."""
    parts = [chain([keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")], (1,), "part") for _ in "ab"]

    def losses(batch):
        return {"sum": sum(keras.ops.sum(part(batch.inputs)) for part in parts)}

    def batches(first_step, context):
        return tf.data.Dataset.from_tensors(Batch(tf.ones((1, 1)), tf.zeros(1))).repeat()

    task = Task("made up", list(zip(parts, (1, 3), strict=True)), losses, batches, 6, thirds_schedule(0.1, 6))
    fit(task, tmp_path / "checkpoint.npz", tmp_path, LearningSettings(weight_decay=0), JobSettings())
    assert [part.get_weights()[0].item() for part in parts] == pytest.approx([-0.222, -0.666], rel=1e-3)


def test_the_refitted_head_finds_the_discriminant_and_ignores_the_camera():
    random = np.random.default_rng(0)
    person, camera = np.repeat(np.arange(200), 4), np.tile([0, 0, 1, 1], 200)
    features = random.normal(size=(800, 6)) + random.normal(size=(200, 1))[person] * [3, 3, 0, 0, 0, 0]
    features[:, 2] += 5 * camera
    head = chain([keras.layers.Dense(1, use_bias=False), batch_norm(center=False)], (6,), "head")
    refit_head(head, features.astype(np.float32), Crops(None, person, camera, None), BaselineSettings())
    ours = np.asarray(head(features))[:, 0]
    theirs = LinearDiscriminantAnalysis(n_components=1).fit_transform(features, person)[:, 0]
    assert abs(np.corrcoef(ours, theirs)[0, 1]) > 0.999
    assert abs(np.corrcoef(ours, camera)[0, 1]) < 0.05
    assert ours.mean() == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize(("weight", "kept"), [(0, 0), (10, 1)])
def test_a_camera_weight_mutes_a_direction_that_also_tells_sites_apart(weight, kept):
    random = np.random.default_rng(0)
    person = np.repeat(np.arange(200), 4)
    camera = person % 2  # Nobody is seen at both sites, so no person's own pictures show the difference.
    features = random.normal(size=(800, 3)) + random.normal(size=(200, 3))[person] * [4, 2, 0]
    features[:, 0] += 5 * camera
    head = chain([keras.layers.Dense(1, use_bias=False), batch_norm(center=False)], (3,), "head")
    settings = BaselineSettings(refit_camera_weight=weight)
    refit_head(head, features.astype(np.float32), Crops(None, person, camera, None), settings)
    assert abs(np.corrcoef(np.asarray(head(features))[:, 0], features[:, kept])[0, 1]) > 0.95
