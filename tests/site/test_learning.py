import numpy as np
import pytest

from dldp_tf import similarity
from dldp_tf.site import learning, neighbours
from dldp_tf.site.graph import neighbour_graph
from dldp_tf.site.learning import learn_site
from dldp_tf.site.metric import fit_metric
from dldp_tf.site.sightings import Sightings, common_vectors
from tests.sites import MadeUpSite, everyone_everywhere, mean_precision


def plain_and_learned(world, people, cameras, query_cameras):
    gallery, (sought, first) = world.pictures(people, cameras), np.unique(people, return_index=True)
    probes, right = world.pictures(sought, query_cameras(cameras[first])), sought[:, None] == people
    scores = learn_site(gallery, cameras).scores(probes)
    return mean_precision(similarity(probes, gallery), right), mean_precision(scores, right)


def test_a_site_finds_people_across_cameras_far_better():
    plain, learned = plain_and_learned(MadeUpSite(), *everyone_everywhere(80), lambda own: own)
    assert plain < 0.6 < 0.9 < learned


def test_a_large_site_learns_as_well_from_cells_and_a_sample(monkeypatch):
    for module in (learning, neighbours):
        monkeypatch.setattr(module, "EXACT_ROWS", 300)
    monkeypatch.setattr(neighbours, "_CELL_ROWS", 40)
    assert plain_and_learned(MadeUpSite(), *everyone_everywhere(80), lambda own: own)[1] > 0.9


@pytest.mark.parametrize(
    ("people", "cameras"),
    [
        pytest.param(*everyone_everywhere(60, cameras=1), id="one camera"),
        pytest.param(*everyone_everywhere(3, each=20), id="three people"),
        pytest.param(*everyone_everywhere(20), id="twenty people"),
        pytest.param(np.arange(300), np.arange(300) % 3, id="one picture each"),
        pytest.param(np.arange(360) // 4, np.arange(360) // 120, id="cameras that share nobody"),
        pytest.param(np.arange(600) // 6, np.arange(600) * 7 % 100, id="a hundred cameras"),
    ],
)
def test_learning_does_no_harm(people, cameras):
    plain, learned = plain_and_learned(MadeUpSite(tint=0.5), people, cameras, lambda own: own)
    assert learned > plain - 0.02


def test_a_small_gallery_is_left_to_the_plain_model():
    world = MadeUpSite()
    gallery, probes = world.pictures(*everyone_everywhere(5)), world.pictures([0, 1], [0, 0])
    assert (learn_site(gallery).scores(probes) == similarity(probes, gallery)).all()


def test_a_gallerys_own_picture_scores_one_and_passes():
    people, cameras = everyone_everywhere(30)
    site = learn_site(gallery := MadeUpSite().pictures(people, cameras), cameras)
    assert np.diag(site.scores(gallery)) == pytest.approx(1, abs=1e-5)
    assert not np.diag(site.chances(gallery)).any()


@pytest.mark.parametrize("cameras", [1, 3])
def test_absent_people_are_seldom_confirmed_and_present_ones_mostly(cameras):
    world, (people, seen_by) = MadeUpSite(noise=0.5), everyone_everywhere(60, cameras)
    site = learn_site(world.pictures(people, seen_by), seen_by)
    absent = site.chances(world.pictures(np.arange(1000, 2000), np.arange(1000) % cameras)).min(axis=1)
    present = site.chances(world.pictures(np.arange(60), np.arange(60) % cameras)) <= 0.05
    assert (absent <= 0.05).mean() < 0.07
    assert present[np.arange(60)[:, None] == people].mean() > 0.5


def test_rows_that_share_a_frame_are_never_neighbours():
    vectors = common_vectors(MadeUpSite(noise=0.1).pictures(np.arange(200) // 4, np.zeros(200, int)).embeddings)
    spans = np.array([(row // 2, 0, 5) for row in range(200)])
    first, second, trust = neighbour_graph(Sightings.of(vectors, spans=spans), 0).pairs()
    assert not (first // 2 == second // 2).any()
    assert ((first // 4 == second // 4) & (trust > 0.9)).sum() == 400


def test_the_nearest_rows_are_those_of_a_full_sort():
    rng = np.random.default_rng(0)
    vectors, cameras = common_vectors(rng.normal(size=(90, 1, 8)).astype(np.float32)), rng.integers(3, size=90)
    cosines = vectors @ vectors.T - 0.2 * (cameras[:, None] == cameras) - 9 * np.eye(90)
    assert (neighbours.mutual_search(vectors, cameras, 0.2, 5)[0] == np.argsort(-cosines)[:, :5]).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("rows", "distinct", "cameras"), [(1, 1, 1), (13, 13, 13), (60, 1, 3), (60, 2, 60)])
def test_copies_and_lone_rows_give_finite_numbers(rows, distinct, cameras):
    gallery = MadeUpSite().pictures(np.arange(distinct), [0] * distinct)[np.arange(rows) % distinct]
    seen_by, vectors = np.arange(rows) % cameras, common_vectors(gallery.embeddings)
    assert np.isfinite(fit_metric(vectors, seen_by)(vectors)).all()
    assert np.diag(learn_site(gallery, seen_by).scores(gallery)) == pytest.approx(1, abs=1e-4)
