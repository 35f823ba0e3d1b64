import itertools

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from dldp_tf.classic.tracklets import Tracklets
from dldp_tf.errors import InputError
from dldp_tf.site.pseudo_labels import pseudo_identities
from dldp_tf.vgfl import dgm
from dldp_tf.vgfl.dgm import TrackletGraph, assign, learn_matching, soft_labels
from dldp_tf.vgfl.metric_solver import MetricSolver, Pairs
from dldp_tf.vgfl.settings import DgmSettings
from tests.made_up import made_up_tracklets


def test_costs_match_all_pairs_of_frames_and_of_neighbours():
    tracklets = made_up_tracklets(range(15), [0] * 7 + [1] * 8, 3, 6)
    frames, means = np.split(tracklets.frames, 15), tracklets.pool()
    ((left, right, costs),) = TrackletGraph(means, tracklets.spreads(), tracklets.cameras).costs(0.5)

    def neighbours(tracklet, camera):
        return means[camera[np.argsort(cdist(means[[tracklet]], means[camera])[0])[1:6]]]

    for (row, i), (column, j) in itertools.product(enumerate(left), enumerate(right)):
        sequence = cdist(frames[i], frames[j], "sqeuclidean").mean()
        neighbourhood = cdist(neighbours(i, left), neighbours(j, right), "sqeuclidean").mean()
        assert costs[row, column] == pytest.approx(sequence + 0.5 * neighbourhood, rel=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_assignment_is_the_best_of_all_partial_matchings(seed):
    costs, price = np.random.default_rng(seed).random((3, 4)), 0.25
    totals = [
        sum(costs[row, column] if column < 4 else price for row, column in enumerate(columns))
        for columns in itertools.permutations(range(7), 3)
    ]
    rows, columns = assign(costs, price)
    assert costs[rows, columns].sum() + price * (3 - len(rows)) == pytest.approx(min(totals))


def test_soft_labels():
    gaps = np.array([[0.2, 0.5, 2.0], [0.8, 0.7, 0.9], [3.0, 0.6, 1.5]])
    expected = [[np.exp(-0.2 / 2.0), -1, 0], [-1, 0, -1], [0, -1, 0]]
    np.testing.assert_allclose(soft_labels(gaps, np.arange(3), np.arange(3)), expected, rtol=1e-6)


def literal_metric(points, pairs, margin, steps):
    differences = [points[i] - points[j] for i, j in pairs.ends]
    weights = [1 / sum((pairs.labels > 0) == (label > 0)) for label in pairs.labels]
    terms = list(zip(weights, pairs.labels, differences, strict=True))

    def loss(m):
        return sum(w * np.log(1 + np.exp(y * (d @ m @ d - margin))) for w, y, d in terms)

    metric = previous = np.eye(points.shape[1])
    t, curvature = 0, 2**-8
    for _ in range(steps):
        following = (1 + np.sqrt(1 + 4 * t * t)) / 2
        v = metric + (t - 1) / following * (metric - previous)
        gradient = sum(w * y / (1 + np.exp(-y * (d @ v @ d - margin))) * np.outer(d, d) for w, y, d in terms)
        while True:
            values, vectors = np.linalg.eigh(v - gradient / curvature)
            new = vectors @ np.diag(values.clip(0)) @ vectors.T
            if loss(new) <= loss(v) + np.sum(gradient * (new - v)) + curvature / 2 * np.sum((new - v) ** 2):
                break
            curvature *= 2
        previous, metric, t = metric, new, following
    return metric


def test_solver_matches_the_literal_steps_and_keeps_its_momentum():
    random = np.random.default_rng(0)
    points = random.normal(0, 0.4, (10, 4))
    ends = np.array(list(itertools.product(range(5), range(5, 10))))
    pairs = Pairs(ends, np.where(ends[:, 1] - ends[:, 0] == 5, random.uniform(0.5, 1, 25), -1))
    solver = MetricSolver(points, margin=2)
    solver.fit(pairs, 4)
    solver.fit(pairs, 4)
    np.testing.assert_allclose(solver.factor() @ solver.factor(), literal_metric(points, pairs, 2, 8), atol=1e-8)


def test_solving_in_the_span_of_the_tracklets_loses_nothing(monkeypatch):
    tracklets = made_up_tracklets([*range(6)] * 2, [0] * 6 + [1] * 6, 4, 30, nuisance=0.5)
    settings = DgmSettings(rounds=2, metric_steps=5)
    narrow = learn_matching(tracklets, settings).metrics[-1]
    monkeypatch.setattr(dgm, "principal_axes", lambda rows, count: np.eye(30, dtype=np.float32))
    full = learn_matching(tracklets, settings).metrics[-1]
    assert narrow.basis.shape == (30, 11)
    assert np.abs(full(tracklets.frames) - tracklets.frames).max() > 0.1
    np.testing.assert_allclose(narrow(tracklets.frames), full(tracklets.frames), atol=0.01)


def test_the_metric_helps_with_unseen_people():
    people, cameras = np.repeat(np.arange(80), 3), np.tile(np.arange(3), 80)
    tracklets = made_up_tracklets(people, cameras, 2, 32, nuisance=1.5)
    metrics = learn_matching(tracklets[:120], DgmSettings(rounds=4)).metrics
    test = tracklets[120:].pool()

    def rank1(metric):
        return np.mean(cdist(metric(test[0::3]), metric(test[1::3])).argmin(axis=1) == np.arange(40))

    assert rank1(metrics[0]) < 0.5 and rank1(metrics[-1]) > 0.9


def test_people_whom_one_camera_sees_mostly_stay_unmatched():
    people = np.array([*range(30)] * 3 + [*range(30, 90)])
    cameras = np.concatenate([np.repeat(range(3), 30), np.repeat(range(3), 20)])
    tracklets = made_up_tracklets(people, cameras, 4, 64, nuisance=0.5)
    wrong = {}
    for rule in ("runner_up", "mean"):
        matches = learn_matching(tracklets, DgmSettings(rounds=2, metric_steps=20, unmatched=rule)).matches
        right = people[matches[:, 0]] == people[matches[:, 1]]
        assert right.sum() >= 88
        wrong[rule] = (~right).sum()
    assert wrong["runner_up"] <= 20 and wrong["runner_up"] < wrong["mean"] / 2


def test_one_camera_is_refused():
    with pytest.raises(InputError, match="one camera"):
        learn_matching(Tracklets.of([np.eye(3)] * 4, "aaaa"), DgmSettings())


def test_identities_take_the_cheaper_match_and_one_tracklet_a_camera():
    matches = np.array([[0, 2], [2, 3], [1, 3], [1, 4]])
    assert pseudo_identities(matches, np.array([0, 0, 1, 2, 1, 2])).tolist() == [0, 1, 0, 0, 1, 2]
