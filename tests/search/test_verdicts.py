import dataclasses
from pathlib import Path

import numpy as np
import pytest

from dldp_tf import Embeddings, InputError
from dldp_tf.ingest.records import Appearance, Findings, InputFile, Match
from dldp_tf.search import files
from dldp_tf.search.ranking import RankingSettings
from dldp_tf.search.verdicts import Judge, Query, in_view_together, route
from dldp_tf.site.learning import learn_site
from tests.galleries import model_like, threshold_at
from tests.sites import MadeUpSite, crop_rows, everyone_everywhere, store

PEOPLE, CAMERAS = everyone_everywhere(40)
GATE = InputFile(Path("/footage/gate.mp4"), "video", "c0", 2e9, digest=b"gate")


def track(number, first, last, source=GATE):
    return Appearance(source, (number, 0, 10, 30), 1, first, first, last, number)


@pytest.fixture(scope="module")
def world(model):
    return MadeUpSite.of(model, noise=0.4, tint=0.4)


@pytest.fixture(scope="module")
def gallery(world):
    """After the crops come three tracks of lookalikes, the first two of them in view together."""
    return Embeddings.concatenate([world.pictures(PEOPLE, CAMERAS), world.pictures([7] * 3, [0] * 3)])


@pytest.fixture(scope="module")
def index(model, gallery, tmp_path_factory):
    rows = [*crop_rows(CAMERAS), track(1, 0, 10), track(2, 5, 20), track(3, 30, 40)]
    return store(tmp_path_factory.mktemp("verdicts") / "index", model, rows, gallery)


@pytest.mark.parametrize("site", [True, False])
def test_a_filter_only_removes_rows(index, world, gallery, site):
    later = {"since": "2033-05-18T03:33:35+00:00"}  # 15 s into the video
    for probe in (world.pictures([7], [1]), world.pictures([900], [1]), gallery[len(PEOPLE)]):
        for rate in (0.01, 0.3):
            options = {"site": site, "false_alarm_rate": rate}
            everything = {match.appearance.key: match for match in index.search(probe, 999, **options)}
            for filters in ({"camera": "c1"}, later, {}):
                some = index.search(probe, 20, **filters, **options)
                assert some
                assert some == [everything[match.appearance.key] for match in some]


def test_the_plain_threshold_goes_by_the_whole_index(index, model, world, tmp_path):
    threshold = threshold_at(model, 0)
    for expert in threshold["experts"]:
        expert["scale"] = 0.06
    judge = type(index)(index.folder, model_like(model, tmp_path / "judge", threshold=threshold))
    probe = world.pictures([900], [1])
    passed = {m.appearance.key for m in judge.search(probe, 999, site=False) if m.same_person}
    within = judge.search(probe, 999, camera="c1", site=False)
    assert [m.same_person for m in within] == [m.appearance.key in passed for m in within]
    assert 0 < sum(m.same_person for m in within) < len(within)


def test_of_two_tracks_in_view_together_only_the_better_is_the_person(index, gallery):
    results = index.results(gallery[len(PEOPLE)], 30)
    assert {m.appearance.track: m.same_person for m in results.matches if m.appearance.track} == {
        1: True,
        2: False,
        3: True,
    }
    assert [m.appearance.track for m in results.route if m.appearance.track] == [1, 3]


def test_the_user_overrules_the_scores(index, gallery):
    probe = gallery[len(PEOPLE)]
    keys = {m.appearance.track: m.appearance.key for m in index.search(probe, 30)}
    for choice in ({"confirmed": [keys[2]]}, {"rejected": [keys[1]]}):
        assert [m.appearance.track for m in index.results(probe, 30, **choice).route if m.appearance.track] == [2, 3]
    assert keys[1] not in [m.appearance.key for m in index.search(probe, 30, rejected=[keys[1]])]
    assert [m.appearance.key for m in index.results(None, 1, camera="c1", confirmed=[keys[3]]).confirmed] == [keys[3]]
    with pytest.raises(InputError, match="no longer in the index"):
        index.search(probe, confirmed=["0-1"])


def test_a_confirmed_track_weighs_as_one_picture(index, world, gallery):
    key = index.search(gallery[-1], 1)[0].appearance.key
    picture = world.pictures([3], [0])
    expected = index.search(Embeddings.concatenate([picture, gallery[-1]]), 20)
    assert [m.score for m in index.search(picture, 20, confirmed=[key])] == pytest.approx(
        [m.score for m in expected], abs=1e-4
    )


def test_a_route_without_verdicts_is_still_one_person():
    matches = [Match(track(1, 0, 10), 0.5, None), Match(track(2, 5, 20), 0.9, None), Match(track(3, 21, 22), 0.4, None)]
    assert route(matches) == matches[1:]


@pytest.mark.parametrize(
    ("changes", "together"),
    [
        ({}, True),
        ({"camera": "c1"}, False),
        ({"digest": b"gate"}, False),
        ({"start": 2e9 + 69}, False),
        ({"start": None}, False),
    ],
)
def test_a_track_that_runs_into_the_next_segment_meets_those_in_it(changes, together):
    following = dataclasses.replace(
        InputFile(Path("/footage/next.mp4"), "video", "c0", 2e9 + 60, digest=b"next"), **changes
    )
    assert in_view_together(track(1, 50, 70), track(1, 0, 9, following)) == together


def test_files_are_ranked_as_their_index_would_be(model, world, gallery, monkeypatch):
    monkeypatch.setattr(files, "_SPARE_ROWS", 100)
    rows, probe = [dataclasses.replace(seen, crops=(b"",)) for seen in crop_rows(CAMERAS)], world.pictures([3], [0])
    batches = [Findings([], rows[start : start + 60], gallery[start : start + 60]) for start in range(0, len(rows), 60)]
    matches = files.shortlist_of(batches, probe, model, RankingSettings()).matches
    expected = learn_site(gallery[: len(rows)], CAMERAS).scores(probe)[0]
    assert [int(match.path.stem) for match in matches] == np.argsort(-expected)[:10].tolist()


def test_more_pictures_of_a_stranger_bring_no_more_false_alarms(world):
    threshold, gallery = (
        {"experts": [{"location": 0.0, "scale": 0.1}]},
        world.pictures(PEOPLE, CAMERAS).embeddings[:, 0],
    )

    def alarms(count):
        queries = [Query.of(world.pictures([person] * count, np.arange(count) % 3)) for person in range(500, 700)]
        chances = [Judge.plain(query, threshold, 40, None).chances(gallery).min() for query in queries]
        return np.mean(np.less(chances, 0.05))

    assert 0 < alarms(6) <= alarms(1)
