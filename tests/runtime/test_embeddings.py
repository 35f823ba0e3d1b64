import numpy as np
import pytest

from dldp_tf import Embeddings, InputError, similarity


def random_embeddings(count, seed, model_id="a"):
    random = np.random.default_rng(seed)
    vectors = random.normal(size=(count, 3, 4)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=-1, keepdims=True)
    return Embeddings(vectors, random.dirichlet(np.ones(3), count), model_id, np.arange(count).astype(str))


def test_each_row_is_scored_by_its_probes_expert():
    probes, gallery = random_embeddings(9, 0), random_embeddings(5, 1)
    pairs = zip(probes.embeddings, probes.domain_probabilities.argmax(axis=1), strict=True)
    expected = [[probe[domain] @ other[domain] for other in gallery.embeddings] for probe, domain in pairs]
    np.testing.assert_allclose(similarity(probes, gallery), expected, atol=1e-6)


def test_two_models_do_not_mix():
    with pytest.raises(InputError, match="same one"):
        similarity(random_embeddings(2, 0), random_embeddings(2, 0, model_id="b"))


def test_a_saved_file_has_the_fixed_names_and_loads_whole(tmp_path):
    saved = random_embeddings(4, 0)
    saved.save(tmp_path / "e.npz")
    assert set(np.load(tmp_path / "e.npz")) >= {"paths", "embeddings", "domain", "domain_probabilities", "model_id"}
    loaded = Embeddings.load(tmp_path / "e.npz")
    np.testing.assert_allclose(loaded.embeddings, saved.embeddings, atol=1e-6)
    np.testing.assert_array_equal(loaded.domain_probabilities, saved.domain_probabilities)
    assert (loaded.model_id, loaded.paths.tolist()) == ("a", ["0", "1", "2", "3"])


def test_a_peers_plain_matrix_is_one_expert(tmp_path):
    np.savez(tmp_path / "e.npz", embeddings=[[3, 4]], paths=["a.jpg"])
    np.testing.assert_allclose(Embeddings.load(tmp_path / "e.npz").embeddings, [[[0.6, 0.8]]])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"embeddings": [[1, 0], [np.nan, 0]]}, "row 1"),
        ({"embeddings": np.ones((1, 2, 2))}, "domain"),
        ({"embeddings": np.ones((1, 2, 2)), "domain": [2]}, "domain"),
        ({"embeddings": np.ones((1, 2)), "paths": np.array([{}])}, "plain arrays"),
        ({"embeddings": np.ones((1, 2)), "format_version": 99}, "Upgrade"),
        ({"features": np.ones((1, 2))}, "called embeddings"),
    ],
)
def test_bad_files_name_their_fault(tmp_path, arrays, message):
    np.savez(tmp_path / "e.npz", **arrays)
    with pytest.raises(InputError, match=message):
        Embeddings.load(tmp_path / "e.npz")


def test_a_track_is_pooled_by_how_its_pictures_agree():
    random = np.random.default_rng(0)
    vectors = (1 + random.normal(size=(9, 2, 16))).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=2, keepdims=True)
    frames = Embeddings(vectors, random.dirichlet([1, 1], 9).astype(np.float32))
    pooled = frames.pooled([1, 2, 6])
    track = vectors[3:]
    weights = [np.mean([(a * b).sum(axis=1) for j, b in enumerate(track) if j != i]) for i, a in enumerate(track)]
    sums = np.array([vectors[0], vectors[1:3].sum(axis=0), np.tensordot(weights, track, 1)])
    np.testing.assert_allclose(pooled.embeddings, sums / np.linalg.norm(sums, axis=2, keepdims=True), atol=1e-6)
    np.testing.assert_allclose(pooled.domain_probabilities.sum(axis=1), 1, atol=1e-6)
    np.testing.assert_array_equal(frames[3:].pooled().embeddings, pooled[2].embeddings)
