import itertools

import numpy as np
import pytest
from sklearn.decomposition import PCA

from dldp_tf.classic.metric_learning import kissme, pair_moments, xqda
from dldp_tf.classic.pca import principal_axes
from dldp_tf.errors import InputError


@pytest.fixture
def labelled():
    random = np.random.default_rng(0)
    people, cameras = np.arange(60) % 12, random.integers(0, 3, 60)
    return random.normal(size=(12, 6))[people] * [2, 2, 2, 1, 0, 0] + random.normal(size=(60, 6)), people, cameras


def literal_moments(rows, people, cameras):
    moments = {True: [], False: []}
    for i, j in itertools.combinations(range(len(rows)), 2):
        if cameras[i] != cameras[j]:
            moments[people[i] == people[j]].append(np.outer(rows[i] - rows[j], rows[i] - rows[j]))
    return np.mean(moments[True], axis=0), np.mean(moments[False], axis=0)


def test_moments_match_the_listed_pairs(labelled):
    np.testing.assert_allclose(pair_moments(*labelled), literal_moments(*labelled), atol=1e-9)


def test_one_camera_pairs_all_rows(labelled):
    rows, people, cameras = labelled
    np.testing.assert_allclose(pair_moments(rows, people, 0 * cameras), literal_moments(rows, people, range(60)))


def test_xqda_is_the_published_metric(labelled):
    same, different = literal_moments(*labelled)
    same += 0.001 * np.eye(6)
    values, vectors = np.linalg.eig(np.linalg.inv(same) @ different)
    w = vectors[:, values > 1]
    expected = w @ (np.linalg.inv(w.T @ same @ w) - np.linalg.inv(w.T @ different @ w)) @ w.T
    projection = xqda(*labelled)
    assert 0 < projection.shape[1] < 6
    np.testing.assert_allclose(projection @ projection.T, expected, atol=1e-5)


def test_kissme_is_the_published_metric(labelled):
    rows, people, cameras = labelled
    axes = PCA(5).fit(rows).components_.T
    same, different = literal_moments(rows @ axes, people, cameras)
    values, vectors = np.linalg.eigh(np.linalg.inv(same) - np.linalg.inv(different))
    expected = axes @ vectors @ np.diag(np.maximum(values, 1e-6)) @ vectors.T @ axes.T
    projection = kissme(rows, people, cameras, components=5)
    np.testing.assert_allclose(projection @ projection.T, expected, atol=0.01)  # The ridge moves it a little.


@pytest.mark.parametrize("learn", [kissme, xqda])
@pytest.mark.parametrize("people", [np.arange(60), np.zeros(60, int)])
def test_refuses_labels_without_both_kinds_of_pair(labelled, learn, people):
    with pytest.raises(InputError, match="a person seen twice"):
        learn(labelled[0], people, labelled[2])


@pytest.mark.parametrize("shape", [(12, 40), (40, 12)])
def test_principal_axes_match_scikit_learn(shape):
    rows = (np.random.default_rng(0).normal(size=shape) + 3).astype(np.float32)
    cosines = PCA(5, svd_solver="full").fit(rows).components_ @ principal_axes(rows, 5)
    np.testing.assert_allclose(np.abs(cosines), np.eye(5), atol=1e-3)
