import itertools

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge, orthogonal_mp

from dldp_tf.classic.tracklets import Tracklets
from dldp_tf.errors import InputError
from dldp_tf.runtime.embeddings import unit_length
from dldp_tf.vgfl import learner as module
from dldp_tf.vgfl.adaptable import VariationProjection
from dldp_tf.vgfl.change_points import change_points, subsequences
from dldp_tf.vgfl.dgm import learn_matching
from dldp_tf.vgfl.dictionary import VariationDictionary, pursue, refit_atoms
from dldp_tf.vgfl.fusion import discriminability, fit_index, frame_weights
from dldp_tf.vgfl.learner import Vgfl
from dldp_tf.vgfl.settings import VgflSettings
from tests.made_up import made_up_tracklets

SMALL = VgflSettings(atoms=6, sparsity=2, rounds=2, metric_steps=5)
MATCHES = np.array([[0, 5], [1, 6], [2, 7], [0, 10]])


@pytest.fixture(scope="module")
def tracklets():
    return made_up_tracklets([*range(5)] * 3, np.repeat(range(3), 5), 8, 16)


@pytest.fixture(scope="module")
def dictionary(tracklets):
    return VariationDictionary.fit(tracklets, SMALL)


def literal_cuts(frames, start, penalty):
    def scatter(part):
        return ((part - part.mean(axis=0)) ** 2).sum()

    gains = {cut: scatter(frames) - scatter(frames[:cut]) - scatter(frames[cut:]) for cut in range(2, len(frames) - 1)}
    cut = max(gains, key=gains.get, default=None)
    if cut is None or gains[cut] <= penalty:
        return []
    return [*literal_cuts(frames[:cut], start, penalty), start + cut, *literal_cuts(frames[cut:], start + cut, penalty)]


def test_change_points_are_the_planted_ones():
    random = np.random.default_rng(0)
    noise = random.normal(size=(40, 20))
    assert change_points(noise) == []
    assert change_points(noise + np.repeat(random.normal(0, 2, (3, 20)), [7, 21, 12], axis=0)) == [7, 28]


@pytest.mark.parametrize("seed", range(4))
def test_change_points_match_the_literal_search(seed):
    walk = np.random.default_rng(seed).normal(size=(30, 3)).cumsum(axis=0)
    penalty = (1 + np.log(30)) * np.median([np.sum((a - b) ** 2) for a, b in itertools.pairwise(walk)]) / 2
    assert change_points(walk) == literal_cuts(walk, 0, penalty) != []


def test_pursuit_matches_scikit_learn():
    random = np.random.default_rng(0)
    atoms, targets = unit_length(random.normal(size=(20, 12))), random.normal(size=(30, 12))
    codes = pursue(targets @ atoms.T, atoms @ atoms.T, 4, np.zeros(30))
    np.testing.assert_allclose(codes, orthogonal_mp(atoms.T, targets.T, n_nonzero_coefs=4).T, atol=1e-4)


def test_repeated_sweeps_reach_the_svd_of_k_svd():
    targets = np.random.default_rng(0).normal(size=(30, 5)) * [4, 2, 1, 1, 1]
    atoms, codes = np.full((1, 5), 5**-0.5), np.ones((30, 1))
    for _ in range(30):
        refit_atoms(atoms, codes, targets)
    left, values, right = np.linalg.svd(targets)
    np.testing.assert_allclose(codes @ atoms, values[0] * np.outer(left[:, 0], right[0]), atol=1e-6)


def test_the_dictionary_finds_planted_variations():
    random = np.random.default_rng(0)
    planted = unit_length(random.normal(size=(4, 40)))
    variations = [random.normal(size=(30, 1)) * planted[random.integers(4, size=30)] for _ in range(20)]
    made = Tracklets.of([random.normal(size=40) + variation for variation in variations], range(20))
    atoms = VariationDictionary.fit(made, VgflSettings(atoms=8, sparsity=1, consistency=0)).atoms
    assert np.abs(planted @ atoms.T).max(axis=1).min() > 0.99


def test_decomposition_matches_the_literal_alternation(tracklets, dictionary):
    one, atoms = tracklets[4:5], dictionary.atoms.T
    frames, parts = one.frames, subsequences(one)
    assert parts.max() > 0
    person = frames.mean(axis=0)
    for _ in range(3):
        residuals = frames - person
        # Equation 5 as it stands, with mu = 1: one code has to explain the residual and its subsequence's mean.
        stacked = np.hstack([residuals, [residuals[parts == part].mean(axis=0) for part in parts]]) / 2**0.5
        codes = orthogonal_mp(np.vstack([atoms, atoms]) / 2**0.5, stacked.T, n_nonzero_coefs=2).T
        person = (frames - codes @ atoms.T).mean(axis=0)
    found = dictionary.decompose(tracklets)
    np.testing.assert_allclose(found.codes[32:40], codes, atol=1e-3)
    np.testing.assert_allclose(found.aligned()[32:40], person + codes @ atoms.T, atol=1e-3)
    noise = frames - person - codes @ atoms.T
    expected = np.hstack([np.tile(person, (8, 1)), np.abs(noise), np.abs(codes @ atoms.T)])
    np.testing.assert_allclose(found.adaptability()[32:40], expected, atol=1e-3)


