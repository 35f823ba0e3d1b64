import numpy as np
import pytest
import tensorflow as tf

from dldp_tf.data.pictures import read_picture
from dldp_tf.training import batches as feeds
from dldp_tf.training.augmentation import augment
from dldp_tf.training.batches import FeatureFeed, PictureFeed
from dldp_tf.training.pool import NOBODY, Crops
from dldp_tf.training.records import Vectors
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


def draw(sampler, steps):
    rows = tf.function(sampler.rows, autograph=False)
    return np.array([rows(tf.constant(step)) for step in range(steps)])


@pytest.mark.parametrize("each", [1, 4])
@pytest.mark.parametrize(("balance", "small_share"), [(1, 1 / 2), (0.5, 1 / 4), (0, 1 / 10)])
def test_sources_are_drawn_at_the_asked_rate(each, balance, small_share):
    crops = made_up_crops([100, 900])
    sampler = Sampler(crops, BatchSettings(batch_size=32, pictures_per_person=each, source_balance=balance), 0)
    drawn = draw(sampler, 300).ravel()
    assert np.mean(crops.source[drawn] == 0) == pytest.approx(small_share, abs=0.03)


def test_batches_are_p_people_by_k_pictures_from_different_cameras():
    crops = made_up_crops([30, 30])
    sampler = Sampler(crops, BatchSettings(batch_size=16, pictures_per_person=2, people_per_camera=8), 0)
    for pairs in draw(sampler, 20).reshape(20, 8, 2):
        assert len(set(crops.person[pairs[:, 0]])) == 8
        assert len(set(crops.source[pairs.ravel()])) == 1
        assert all(crops.person[a] == crops.person[b] and crops.camera[a] != crops.camera[b] for a, b in pairs)


def test_fewer_people_and_pictures_than_a_batch_repeat():
    (rows,) = draw(Sampler(made_up_crops([5]), BatchSettings(batch_size=32), 0, rows=np.array([0, 4, 5])), 1)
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


def test_every_picture_is_drawn_about_equally_often_and_unlabelled_ones_come_last():
    crops = made_up_crops([12])
    crops.person[-8:] = NOBODY
    settings = BatchSettings(batch_size=8, pictures_per_person=2, people_per_camera=2)
    drawn = draw(Sampler(crops, settings, 0, unlabelled=2), 600)
    assert set(drawn[:, 8:].ravel()) == set(range(40, 48))
    np.testing.assert_allclose(np.bincount(drawn[:, :8].ravel()), np.full(40, 600 * 8 / 40), rtol=0.3)


def test_the_pipeline_calls_no_python_and_holds_no_pictures():
    feed = PictureFeed(made_up_crops([3]), BatchSettings(batch_size=8), (16, 8))
    graph = feed.batches(0)(0, tf.distribute.InputContext())._as_serialized_graph().numpy()
    assert b"TFRecordDataset" in graph
    assert b"PyFunc" not in graph and b"\x89PNG" not in graph


def test_a_teacher_sees_the_students_view_at_its_own_size():
    crops = made_up_crops([2])
    student, teacher = (
        PictureFeed(crops, BatchSettings(batch_size=16, crop_margin=(4 * n, 2 * n), camera_effects=1), (32 * n, 16 * n))
        for n in (1, 2)
    )
    (batch,) = student.batches(0, teacher=teacher)(0, tf.distribute.InputContext()).take(1)
    halved = tf.image.resize(batch.teacher_inputs, (32, 16), "area").numpy()
    differences = np.abs(batch.inputs.numpy()[:, None] - halved).mean(axis=(2, 3, 4))
    assert differences.diagonal().mean() < 0.2 * differences.mean()


def test_query_effects_hide_legs_halve_loosen_and_grey_their_share_of_the_pictures():
    pixels = np.full((40, 20, 3), 128, np.float32)
    pixels[2:20, 4:16], pixels[20:38, 4:16] = (255, 0, 0), (0, 0, 255)
    settings = BatchSettings(crop_margin=(0, 0), query_effects=0.6)
    change = tf.function(lambda seed: augment(tf.constant(pixels), settings, seed), autograph=False)
    views = np.array([change(tf.constant([0, seed])) for seed in range(400)])
    shirt, legs = ((np.abs(views - pixels[row, 10]).max(axis=3) < 40).sum(axis=(1, 2)) / 216 for row in (10, 30))
    kinds = [
        (shirt == 1) & (legs == 1),
        (shirt > 0.8) & (shirt <= 1) & (legs < 0.6),  # hidden legs
        shirt > 1.2,  # an upper half, stretched
        (shirt > 0) & (shirt < 0.8) & (np.abs(legs - shirt) < 0.15),  # a large box
        np.ptp(views, axis=3).max(axis=(1, 2)) == 0,  # grey
    ]
    assert np.mean(kinds, axis=1) == pytest.approx([0.4, 0.2, 0.1, 0.1, 0.2], abs=0.05)


def test_every_kind_of_augmentation_works_beside_the_others():
    pixels = tf.constant(np.random.default_rng(0).uniform(0, 255, (40, 20, 3)), tf.float32)
    settings = BatchSettings(crop_margin=(6, 2), camera_effects=2, query_effects=1)
    change = tf.function(lambda seed: augment(pixels, settings, seed), autograph=False)
    views = np.array([change(tf.constant([0, seed])) for seed in range(30)])
    assert views.shape == (30, 40, 20, 3) and views.min() >= 0 and views.max() <= 255.01


def test_crops_in_memory_are_fed_as_inference_reads_them():
    photo = np.random.default_rng(0).integers(256, size=(50, 23, 3), dtype=np.uint8)
    encoded = tf.io.encode_jpeg(photo).numpy()
    feed = PictureFeed(Crops(np.array([encoded], object), *np.zeros((3, 1), int)), BatchSettings(), (32, 16))
    np.testing.assert_array_equal(next(iter(feed.pixels()))[0], read_picture(encoded, (32, 16)))


@pytest.mark.parametrize("most_held", [0, 1000])
def test_features_come_with_their_rows_from_disk_or_from_memory(tmp_path, monkeypatch, most_held):
    monkeypatch.setattr(feeds, "_MOST_HELD_VALUES", most_held)
    crops, settings = made_up_crops([5]), BatchSettings(batch_size=8)
    features = np.random.default_rng(0).random((20, 3), np.float32)
    feed = FeatureFeed(crops, settings, Vectors.kept(tmp_path / "features", lambda: np.split(features, 2)))
    halves = list(feed.batches(0)(0, tf.distribute.InputContext(1, 0, 2)).take(4))
    expected = draw(Sampler(crops, settings, 0), 2).reshape(4, 4)
    np.testing.assert_array_equal([batch.rows for batch in halves], expected)
    np.testing.assert_array_equal([batch.inputs for batch in halves], features[expected])
