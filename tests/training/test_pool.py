import stat

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from PIL import Image

from dldp_tf import InputError
from dldp_tf.data.pictures import read_picture
from dldp_tf.runtime.picture_network import PictureNetwork
from dldp_tf.training import pool as pooling
from dldp_tf.training.batches import PictureFeed
from dldp_tf.training.pool import Crops, load_pool
from dldp_tf.training.settings import BatchSettings, DataSettings
from tests.layouts import make_layout

SIZES = [(16, 8)]


def write_people(folder, people, first_shade=0):
    """Each person's pictures are one flat shade, so a picture says who it shows."""
    for person in range(people):
        (folder / str(person)).mkdir(parents=True)
        for name in ("a.png", "b.bmp"):
            Image.new("L", (8, 16), first_shade + person).save(folder / str(person) / name)
    return str(folder)


def shades(crops):
    return [int(read_picture(encoded)[0, 0, 0]) for encoded in crops.encoded]


def test_held_out_people_are_seeded_and_share_nobody_with_training(tmp_path):
    sets = (write_people(tmp_path / "a", 30), write_people(tmp_path / "b", 30, first_shade=100))
    pool, again, other = (
        load_pool(DataSettings(datasets=sets, tfds_dir=tmp_path, seed=seed), SIZES) for seed in (0, 0, 1)
    )
    assert len(set(shades(pool.held_out))) == 20
    assert not set(shades(pool.held_out)) & set(shades(pool.training))
    assert (
        len(set(zip(pool.training.person, shades(pool.training), strict=True))) == pool.training.person.max() + 1 == 40
    )
    assert shades(pool.held_out) == shades(again.held_out) != shades(other.held_out)
    assert shades(Crops.from_arrays(pool.held_out.as_arrays())) == shades(pool.held_out)


def test_a_changed_folder_is_never_served_from_the_cache(tmp_path):
    settings = DataSettings(datasets=(write_people(tmp_path / "a", 3),), held_out=0, tfds_dir=tmp_path / "tfds")
    before = load_pool(settings, SIZES)
    Image.new("L", (8, 16), 200).save(tmp_path / "a/0/b.bmp")  # the same name and size
    after = load_pool(settings, SIZES)
    assert shades(after.training) == [0, 200, 1, 1, 2, 2]
    assert before.identity != after.identity


def test_a_damaged_picture_is_named_before_training(tmp_path):
    folder = write_people(tmp_path / "a", 3)
    (tmp_path / "a/1/a.png").write_bytes(b"")
    with pytest.raises(InputError, match=r"^cannot read .*1/a\.png"):
        load_pool(DataSettings(datasets=(folder,), tfds_dir=tmp_path / "tfds"), SIZES)


def test_cards_work_with_tfds_load(tmp_path):
    make_layout("market1501", tmp_path)
    options = {"dataset": "market1501", "data_root": tmp_path}
    splits = tfds.load("dldp_people", data_dir=tmp_path / "tfds", builder_kwargs=options)
    people = {name: {example["person"] for example in tfds.as_numpy(split)} for name, split in splits.items()}
    assert people["train"] and not people["train"] & people["gallery"]
    assert people["query"] == people["gallery"] - {b""}
    assert next(iter(splits["query"]))["image"].numpy().dtype == np.uint8


@pytest.mark.parametrize(
    ("people", "held"), [(6, 2), (19, 6), (20, 10), (24, 12), (39, 13), (60, 20), (400, 20), (3954, 198)]
)
def test_a_small_set_holds_out_enough_people_for_a_threshold(people, held):
    assert round(pooling._default_share(people) * people) == held


def test_a_large_pool_is_scored_on_part_of_its_held_out_people(tmp_path, monkeypatch):
    monkeypatch.setattr(pooling, "_MOST_SCORED_PEOPLE", 4)
    monkeypatch.setattr(pooling, "_MOST_SCORED_PICTURES", 7)
    pool = load_pool(DataSettings(datasets=(write_people(tmp_path / "a", 20),), tfds_dir=tmp_path), SIZES)
    assert (len(pool.training), len(pool.held_out), len(set(shades(pool.held_out)))) == (20, 7, 4)


def test_training_sees_the_very_pixels_that_inference_does(tmp_path, model):
    random, size = np.random.default_rng(0), (model.card.height, model.card.width)
    shapes = {"0/small.jpg": (37, 19), "0/usual.png": (128, 64), "1/large.png": (700, 300), "1/photo.jpg": (2100, 1100)}
    for name, shape in shapes.items():
        (tmp_path / "a" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(256, size=(*shape, 3), dtype=np.uint8)).save(tmp_path / "a" / name)
    network = PictureNetwork(model.folder / "model.tflite", size)
    network._interpreters = lambda pixels: pixels[0]
    expected = np.array(list(network.outcomes(sorted(tmp_path.glob("a/*/*")))))
    pool = load_pool(DataSettings(datasets=(str(tmp_path / "a"),), tfds_dir=tmp_path, held_out=0), [size])
    feed = PictureFeed(pool.training, BatchSettings(batch_size=8, crop_margin=(0, 0)), size)
    np.testing.assert_array_equal(next(iter(feed.pixels())), expected)
    (batch,) = feed.batches(0)(0, tf.distribute.InputContext()).take(1)
    for drawn, own in zip(batch.inputs.numpy(), expected[batch.rows], strict=True):
        assert np.array_equal(drawn, own) or np.array_equal(drawn, own[:, ::-1])


def test_the_built_copy_is_private_and_a_damaged_one_is_named(tmp_path):
    settings = DataSettings(datasets=(write_people(tmp_path / "a", 3),), tfds_dir=tmp_path)
    load_pool(settings, SIZES)
    assert stat.S_IMODE((tmp_path / "dldp_people").stat().st_mode) == 0o700
    (shard,) = tmp_path.rglob("*.tfrecord-*")
    shard.write_bytes(shard.read_bytes()[:-9])
    with pytest.raises(InputError, match="is cut short"):
        load_pool(settings, SIZES)
    shard.unlink()
    with pytest.raises(InputError, match="has lost some"):
        load_pool(settings, SIZES)


@pytest.mark.parametrize(
    ("gallery", "message"),
    [
        (["0,gate", "01,hall"], "no query has a match"),
        (["0,hall", "01,hall"], "1 of 2 queries"),
        (["0,hall", "1,hall"], ""),
    ],
)
def test_prepare_says_which_queries_have_no_match(tmp_path, dldp, gallery, message):
    write_people(tmp_path, 2)
    rows = [f"{n}/a.png,{n},gate,query\n{n}/b.bmp,{labels},gallery" for n, labels in enumerate(gallery)]
    (tmp_path / "site.csv").write_text("\n".join(["path,person,camera,split", *rows]))
    outcome = dldp("prepare", datasets=tmp_path / "site.csv", tfds_dir=tmp_path)
    assert outcome.status == 0 and message in outcome.out and ("match" in outcome.out) == bool(message)
