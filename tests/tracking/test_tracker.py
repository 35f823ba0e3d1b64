import numpy as np

from dldp_tf.detection.boxes import Detections
from dldp_tf.tracking.looks import Look, People
from dldp_tf.tracking.tracker import Tracker

CROP = np.zeros((8, 4, 3), np.uint8)


def track(frames, period=0.25, shifts=None):
    """Each frame lists (x, who, score), best first. Returns each track's {frame: x}, and the tracks."""
    tracker, ended = Tracker((5000, 500), min_score=0.5, lost_seconds=3), []
    for number, seen in enumerate(frames):
        found = Detections.from_rows([[x, 100, 40, 100, score] for x, _, score in seen])
        features = np.eye(4)[[who for _, who, _ in seen]] * (found.scores >= 0.5)[:, None]
        tracker.follow_camera(np.array([shifts[number] if shifts else 0, 0]))
        ended += tracker.update(
            Look(number, number * period, (5000, 500), True, None, People(found, [CROP] * len(seen), features))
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
