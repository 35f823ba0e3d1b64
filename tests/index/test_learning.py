import dataclasses
import shutil

import numpy as np
import pytest

from dldp_tf import Index, similarity
from dldp_tf.index import learning
from dldp_tf.index.writer import writing
from dldp_tf.site.learning import learn_site
from tests.sites import MadeUpSite, crop_rows, everyone_everywhere, store

PEOPLE, CAMERAS = everyone_everywhere(40)
ROWS = len(PEOPLE)


@pytest.fixture
def world(model):
    return MadeUpSite.of(model, noise=0.5)


@pytest.fixture
def gallery(world):
    return world.pictures(PEOPLE, CAMERAS)


@pytest.fixture
def index(model, gallery, tmp_path):
    return store(tmp_path / "index", model, crop_rows(CAMERAS), gallery)


@pytest.fixture
def probe(world):
    return world.pictures([7], [0])


def scores(index, probe, **options):
    return {int(match.path.stem): match.score for match in index.search(probe, 9999, **options)}


def by_row(values, rows=range(ROWS)):
    return pytest.approx(dict(zip(rows, values.tolist(), strict=True)), abs=1e-4)


def count_learning(monkeypatch):
    calls, learn = [], learning.learn
    monkeypatch.setattr(learning, "learn", lambda sightings: calls.append(len(sightings)) or learn(sightings))
    return calls


def test_an_index_ranks_and_judges_as_a_site_in_memory_does(index, gallery, probe, monkeypatch):
    calls, site = count_learning(monkeypatch), learn_site(gallery, CAMERAS, threshold=index.model.card.threshold)
    assert scores(index, probe) == by_row(site.scores(probe)[0])
    same = {int(match.path.stem) for match in index.search(probe, ROWS, false_alarm_rate=0.2) if match.same_person}
    assert same == set(np.flatnonzero(site.chances(probe)[0] <= 0.2)) != set()
    assert not calls


def test_one_option_gives_the_plain_model(index, gallery, probe):
    assert scores(index, probe, site=False) == by_row(similarity(probe, gallery)[0])
    assert (index.results(probe).uses_site, index.results(probe, site=False).uses_site) == (True, False)


@pytest.mark.parametrize("damage", ["missing", "lessons", "block"])
def test_a_reader_makes_up_for_a_lost_site_and_a_writer_repairs_it(index, probe, damage, monkeypatch):
    expected, folder = scores(Index(index.folder), probe), index.folder / "site"
    if damage == "missing":
        shutil.rmtree(folder)
    else:
        next(folder.rglob("lessons.npz" if damage == "lessons" else "ids.npy")).write_bytes(b"PK\x03\x04 cut")
    before = sorted(index.folder.rglob("*"))
    assert scores(index, probe) == pytest.approx(expected)
    assert sorted(index.folder.rglob("*")) == before
    with writing(index.folder):
        calls = count_learning(monkeypatch)
    assert scores(Index(index.folder), probe) == pytest.approx(expected)
    assert calls == [ROWS]


def test_erasing_leaves_the_site_of_an_index_that_never_saw_the_person(index, gallery, probe, monkeypatch):
    monkeypatch.setattr(learning, "_DRIFT", 0.5)
    index.erase([match.appearance.key for match in index.search(probe, ROWS) if PEOPLE[int(match.path.stem)] == 7])
    kept = np.flatnonzero(PEOPLE != 7)
    assert scores(index, probe) == by_row(learn_site(gallery[kept], CAMERAS[kept]).scores(probe)[0], kept.tolist())
    assert len(list((index.folder / "site").iterdir())) == 2


def test_a_few_new_rows_are_placed_and_many_are_learned_from(index, model, world, monkeypatch):
    monkeypatch.setattr(learning, "_DRIFT", 0.05)
    calls = count_learning(monkeypatch)
    for step in range(9):
        store(index.folder, model, crop_rows([0, 1], ROWS + 2 * step), world.pictures([100 + step] * 2, [0, 1]))
        found = index.search(world.pictures([100 + step], [2]), 2)
        assert {int(match.path.stem) for match in found} == {ROWS + 2 * step, ROWS + 2 * step + 1}
    assert not calls
    assert len(list((index.folder / "site").iterdir())) == 3
    store(index.folder, model, crop_rows([0], 999), world.pictures([200], [0]))
    assert calls == [ROWS + 19]


def test_a_replaced_row_is_not_found_twice(index, model, world, probe, monkeypatch):
    calls = count_learning(monkeypatch)
    store(index.folder, model, crop_rows([0], 63), world.pictures([300], [0]))
    assert len(index.search(probe, 9999)) == ROWS
    assert scores(index, probe)[63] < 0.5 < scores(index, probe)[64]
    assert not calls


def test_a_reader_finds_rows_while_their_writer_is_still_at_work(index, model, world, monkeypatch):
    index.search(world.pictures([0], [0]))
    monkeypatch.setattr("dldp_tf.index.writer.update_site", lambda *_: None)
    store(index.folder, model, crop_rows([1], ROWS), world.pictures([500], [1]))
    assert int(index.search(world.pictures([500], [0]), 1)[0].path.stem) == ROWS


def test_another_camera_name_is_learned_from(index, monkeypatch):
    calls = count_learning(monkeypatch)
    with writing(index.folder) as writer, writer.changing() as database:
        database.put_source(dataclasses.replace(crop_rows([0])[0].source, camera="c1"), None)
        database.count_change()
    assert calls == [ROWS]


def test_compressed_blocks_rank_nearly_alike(model, gallery, probe, tmp_path, monkeypatch):
    monkeypatch.setattr(learning, "BLOCK_ROWS", 100)
    found = scores(store(tmp_path / "index", model, crop_rows(CAMERAS), gallery), probe)
    assert [found[row] for row in range(ROWS)] == pytest.approx(learn_site(gallery, CAMERAS).scores(probe)[0], abs=0.03)
