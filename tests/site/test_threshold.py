import json
from pathlib import Path

import numpy as np
import pytest

from dldp_tf import Embeddings
from dldp_tf.data.dataset import Sample
from dldp_tf.runtime.embeddings import unit_length
from dldp_tf.site.threshold import calibrate, cutoff, plain_chances


def strangers(count, seed):
    """The second expert sees everyone as more alike."""
    vectors = np.random.default_rng(seed).normal(size=(count, 2, 64)) + np.array([[0], [0.7]])
    return Embeddings(unit_length(vectors).astype(np.float32), np.ones((count, 2)))


def samples(count, camera="door"):
    return [Sample(Path(), f"{camera} {number}", camera) for number in range(count)]


@pytest.mark.parametrize("gallery_size", [10, 20_000])
def test_false_alarms_per_search_hold_past_the_calibrations_size(gallery_size):
    threshold = json.loads(json.dumps(calibrate(strangers(300, 0), samples(300))))
    probes, gallery = strangers(1000, 1).embeddings, strangers(gallery_size, 2).embeddings
    for expert in range(2):
        best = (probes[:, expert] @ gallery[:, expert].T).max(axis=1, keepdims=True)
        alarms = plain_chances(threshold, best, np.full(1000, expert), gallery_size) <= 0.05
        assert (alarms == (best >= cutoff(threshold, expert, gallery_size))).all()
        assert 0.005 < alarms.mean() < 0.1


def test_other_sites_do_not_lower_the_threshold():
    here = strangers(200, 0)
    both = Embeddings.concatenate([here, Embeddings(-here.embeddings, here.domain_probabilities)])
    alone, together = calibrate(here, samples(200)), calibrate(both, samples(200) + samples(200, "far away"))
    assert cutoff(together, 1, 1000) == pytest.approx(cutoff(alone, 1, 1000), abs=0.01)


def test_the_querys_own_picture_passes_in_any_gallery():
    threshold = calibrate(strangers(50, 0), samples(50))
    assert plain_chances(threshold, np.array([[0.99999, 0.2]]), np.array([1]), 10**12).tolist() == [[0, 1]]


def test_too_little_data_gives_no_verdict():
    assert calibrate(strangers(9, 0), samples(9)) is None
    assert calibrate(strangers(0, 0), []) is None
    assert plain_chances(None, np.ones((1, 3)), np.array([0]), 3) is None


def test_a_gallery_in_which_everyone_looks_alike_raises_the_bar():
    threshold = {"experts": [{"location": -0.17, "scale": 0.35}]}
    colour, grey = ([0.74, *np.linspace(low, 0.5, 19)] for low in (-0.3, 0.2))
    scores = np.array([colour, grey])
    assert (plain_chances(threshold, scores, np.zeros(2, int), 20, scores)[:, 0] <= 0.05).tolist() == [True, False]
