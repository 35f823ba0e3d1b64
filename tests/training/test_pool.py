import numpy as np
import pytest
import tensorflow_datasets as tfds
from PIL import Image

from dldp_tf import InputError
from dldp_tf.data.pictures import read_picture
from dldp_tf.training.pool import Crops, load_pool
from dldp_tf.training.settings import DataSettings
from tests.layouts import make_layout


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
    pool, again, other = (load_pool(DataSettings(datasets=sets, tfds_dir=tmp_path, seed=seed)) for seed in (0, 0, 1))
    assert len(set(shades(pool.held_out))) == 3
    assert not set(shades(pool.held_out)) & set(shades(pool.training))
    assert (
        len(set(zip(pool.training.person, shades(pool.training), strict=True))) == pool.training.person.max() + 1 == 57
    )
    assert shades(pool.held_out) == shades(again.held_out) != shades(other.held_out)
    assert shades(Crops.from_arrays(pool.held_out.as_arrays())) == shades(pool.held_out)


def test_a_changed_folder_is_never_served_from_the_cache(tmp_path):
    settings = DataSettings(datasets=(write_people(tmp_path / "a", 3),), tfds_dir=tmp_path / "tfds")
    before = load_pool(settings)
    Image.new("L", (8, 16), 200).save(tmp_path / "a/0/b.bmp")  # the same name and size
    after = load_pool(settings)
    assert shades(after.training) == [0, 200, 1, 1, 2, 2]
    assert before.identity != after.identity


def test_a_damaged_picture_is_named_before_training(tmp_path):
    folder = write_people(tmp_path / "a", 3)
    (tmp_path / "a/1/a.png").write_bytes(b"")
    with pytest.raises(InputError, match=r"^cannot read .*1/a\.png"):
        load_pool(DataSettings(datasets=(folder,), tfds_dir=tmp_path / "tfds"))


def test_cards_work_with_tfds_load(tmp_path):
    make_layout("market1501", tmp_path)
    options = {"dataset": "market1501", "data_root": tmp_path}
    splits = tfds.load("dldp_people", data_dir=tmp_path / "tfds", builder_kwargs=options)
    people = {name: {example["person"] for example in tfds.as_numpy(split)} for name, split in splits.items()}
    assert people["train"] and not people["train"] & people["gallery"]
    assert people["query"] == people["gallery"] - {b""}
    assert next(iter(splits["query"]))["image"].numpy().dtype == np.uint8