def test_adaptable_feature_matches_the_pca_of_kronecker_products(tracklets, dictionary):
    seen, unseen = dictionary.decompose(tracklets[:10]), dictionary.decompose(tracklets[10:])

    def products(parts):
        return np.array([np.kron(w, x) / np.abs(w).sum() for w, x in zip(parts.codes, parts.aligned(), strict=True)])

    expected = products(unseen) @ PCA(16, svd_solver="full").fit(products(seen)).components_.T
    found = VariationProjection.fit(seen, 1.0).adaptable(unseen)
    np.testing.assert_array_equal(found[:, :16], unseen.aligned())
    np.testing.assert_allclose(np.abs(found[:, 16:]), np.abs(expected), atol=2e-3)


def test_discriminability_matches_all_pairs_of_frames(tracklets):
    squares, owners = cdist(tracklets.frames, tracklets.frames, "sqeuclidean"), tracklets.owners
    expected = np.zeros(len(owners))
    for frame, owner in enumerate(owners):
        matched = np.isin(owners, MATCHES[(owner == MATCHES).any(axis=1)])
        elsewhere = tracklets.cameras[owners] != tracklets.cameras[owner]
        if matched.any():
            far, near = squares[frame, elsewhere & ~matched], squares[frame, elsewhere & matched]
            expected[frame] = np.sqrt(far.mean() / near.mean())
    np.testing.assert_allclose(discriminability(tracklets, MATCHES), expected, rtol=1e-4)


def test_index_is_a_ridge_regression_on_matched_frames():
    random = np.random.default_rng(0)
    inputs, targets = random.normal(size=(50, 6)), random.uniform(1, 2, 50) * (np.arange(50) % 5 > 0)
    ridge = Ridge(alpha=1).fit(inputs[targets > 0], targets[targets > 0])
    index = fit_index([(inputs[:20], targets[:20]), (inputs[20:], targets[20:])], 6)
    np.testing.assert_allclose(index, [*ridge.coef_, ridge.intercept_], atol=1e-5)


def test_weights_are_clipped_and_fall_back_to_equal():
    weights = frame_weights(np.array([[1.0], [3], [-2], [-1], [-5]]), np.array([1.0, 0]), np.array([0, 0, 0, 1, 1]))
    np.testing.assert_allclose(weights, [0.25, 0.75, 0, 0.5, 0.5])


def test_fusion_learns_to_distrust_spoiled_frames():
    clean = made_up_tracklets([*range(30)] * 2, np.repeat([0, 1], 30), 6, 24, nuisance=0.2)
    spoiled = np.arange(360) % 6 == 0
    made = clean.with_frames(
        clean.frames + spoiled[:, None] * np.random.default_rng(0).normal(size=(360, 24)).astype("f")
    )
    model = Vgfl.fit(made, np.column_stack([range(30), range(30, 60)]), SMALL)
    frames, weights = model.adaptable(made)
    assert (weights.reshape(60, 6).argmin(axis=1) == 0).mean() > 0.9  # by chance, 1 in 6
    np.testing.assert_allclose(model.fuse(made)[0], weights[:6] @ frames.frames[:6], atol=1e-5)


def test_a_large_set_keeps_matches_that_name_the_same_tracklets(tracklets, monkeypatch):
    monkeypatch.setattr(module, "_INDEX_FRAMES", 40)
    sample, matches = module._matched_sample(tracklets, MATCHES)
    numbers = cdist(sample.pool(), tracklets.pool()).argmin(axis=1)
    assert len(sample) == 5
    assert len(matches) >= 2 and all(pair in MATCHES.tolist() for pair in numbers[matches].tolist())


_RANDOM = np.random.default_rng(0)
DEGENERATE = {
    "one frame each": list(_RANDOM.normal(size=(6, 1, 5))),
    "some with one frame": [_RANDOM.normal(size=(length, 5)) for length in (1, 9, 1, 2, 5, 1)],
    "still tracklets": list(_RANDOM.normal(size=(6, 1, 5)).repeat(7, axis=1)),
    "all frames the same": [np.full((7, 5), 0.3)] * 6,
    "all zero": [np.zeros((7, 5))] * 6,
    "copies across cameras": list(_RANDOM.normal(size=(3, 4, 5)).repeat(2, axis=0)),
    "one tracklet a camera": list(_RANDOM.normal(size=(2, 4, 5))),
    "one value": list(_RANDOM.normal(size=(6, 4, 1))),
    "huge values": list(_RANDOM.normal(0, 1e9, (6, 4, 5))),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", DEGENERATE)
def test_degenerate_input_gives_finite_results(case):
    made = Tracklets.of(DEGENERATE[case], [0, 1, 0, 1, 0, 1][: len(DEGENERATE[case])])
    settings = VgflSettings(rounds=2, metric_steps=5)  # with more atoms than there are frames
    model = Vgfl.fit(made, learn_matching(made, settings).matches, settings)
    fused = model.fuse(made)
    assert np.isfinite(learn_matching(made.with_vectors(fused), settings).metrics[-1](fused)).all()
    if case in ("one frame each", "still tracklets"):
        np.testing.assert_allclose(fused, (made.pool() - model.mean) * model.scale, atol=1e-5)


def test_saved_model_fuses_alike(tracklets, tmp_path):
    model = Vgfl.fit(tracklets, MATCHES, SMALL)
    model.save(tmp_path / "vgfl.npz")
    np.testing.assert_array_equal(Vgfl.load(tmp_path / "vgfl.npz").fuse(tracklets), model.fuse(tracklets))
    (tmp_path / "cut.npz").write_bytes((tmp_path / "vgfl.npz").read_bytes()[:500])
    with pytest.raises(InputError, match="damaged"):
        Vgfl.load(tmp_path / "cut.npz")
