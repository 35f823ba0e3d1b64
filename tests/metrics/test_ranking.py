from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from dldp_tf import InputError
from dldp_tf.data.dataset import Sample
from dldp_tf.metrics import bootstrap, ranking, verification
from dldp_tf.metrics.ranking import RankingScores, score_query, score_ranking

QUERY = Sample(Path("query"), "ann", "1")
KINDS = {
    "H": Sample(Path("hit"), "ann", "2"),
    "j": Sample(Path("same camera"), "ann", "1"),
    "-": Sample(Path("bad box"), None, "2", junk=True),
    "x": Sample(Path("stranger"), "bo", "1"),
    "0": Sample(Path("distractor"), None, "2"),
}


def scored(scores, queries, gallery):
    return score_ranking(lambda rows: np.asarray(scores)[rows], queries, gallery)


@pytest.mark.parametrize(
    ("ranked", "step", "trapezoid", "rank1"),
    [("HjxHxxH", 72.22, 67.78, 100), ("-H-0Hx0H", 72.22, 67.78, 100), ("xH", 50, 25, 0), ("jH", 100, 100, 100)],
)
def test_worked_examples(ranked, step, trapezoid, rank1):
    scores = scored([-np.arange(len(ranked))], [QUERY], [KINDS[kind] for kind in ranked])
    assert scores.summary()["map"] == pytest.approx(step, abs=0.005)
    assert scores.summary("trapezoid")["map"] == pytest.approx(trapezoid, abs=0.005)
    assert (scores.summary()["rank1"], scores.summary()["rank20"]) == (rank1, 100)


def test_undetected_matches_and_the_depth_limit():
    right, wrong = np.array([6, 4, 1]), np.array([2, 3, 5])
    assert score_query(right, wrong, matches=4)[:2] == pytest.approx((0.5417, 0.5083), abs=5e-5)
    assert score_query(right, wrong, matches=3, depth=5).step == pytest.approx((1 + 2 / 3) / 3)
    assert score_query(right[:0], wrong, matches=1)[:3] == (0, 0, np.inf)


def literal(row, query, gallery):
    """Walks down the sorted gallery, as the benchmark's own code does."""
    entries = [
        (-score, sample.person == query.person)
        for score, sample in zip(row, gallery, strict=True)
        if not sample.junk and (sample.person, sample.camera) != (query.person, query.camera)
    ]
    hits = [hit for _, hit in sorted(entries)]
    if not any(hits):
        return np.nan, np.nan, np.inf
    found, step, trapezoid, before = 0, 0, 0, 1
    for rank, hit in enumerate(hits, 1):
        found += hit
        step += hit * found / rank / sum(hits)
        trapezoid += hit * (before + found / rank) / 2 / sum(hits)
        before = found / rank
    return step, trapezoid, hits.index(True) + 1


@pytest.mark.parametrize("levels", [3, 10**9])
def test_agrees_with_a_literal_implementation_in_any_order(levels, monkeypatch):
    monkeypatch.setattr(ranking, "_SCORES_PER_BLOCK", 500)
    random = np.random.default_rng(levels)
    samples = [Sample(Path(str(n)), str(random.integers(30)), str(random.integers(3))) for n in range(130)]
    queries, gallery = samples[:60], [*samples[60:], KINDS["-"], KINDS["0"]]
    matrix = random.integers(levels, size=(60, 72)) / levels
    expected = np.array([literal(row, query, gallery) for row, query in zip(matrix, queries, strict=True)])
    order = random.permutation(72)
    for scores in (scored(matrix, queries, gallery), scored(matrix[:, order], queries, [gallery[n] for n in order])):
        np.testing.assert_allclose(np.c_[scores.step, scores.trapezoid, scores.first_hit], expected)
        assert scores.summary()["skipped_queries"] == np.isnan(expected[:, 0]).sum() > 0


def test_step_rule_is_scikit_learns():
    random = np.random.default_rng(0)
    hits, row = random.random(50) < 0.3, random.random(50)
    scores = scored([row], [QUERY], [KINDS["H" if hit else "x"] for hit in hits])
    assert scores.step[0] == pytest.approx(average_precision_score(hits, row))


@pytest.mark.parametrize("camera", [None, "only"])
def test_without_cameras_only_the_querys_own_picture_is_left_out(camera):
    gallery = [Sample(Path(name), name[0], camera) for name in ("a1", "b1", "a2")]
    assert scored([[3, 2, 1]], gallery[:1], gallery).step[0] == 0.5


def test_nan_and_no_match_at_all_are_errors():
    with pytest.raises(InputError, match="query 2 hold NaN"):
        scored([[1, 2], [1, np.nan]], [QUERY, QUERY], [KINDS["H"], KINDS["x"]])
    with pytest.raises(InputError, match="none of the 1 queries has a true match"):
        scored([[1, 2]], [QUERY], [KINDS["j"], KINDS["0"]])


def searches(pairs, people=None):
    """Queries with one right and one wrong score each; a right score of None is an absent person."""
    each = [score_query(np.array([r][: r is not None]), np.array([w]), r is not None) for r, w in pairs]
    return RankingScores.collect(each, people or [str(n) for n in range(len(each))], 2)


def test_false_alarms_and_hits_are_counted_per_search():
    scores = searches([(0.9, 0.1), (0.5, 0.2), (0.7, 0.8), (None, 0.6)])
    assert verification.rates(scores, 0.55) == pytest.approx((50, 100 / 3))
    np.testing.assert_allclose(verification.roc(scores, [0, 25, 50, 100]), np.array([1, 1, 2, 2]) * 100 / 3)


def test_intervals_resample_people_and_pairing_cancels_them():
    hits = np.arange(400) % 2
    alone = searches([(hit, 0.5) for hit in hits])
    value, low, high = bootstrap.interval(alone, "rank1")
    assert (value, high - low) == pytest.approx((50, 2 * 1.96 * 50 / 400**0.5), rel=0.1)
    repeated = searches([(hit, 0.5) for hit in np.tile(hits, 4)], [str(n % 400) for n in range(1600)])
    assert bootstrap.interval(repeated, "rank1") == pytest.approx((value, low, high))
    assert bootstrap.gain(alone, alone) == (0, 0, 0)
    assert bootstrap.gain(searches([(1, 0.5)] * 400), alone).value == 25
    with pytest.raises(InputError, match="same queries"):
        bootstrap.gain(alone, repeated)
