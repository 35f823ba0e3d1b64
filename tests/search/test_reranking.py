import numpy as np
import pytest

from dldp_tf import Embeddings, InputError, similarity
from dldp_tf.evaluation.scorers import ExpertScores
from dldp_tf.runtime.embeddings import unit_length
from dldp_tf.search.reranking import RerankSettings


def refined_scores(probes, gallery, settings):
    rows = np.split(np.arange(len(probes) + len(gallery)), [len(probes)])
    return ExpertScores(Embeddings.concatenate([probes, gallery]), *rows, settings)(slice(None))


def clustered(count, experts=2):
    random = np.random.default_rng(count)
    vectors = random.normal(size=(12, experts, 8))[np.arange(count) % 12] + random.normal(size=(count, experts, 8)) / 2
    return Embeddings(unit_length(vectors).astype(np.float32), random.random((count, experts)))


def literal_reranking(vectors, k1=20, k2=6, weight=0.3):
    distance = ((vectors[:, None] - vectors) ** 2).sum(axis=-1).astype(float)
    distance /= distance.max(axis=1, keepdims=True)
    ranked = distance.argsort(axis=1).tolist()

    def reciprocal(i, k):
        return {j for j in ranked[i][: k + 1] if i in ranked[j][: k + 1]}

    codes = np.zeros_like(distance)
    for i in range(len(vectors)):
        near = reciprocal(i, k1)
        halves = [reciprocal(j, round(k1 / 2)) for j in near]
        members = list(near.union(*(half for half in halves if 3 * len(half & near) > 2 * len(half))))
        codes[i, members] = np.exp(-distance[i, members]) / np.exp(-distance[i, members]).sum()
    codes = np.array([codes[row[:k2]].mean(axis=0) for row in ranked])
    shared = np.minimum(codes[:, None], codes).sum(axis=-1)
    return 1 - ((1 - weight) * (1 - shared / (2 - shared)) + weight * distance)


def literal_expansion(vectors):
    cosines = vectors @ vectors.T
    nearest = [np.argsort(-row)[:5] for row in cosines]
    expanded = unit_length(np.array([cosines[i, n].clip(0) ** 3 @ vectors[n] for i, n in enumerate(nearest)]))
    return expanded @ expanded.T


@pytest.mark.parametrize("count", [4, 150])
@pytest.mark.parametrize(("option", "literal"), [("rerank", literal_reranking), ("query_expansion", literal_expansion)])
def test_agrees_with_the_dense_algorithm_in_each_probes_domain(count, option, literal, monkeypatch):
    monkeypatch.setattr("dldp_tf.search.reranking._VALUES_PER_BLOCK", 1000)
    everything, queries = clustered(count), count // 2
    by_expert = np.array([literal(everything.embeddings[:, expert]) for expert in range(2)])
    expected = by_expert[everything.domain[:queries], np.arange(queries), queries:]
    scores = refined_scores(everything[:queries], everything[queries:], RerankSettings(**{option: True}))
    np.testing.assert_allclose(scores, expected, atol=1e-5)


def test_is_the_plain_similarity_by_default():
    everything = clustered(20)
    expected = similarity(everything[:5], everything[5:])
    np.testing.assert_allclose(refined_scores(everything[:5], everything[5:], RerankSettings()), expected, atol=1e-6)


def test_identical_pictures_give_numbers():
    same = clustered(1)[[0] * 40]
    assert np.isfinite(refined_scores(same[:1], same, RerankSettings(rerank=True, query_expansion=True))).all()


def test_too_many_pictures_are_refused():
    with pytest.raises(InputError, match="up to 200,000 pictures"):
        RerankSettings(rerank=True).check_size(200_001)
