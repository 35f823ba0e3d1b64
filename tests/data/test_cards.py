import shutil

import numpy as np
import pytest

from dldp_tf import InputError
from dldp_tf.data.cards import card_names
from dldp_tf.data.catalogue import count_differences, counts, survey
from dldp_tf.data.pictures import read_picture
from dldp_tf.data.sources import load_dataset
from dldp_tf.data.trials import trials
from tests import layouts

# Pictures of known people, people and cameras, counted from the makers.
EXPECTED = {
    "3dpes": (16, 8, 0),
    "caviar4reid": (16, 8, 0),
    "cuhk01": (32, 8, 2),
    "cuhk02": (32, 16, 4),
    "cuhk02_without_p1": (16, 8, 2),
    "cuhk03": (60, 8, 4),
    "cuhk03_detected": (30, 8, 4),
    "cuhk03_labeled": (30, 8, 4),
    "cuhk03_np_detected": (30, 8, 4),
    "cuhk03_np_labeled": (30, 8, 4),
    "cuhk_sysu": (20, 8, 0),
    "grid": (16, 8, 3),
    "hda": (16, 8, 2),
    "ilids": (16, 8, 0),
    "ilids_vid": (48, 8, 2),
    "ilids_vid_swapped": (48, 8, 2),
    "market1501": (40, 8, 2),
    "market1501_val": (16, 4, 2),
    "mars": (72, 8, 2),
    "mars_torchreid": (48, 8, 2),
    "msmt17": (24, 16, 3),
    "msmt17_trainval": (32, 16, 4),
    "prid2011": (16, 8, 2),
    "prid2011_video": (42, 7, 2),
    "prid2011_video_swapped": (42, 7, 2),
    "prw": (28, 8, 2),
    "prw_camera6": (24, 8, 1),
    "sarc3d": (32, 8, 0),
    "viper": (16, 8, 2),
    "ward": (48, 8, 3),
    "ward_video": (48, 8, 3),
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("data [1]")
    for name in layouts.MAKERS:
        layouts.make_layout(name, root)
    return root


def people(dataset, split):
    return {sample.person for sample in dataset.split(split)} - {None}


@pytest.mark.parametrize("name", card_names())
def test_every_card_reads_its_layout(root, name):
    dataset = load_dataset(name, root)
    found = counts(dataset)
    assert (found["pictures"], found["people"], found["cameras"]) == EXPECTED[name]
    assert dataset.card.download
    assert dataset.terms
    for split in trials(dataset):
        assert not people(split, "train") & (people(split, "query") | people(split, "gallery"))
    # A label is right if everyone who has it wears the same colours, and nobody else does.
    colours = {}
    for sample in dataset.samples:
        if sample.person:
            colour = read_picture(sample.picture)[3:12, 3:12].mean(axis=(0, 1))
            assert abs(colours.setdefault(sample.person, colour) - colour).max() < 8


def test_market_marks_junk_and_distractors(root):
    gallery = load_dataset("market1501", root).split("gallery")
    assert [(s.picture.name[:4], s.junk) for s in gallery if s.person is None] == [("-1_c", True), ("0000", False)]


@pytest.mark.parametrize(
    ("name", "queries", "gallery"),
    [("viper", 4, 4), ("grid", 4, 4 + 3), ("prid2011", 4, 4 + 2), ("ilids", 4, 4), ("cuhk01", 8, 8), ("cuhk03", 4, 2)],
)
def test_small_sets_follow_their_protocols(root, name, queries, gallery):
    splits = trials(load_dataset(name, root))
    assert len(splits) == (20 if name == "cuhk03" else 10)
    assert {(len(split.split("query")), len(split.split("gallery"))) for split in splits} == {(queries, gallery)}
    assert load_dataset(f"{name}@3", root).samples == splits[2].samples


def test_seeded_splits_differ_and_never_change(root):
    first, second = (sorted(people(load_dataset(f"viper@{number}", root), "query")) for number in (1, 2))
    assert first == ["002", "005", "006", "008"]
    assert second != first


def test_grid_takes_its_published_split_and_its_probe_folder(root):
    split = load_dataset("grid@2", root)
    assert people(split, "train") == {"0008", "0001", "0002", "0003"}
    assert {sample.picture.parent.name for sample in split.split("query")} == {"probe"}


def test_video_splits_hold_positions_and_are_read_both_ways(root):
    first_half = {"person003", "person005", "person007", "person009"}
    assert people(load_dataset("ilids_vid@2", root), "train") == first_half
    assert people(load_dataset("ilids_vid_swapped@2", root), "query") == first_half
    assert people(load_dataset("prid2011_video@1", root), "gallery") == {"0004", "0005", "0007", "0008"}


def test_mars_keeps_its_queries_in_the_gallery_and_needs_no_name_lists(tmp_path):
    top = layouts.make_layout("mars", tmp_path)
    dataset = load_dataset("mars", tmp_path)
    assert {s.picture for s in dataset.split("query")} < {s.picture for s in dataset.split("gallery")}
    (top / "info/test_name.txt").unlink()
    assert load_dataset("mars", tmp_path).samples == dataset.samples
    next(top.glob("bbox_test/0002/*")).unlink()
    with pytest.raises(InputError, match="is it complete"):
        load_dataset("mars", tmp_path)


def test_torchreids_mars_gallery_is_the_official_one_without_the_queries(root):
    official, theirs = (load_dataset(name, root) for name in ("mars", "mars_torchreid"))
    queries = {sample.picture for sample in official.split("query")}
    assert theirs.split("query") == official.split("query")
    assert theirs.split("gallery") == [sample for sample in official.split("gallery") if sample.picture not in queries]


def test_hda_is_cut_from_its_video(tmp_path):
    layouts.hda_video(tmp_path, people=2)
    samples = load_dataset("hda", tmp_path).samples
    assert [sample.person for sample in samples] == ["1"] * 10 + ["2"] * 10
    assert min(sample.frame for sample in samples) == 2
    for sample in samples:
        assert (
            np.abs(read_picture(sample.picture) - layouts.figure(("hda", int(sample.person))).astype(int)).mean() < 12
        )


def test_copies_in_other_layouts(tmp_path):
    for name in ("0250_1_1.jpeg", "0250_2_1.jpeg", "0251_1_1.jpeg"):
        layouts.save(tmp_path / "PETA dataset/GRID/archive" / name)
    for name in ("0119_001.jpg", "0120_001.jpg"):
        layouts.save(tmp_path / "peta/i-LID/archive" / name)
    for name in ("0842_04.jpg", "0843_05.jpg"):
        layouts.save(tmp_path / "cuhk03-detected" / name)
    labels = {n: [(s.person, s.camera) for s in load_dataset(n, tmp_path).samples] for n in ("grid", "ilids", "cuhk03")}
    assert labels == {
        "grid": [("0250", "1"), ("0250", "2"), (None, "1")],
        "ilids": [("0119", None)],
        "cuhk03": [("1_843", "1_1"), ("2_001", "2_2")],
    }


def test_a_benchmark_is_found_in_toolkit_folders_and_by_its_path(tmp_path):
    top = layouts.make_layout("viper", tmp_path / "viper")
    dataset = load_dataset("viper", tmp_path)
    assert load_dataset(str(top), None) == load_dataset("viper", top) == dataset


def test_survey_says_what_is_missing_damaged_or_short(tmp_path):
    layouts.make_layout("viper", tmp_path)
    (layouts.make_layout("cuhk03", tmp_path) / "cuhk-03.mat").write_bytes(b"cut short")
    (layouts.make_layout("prw", tmp_path) / "frame_test.mat").write_bytes(b"")
    lines = {presence.card.name: str(presence) for presence in survey(tmp_path)}
    assert "pictures: found 16, expected 1,264" in lines["viper"]
    assert "not found. Market-1501-v15.09.15.zip" in lines["market1501"]
    assert "damaged" in lines["cuhk03"]
    assert "damaged" in lines["prw"]


CARD = """expected = { people = 2 }
[[layouts]]
files = [{ folder = "crops", pattern = '(?P<camera>[a-z]+)-(?P<person>\\d+)\\.png' }]
"""


def test_a_users_card_reads_files_beside_it(tmp_path):
    for name in ("door-007.png", "hall-7.png", "notes.png"):
        layouts.save(tmp_path / "crops" / name)
    (tmp_path / "site.toml").write_text(CARD, encoding="utf-8-sig")
    dataset = load_dataset(str(tmp_path / "site.toml"), None)
    assert [(s.camera, s.person) for s in dataset.samples] == [("door", "007"), ("hall", "7")]
    assert not count_differences(dataset)
    shutil.rmtree(tmp_path / "crops")
    with pytest.raises(InputError, match="site is not under"):
        load_dataset(str(tmp_path / "site.toml"), None)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("folder", "fodler", "fodler"),
        ("[a-z]+)", "[a-z]+", "unterminated"),
        ("people = 2", "people = ", "line 1"),
        ("expected", "format_version = 9\nexpected", "Upgrade"),
        ("files", 'reader = "os"\nfiles', 'reader is "os"'),
        ("files", 'junk = "-1"\nfiles', "layouts.0.junk: .* array"),
        ("folder =", 'split = "test", folder =', "split: .* 'train', 'query' or 'gallery'"),
        ("expected", 'protocol = { trials = "10" }\nexpected', "protocol.trials: .* integer"),
        ("expected", "protocol = { trials = 0 }\nexpected", "at least one trial"),
        ("[[layouts]]\nfiles", "files", "layouts|files"),
    ],
)
def test_a_bad_card_is_explained(tmp_path, old, new, message):
    (tmp_path / "site.toml").write_text(CARD.replace(old, new))
    with pytest.raises(InputError, match=message):
        load_dataset(str(tmp_path / "site.toml"), None)


@pytest.mark.parametrize(
    ("name", "message"),
    [("market", "such as market1501"), ("viper@11", "expected 1 to 10"), ("market1501@1", "one fixed split")],
)
def test_a_bad_name_is_explained(root, name, message):
    with pytest.raises(InputError, match=message):
        load_dataset(name, root)
