import numpy as np

from dldp_tf.data.boxes import Detections
from dldp_tf.tracking.attention import Lookout

STILL = np.zeros((10, 10), bool)


def plans(heights, period):
    """The search planned for each look, if it then finds one person of that height, or nobody."""
    attention, made = Lookout(min_score=0.5, lag=2), []
    for step, height in enumerate(heights):
        made.append(attention.plan(step * period, (1000, 1000), STILL))
        attention.expect(lambda height=height: Detections.from_rows([[0, 0, 20, height, 1]] if height else []), STILL)
    return made


def test_detail_is_spared_only_once_people_are_known_to_be_tall_and_never_for_long():
    assert [plan.shortest for plan in plans([0] * 12, 0.5)] == [0] * 12
    assert [plan.shortest for plan in plans([400] * 12, 0.5)] == [0, 0, 0, 400, 400, 400, 0, 400, 400, 400, 0, 400]


def test_one_short_person_is_remembered_for_ten_minutes():
    shortest = [plan.shortest for plan in plans([400] * 10 + [60] + [400] * 700, 1)]
    assert (set(shortest[13:614]), set(shortest[614:])) == ({0, 60}, {0, 400})


def test_the_whole_frame_is_searched_every_thirty_seconds():
    made = plans([250] * 70, 1)
    assert [step for step, plan in enumerate(made) if plan.wanted is None] == [0, 1, 2, 32, 62]
    assert np.argwhere(made[10].wanted).tolist() == [[0, 0], [1, 0], [2, 0]]
