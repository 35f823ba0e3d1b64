import json
import shutil

import pytest

from dldp_tf import InputError
from dldp_tf.data.overlaps import refuse_overlap, refuse_shared_people, source_record
from dldp_tf.data.sources import load_dataset
from dldp_tf.data.tables import write_table
from tests import layouts


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    for name in layouts.MAKERS:
        layouts.make_layout(name, root)
    return lambda name: load_dataset(name, root)


def check(trained, tested):
    refuse_overlap([json.loads(json.dumps(source_record(trained)))], tested)


@pytest.mark.parametrize(
    ("trained", "allowed", "refused"),
    [
        ("market1501", "market1501", "prw"),
        ("market1501", "viper", "mars"),
        ("market1501", "cuhk_sysu", "market1501_val"),
        ("market1501_val", "market1501_val", "prw_camera6"),
        ("prw", "prw", "market1501"),
        ("viper@1", "viper@1", "viper@2"),
        ("viper", "grid", "viper"),
        ("cuhk02", "cuhk03", "cuhk01"),
        ("cuhk02_without_p1", "cuhk01", "cuhk02"),
        ("cuhk03", "cuhk01", "cuhk03_np_labeled"),
        ("cuhk03_np_detected", "cuhk03_np_labeled", "cuhk03"),
        ("prid2011", "ilids_vid", "prid2011_video"),
        ("ilids", "prid2011_video", "ilids_vid"),
    ],
)
def test_overlap_is_judged_by_set_and_split(load, trained, allowed, refused):
    check(load(trained), load(allowed))
    with pytest.raises(InputError, match=f"learned from {trained} .* cannot be tested on {refused}"):
        check(load(trained), load(refused))


def test_a_benchmark_is_known_again_in_a_table(load, tmp_path):
    write_table(tmp_path / "mine.csv", load("viper").samples)
    with pytest.raises(InputError, match="is one of its pictures"):
        check(load("viper"), load(str(tmp_path / "mine.csv")))


def test_users_sets_are_known_by_content_and_not_by_name(load, tmp_path):
    for site in ("first", "second"):
        for person in ("Alice", "Bob"):
            layouts.save(tmp_path / site / "people" / person / "1.jpg", (site, person))
    shutil.copytree(tmp_path / "first/people", tmp_path / "moved")
    trained = load(str(tmp_path / "first/people"))
    assert "Alice" not in (record := json.dumps(source_record(trained)))
    assert str(tmp_path) not in record
    check(trained, load(str(tmp_path / "second/people")))
    with pytest.raises(InputError, match="cannot be tested on moved"):
        check(trained, load(str(tmp_path / "moved")))


def test_unlabelled_pictures_count(load, tmp_path):
    rows = [f"{sample.picture},{sample.camera}" for sample in load("ward").samples]
    (tmp_path / "site.csv").write_text("\n".join(["path,camera", *rows]))
    with pytest.raises(InputError, match="is one of its pictures"):
        check(load(str(tmp_path / "site.csv")), load("ward"))


@pytest.mark.parametrize("names", [("cuhk01", "cuhk02"), ("cuhk03_detected", "cuhk03_labeled")])
def test_one_person_never_gets_two_training_labels(load, names):
    refuse_shared_people([load(name) for name in (names[0], "3dpes", "sarc3d")])
    with pytest.raises(InputError, match="the same people"):
        refuse_shared_people([load(name) for name in names])
