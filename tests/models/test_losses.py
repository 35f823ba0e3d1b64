import numpy as np
import pytest

from dldp_tf import InputError
from dldp_tf.models import losses


@pytest.mark.parametrize("seed", range(3))
def test_losses_equal_literal_ones(seed):
    random = np.random.default_rng(seed)
    embeddings, logits = random.normal(size=(2, 9, 3)).astype(np.float32)
    labels = np.repeat(np.arange(3), 3)
    batch = losses.Predictions(embeddings, logits, labels, np.zeros(9))
    unit = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    hinges, surprises = [], []
    for anchor in range(9):
        matches = [other for other in range(9) if labels[other] == labels[anchor] and other != anchor]
        strangers = np.flatnonzero(labels != labels[anchor])
        distance, weight = np.linalg.norm(unit - unit[anchor], axis=1), np.exp(unit @ unit[anchor] / 0.07)
        hinges.append(max(0, distance[matches].max() - distance[strangers].min() + 0.3))
        surprises += [-np.log(weight[match] / (weight[match] + weight[strangers].sum())) for match in matches]
    log_shares = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
    plain = -log_shares[np.arange(9), labels].mean()
    assert float(losses.triplet(batch)) == pytest.approx(np.mean(hinges), abs=1e-4)
    assert float(losses.contrastive(batch)) == pytest.approx(np.mean(surprises), abs=1e-3)
    assert float(losses.softmax(batch)) == pytest.approx(plain, abs=1e-5)
    assert float(losses.smoothed_softmax(batch)) == pytest.approx(0.9 * plain - 0.1 * log_shares.mean(), abs=1e-5)


@pytest.mark.parametrize("names", [["tripplet"], [], ["missing.py:loss"], ["numpy:no_such_function"]])
def test_unknown_losses_are_refused(names):
    with pytest.raises(InputError):
        losses.find_losses(names)
