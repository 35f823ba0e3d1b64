import numpy as np
import pytest
import tensorflow as tf

from dldp_tf.training.batches import PictureFeed
from dldp_tf.training.pool import Crops
from dldp_tf.training.sampling import Sampler
from dldp_tf.training.settings import BatchSettings


def made_up_crops(people_by_source):
    """Everyone has two pictures from each of their source's two cameras."""
    source = np.repeat(np.arange(len(people_by_source)), 4 * np.array(people_by_source))
    rows = np.arange(len(source))
    ramp = np.broadcast_to(np.arange(0, 240, 20, dtype=np.uint8)[None, :, None], (24, 12, 3))
    return Crops(
        np.array([tf.io.encode_png(ramp).numpy()] * len(rows), object), rows // 4, 2 * source + rows % 2, source
    )


@pytest.mark.parametrize("each", [1, 4])
@pytest.mark.parametrize(("balance", "small_share"), [(1, 1 / 2), (0.5, 1 / 4), (0, 1 / 10)])
def test_sources_are_drawn_at_the_asked_rate(each, balance, small_share):
    crops = made_up_crops([100, 900])
    sampler = Sampler(crops, BatchSettings(batch_size=32, pictures_per_person=each, source_balance=balance), 0)
    drawn = np.concatenate([sampler.rows(step) for step in range(300)])
    assert np.mean(crops.source[drawn] == 0) == pytest.approx(small_share, abs=0.03)


def test_batches_are_p_people_by_k_pictures_from_different_cameras():
    crops = made_up_crops([30, 30])
    sampler = Sampler(crops, BatchSettings(batch_size=16, pictures_per_person=2, people_per_camera=8), 0)
    for step in range(20):
        pairs = sampler.rows(step).reshape(8, 2)
        assert len(set(crops.person[pairs[:, 0]])) == 8
        assert len(set(crops.source[pairs.ravel()])) == 1
        assert all(crops.person[a] == crops.person[b] and crops.camera[a] != crops.camera[b] for a, b in pairs)


def test_fewer_people_and_pictures_than_a_batch_repeat():
    rows = Sampler(made_up_crops([5]), BatchSettings(batch_size=32), 0, rows=np.array([0, 4, 5])).rows(0)
    assert len(rows) == 32
    assert set(rows) == {0, 4, 5}


def test_a_batch_depends_only_on_seed_and_step_however_it_is_shared_out():
    feed = PictureFeed(made_up_crops([9]), BatchSettings(batch_size=8, crop_margin=(4, 2), camera_effects=1), (16, 8))

    def pixels(seed, first_step, count, *context):
        batches = feed.batches(seed)(first_step, tf.distribute.InputContext(*context))
        return np.concatenate([batch.inputs for batch in batches.take(count)])

    whole = pixels(0, 0, 3)
    np.testing.assert_array_equal(pixels(0, 2, 1), whole[16:])
    np.testing.assert_array_equal(pixels(0, 1, 2, 1, 0, 2), whole[8:16])  # two replicas on one machine
    np.testing.assert_array_equal(pixels(0, 1, 1, 2, 1, 2), whole[12:16])  # the second of two workers
    assert not np.array_equal(pixels(1, 0, 1), whole[:8])
    assert len(np.unique(whole.reshape(24, -1), axis=0)) == 24
    rising = whole[:, :, -1].mean(axis=(1, 2)) > whole[:, :, 0].mean(axis=(1, 2))
    assert 4 < rising.sum() < 20  # about half are flipped
