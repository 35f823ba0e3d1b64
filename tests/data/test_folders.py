import pytest

from dldp_tf import InputError
from dldp_tf.data.folders import picture_names
from dldp_tf.data.sources import load_dataset
from tests.layouts import market1501, save


def labels(folder, *names):
    for name in names:
        save(folder / name)
    return [(s.person, s.camera, s.split) for s in load_dataset(str(folder), None).samples]


def test_only_pictures_are_listed(tmp_path):
    wanted = ["Zoë B/deep/1.JPG", "[a]*/2.png", "folder.jpg/3.bmp"]
    for name in [*wanted, "._1.jpg", "__MACOSX/1.jpg", ".cache/1.jpg"]:
        save(tmp_path / name)
    for name in ("Thumbs.db", ".DS_Store", "jpg"):
        (tmp_path / name).touch()
    assert picture_names(tmp_path) == wanted


def test_links_are_followed_once_and_never_upwards(tmp_path):
    for name in ("top/real/1.jpg", "outside/2.jpg", "unrelated/3.jpg"):
        save(tmp_path / name)
    for name, target in {"alias": "top/real", "linked": "outside", "real/loop": "top", "up": "."}.items():
        (tmp_path / "top" / name).symlink_to(tmp_path / target)
    assert picture_names(tmp_path / "top") == ["linked/2.jpg", "real/1.jpg"]


@pytest.mark.parametrize("inside", ["", "unzipped/"])
def test_a_folder_per_person(tmp_path, inside):
    names = (inside + name for name in ("007/a.jpg", "7/day 1/a.jpg", "test/a.jpg"))
    assert labels(tmp_path, *names) == [("007", None, None), ("7", None, None), ("test", None, None)]


def test_split_folders_are_not_people(tmp_path):
    assert labels(tmp_path, "train/ann/1.jpg", "test/bo/1.jpg", "val/cy/1.jpg") == [
        ("bo", None, "query"),
        ("bo", None, "gallery"),
        ("ann", None, "train"),
    ]


def test_train_and_val_alone_are_not_two_people(tmp_path):
    assert labels(tmp_path, "train/ann/1.jpg", "val/cy/1.jpg") == [("ann", None, "train")]


def test_market_names_give_cameras(tmp_path):
    assert labels(tmp_path, "0000_c1_f1.jpg", "0002_c012_f1.jpg") == [("0000", "1", None), ("0002", "12", None)]


def test_any_folder_in_markets_layout(tmp_path):
    theirs = load_dataset(str(market1501(tmp_path, 4, "DukeMTMC-reID")), None)
    assert theirs.card is None
    assert [len(theirs.split(split)) for split in ("train", "query", "gallery")] == [8, 4, 10]
    assert sum(sample.junk for sample in theirs.samples) == 1


def test_a_loose_picture_and_an_empty_folder_are_named(tmp_path):
    with pytest.raises(InputError, match="holds no pictures"):
        labels(tmp_path)
    with pytest.raises(InputError, match=r"loose\.jpg belongs to nobody"):
        labels(tmp_path, "ann/1.jpg", "bo/1.jpg", "loose.jpg")
