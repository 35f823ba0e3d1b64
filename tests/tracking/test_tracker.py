import numpy as np
import pytest

from dldp_tf.data.boxes import Detections
from dldp_tf.tracking.looks import Candidates, Look
from dldp_tf.tracking.tracker import Tracker

CROP = np.zeros((8, 4, 3), np.uint8)


def track(frames, period=0.25, shifts=None, stirring=False):
    """Each frame lists (x, who, score) and perhaps a height, best first. Returns each {frame: x}, and the tracks."""
    tracker, ended = Tracker((5000, 500), min_score=0.5, lost_seconds=3), []
    for number, seen in enumerate(frames):
        seen = [(*one, 100)[:4] for one in seen]
        found = Detections.from_rows([[x, 200 - h, 0.4 * h, h, score] for x, _, score, h in seen])
        features = np.eye(4)[[who for _, who, *_ in seen]] * (found.scores >= 0.5)[:, None]
        tracker.follow_camera(np.array([shifts[number] if shifts else 0, 0]))
        ended += tracker.update(
            Look(
                number,
                number * period,
                (5000, 500),
                True,
                None,
                np.full((50, 500), stirring),
                Candidates(found, [CROP] * len(seen), features),
            )
        )
    ended = sorted(ended + tracker.finish(), key=lambda one: one.number)
    return [{row[0]: row[2] for row in one.sightings} for one in ended], ended


def test_appearance_keeps_two_people_apart_who_meet_and_turn_back():
    left = [100, 120, 140, 160, 180, 190, 170, 150, 130]
    paths, _ = track([[(x, 0, 1), (400 - x, 1, 1)] for x in left])
    assert [list(path.values()) for path in paths] == [left, [400 - x for x in left]]


def test_motion_keeps_twins_apart_who_cross():
    paths, _ = track([[(x, 0, 1), (410 - x, 0, 1)] for x in range(100, 320, 20)])
    assert list(paths[0].values()) == list(range(100, 320, 20))
    assert len(paths) == 2


def test_a_track_outlasts_a_short_gap_but_not_a_long_one():
    def walk(hidden):
        return [[] if step in hidden else [(20 * step, 0, 1)] for step in range(30)]

    assert len(track(walk(range(5, 13)))[0]) == 1
    assert len(track(walk(range(5, 20)))[0]) == 2


def test_doubtful_boxes_continue_a_track_but_start_none():
    paths, _ = track([[(20 * step, 0, 0.2 if 4 <= step < 7 else 0.9), (900, 1, 0.3)] for step in range(10)])
    assert [list(path) for path in paths] == [list(range(10))]


def test_false_alarms_are_dropped():
    assert track([[], [(100, 0, 0.99)], [], [], [], []])[0] == []
    assert track([[(100, 0, 0.9 if step % 4 == 0 else 0.2)] for step in range(20)])[0] == []


def test_one_sighting_counts_in_a_time_lapse():
    assert len(track([[], [(100, 0, 0.9)], [], [(900, 1, 0.9)]], period=10)[0]) == 2


def test_tracks_move_with_the_camera():
    shifts = [0, 0, 0, 300, -300, 300, 0]
    frames = [[(x, 0, 1), (x + 300, 0, 1)] for x in 100 + np.cumsum(shifts)]
    assert [len(path) for path in track(frames, shifts=shifts)[0]] == [7, 7]


def test_a_long_track_keeps_few_crops_from_all_along_it():
    _, (one,) = track([[(100 + step, 0, 1)] for step in range(1000)])
    frames = [crop.frame for crop in one.crops]
    assert 4 <= len(frames) <= 8
    assert np.diff([0, *frames, 1000]).max() <= 260


def test_a_track_that_fills_a_hole_in_another_is_joined_to_it():
    behind_a_sign = range(8, 16)
    (path,), (one,) = track([[(100 + 5 * step, 1 if step in behind_a_sign else 0, 1)] for step in range(40)])
    assert (one.number, list(path)) == (1, list(range(40)))
    assert len(one.crops) <= 8


def test_someone_else_who_comes_out_where_a_person_vanished_is_not_joined():
    paths, _ = track([[(100 + 5 * step, int(step >= 10), 1)] if step != 9 else [] for step in range(30)])
    assert [list(path) for path in paths] == [list(range(9)), list(range(10, 30))]


def test_lookalikes_side_by_side_are_not_joined():
    paths, _ = track([[(100 + 5 * step, 0, 1), (145 + 5 * step, 0, 1)][: 1 + (5 <= step < 10)] for step in range(30)])
    assert [len(path) for path in paths] == [30, 5]


def test_a_newcomer_does_not_take_the_track_of_one_who_left():
    leaving, coming = ([[(x, 0, 1)] for x in steps] for steps in (range(100, -1, -20), range(0, 101, 20)))
    assert len(track([*leaving, *[[]] * 9, *coming])[0]) == 2


@pytest.mark.parametrize(("looks", "tracks"), [(4, 1), (12, 2)])
def test_a_box_within_a_persons_counts_only_if_it_lasts(looks, tracks):
    frames = [[(100, 0, 1), (125, 1, 0.9, 60)][: 1 + (5 <= step < 5 + looks)] for step in range(30)]
    assert len(track(frames)[0]) == tracks


@pytest.mark.parametrize(
    ("height", "speed", "stirring", "kept"),
    [(35, 0, False, False), (35, 0, True, True), (35, 5, False, True), (80, 0, False, True)],
    ids=["a cone", "a head behind a counter", "a child", "someone who sits quite still"],
)
def test_only_what_is_short_and_never_moves_is_scenery(height, speed, stirring, kept):
    frames = [[(100 + 20 * step, 0, 1), (2000 + speed * step, 1, 0.9, height)] for step in range(20)]
    assert len(track(frames, stirring=stirring)[0]) == 1 + kept


def test_the_best_crop_is_not_of_two_people_in_one_box():
    frames = [[(x, 0, 1), (400 - x, 1, 1)] if abs(x - 200) > 15 else [(200, 0, 1, 115)] for x in range(100, 300, 10)]
    _, tracks = track(frames)
    assert [max(one.crops, key=lambda crop: crop.quality).box[3] for one in tracks] == [100, 100]


def test_a_runner_is_followed_though_no_two_boxes_overlap():
    assert [len(path) for path in track([[]] + [[(130 * step, 0, 1)] for step in range(6)], period=0.4)[0]] == [6]


def test_someone_who_walks_in_and_then_sits_half_hidden_for_long_is_kept():
    walk = [[(x, 0, 0.9)] for x in range(100, 200, 10)]
    (path,), _ = track([*walk, *[[(195, 0, 0.3)]] * 200, *walk[::-1]])
    assert len(path) == 220
