import numpy as np
import pytest
from scipy.spatial.distance import cdist

from dldp_tf.classic import tracklets as module
from dldp_tf.classic.tracklets import Tracklets, mean_set_distances, min_set_distances
from dldp_tf.errors import InputError


@pytest.fixture
def arrays(monkeypatch):
    monkeypatch.setattr(module, "_BLOCK_FRAMES", 5)
    random = np.random.default_rng(0)
    return [random.normal(size=(length, 4)) for length in (3, 1, 12, 2, 1, 6)]


@pytest.mark.parametrize("pooling", ["mean", "min", "max"])
def test_pooling(arrays, pooling):
    expected = [getattr(array, pooling)(axis=0) for array in arrays]
    np.testing.assert_allclose(Tracklets.of(arrays, "aabbcc").pool(pooling), expected, atol=1e-6)


@pytest.mark.parametrize(("distances", "reduce"), [(min_set_distances, np.min), (mean_set_distances, np.mean)])
def test_set_distances_match_all_frame_pairs(arrays, distances, reduce):
    tracklets = Tracklets.of(arrays, "aabbcc")
    expected = [[reduce(cdist(left, right, "sqeuclidean")) for right in arrays] for left in arrays[1:4]]
    np.testing.assert_allclose(distances(tracklets[1:4], tracklets), expected, atol=1e-4)


def test_blocks_and_picks_keep_tracklets_whole(arrays):
    tracklets = Tracklets.of(arrays, "aabbcc")
    blocks = [block for _, block in tracklets.blocks()]
    assert len(blocks) > 1
    np.testing.assert_array_equal(Tracklets.concatenate(blocks).frames, tracklets.frames)
    np.testing.assert_allclose(tracklets[np.array([5, 0])].frames, np.vstack([arrays[5], arrays[0]]), atol=1e-6)


@pytest.mark.parametrize(
    ("bad", "message"),
    [([], "at least one tracklet"), ([np.ones((0, 2))], "one frame"), ([np.array([[1, 1], [np.nan, 0]])], "frame 1")],
)
def test_refuses_empty_and_broken_features(bad, message):
    with pytest.raises(InputError, match=message):
        Tracklets.of(bad, ["a"] * len(bad))
