from pathlib import Path

import pytest

from dldp_tf.ingest.records import Appearance, InputFile, Match
from dldp_tf.search.timeline import charts
from dldp_tf.search.verdicts import route
from dldp_tf.search.wording import offset_text


def seen(source, first, last, same_person=True):
    return Match(Appearance(source, time=first, first_time=first, last_time=last), 0.5, same_person)


def test_bars_span_their_share_of_the_video_and_never_cover_each_other():
    video = InputFile(Path("gate.mp4"), "video", duration=200)
    (chart,) = charts([seen(video, 20, 60), seen(video, 50, 100), seen(video, 150, 160)])
    bars = [(bar.rank, bar.left, bar.width, bar.row) for bar in chart.lanes["gate.mp4"]]
    assert bars == [(1, 10, 20, 0), (2, 25, 25, 1), (3, 75, 5, 0)]
    assert chart.ticks[:3] == [(0, "0:00"), (15, "0:30"), (30, "1:00")]


def test_the_route_goes_by_the_clock_and_leaves_out_other_people():
    gate, hall = InputFile(Path("a"), "video", "gate", 1000), InputFile(Path("b"), "video", "hall", 1050)
    matches = [seen(gate, 90, 95), seen(hall, 0, 9), seen(gate, 10, 20), seen(hall, 5, 6, same_person=False)]
    assert route([*matches, seen(InputFile(Path("c"), "video"), 0, 1)]) == [matches[2], matches[1], matches[0]]


@pytest.mark.parametrize(("seconds", "text"), [(0, "0:00.0"), (59.96, "1:00.0"), (3725.5, "1:02:05.5")])
def test_offsets_read_as_in_a_player(seconds, text):
    assert offset_text(seconds) == text
