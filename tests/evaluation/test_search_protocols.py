from pathlib import Path

import numpy as np
import pytest

from dldp_tf.data.boxes import Detections
from dldp_tf.data.dataset import Sample
from dldp_tf.data.scenes import SceneCrop
from dldp_tf.evaluation.search_protocols import Found, ListedSearch, prw_later, prw_original
from dldp_tf.metrics.ranking import score_query

BOX = (0, 0, 100, 200)
ELSEWHERE = (500, 0, 100, 200)


def shifted(x):
    """Its IoU with BOX is (100 - x) / (100 + x)."""
    return (x, 0, 100, 200)


def detected(**scenes):
    """Each scene's detections as (box, similarity to the query); the detector's score is that too."""
    rows = [Detections.from_rows([[*box, score] for box, score in each]) for each in scenes.values()]
    return Found([Path(name) for name in scenes], rows)


def truth(scene, person="p", box=BOX):
    return Sample(SceneCrop.at(Path(scene), box), person, scene[1])


def outcome(search, found, kept=None):
    """Step AP, trapezoid AP and the first hit's rank."""
    verdicts = search.judge(found, np.ones(len(found), bool) if kept is None else kept, found.scores)
    wrong = np.sort(np.repeat(found.scores, verdicts.times_wrong))
    return score_query(found.scores[verdicts.right], wrong, verdicts.matches)[:3]


def test_listed_scenes_on_paper():
    found = detected(
        s1=[(BOX, 0.7), (shifted(20), 0.9)],  # The more similar one is the hit, and the exact one is wrong.
        s2=[(shifted(40), 0.8)],  # IoU 0.43: wrong, and the person is missed.
        s3=[(BOX, 0.6)],
        s4=[(BOX, 1.0)],  # not listed
    )
    search = ListedSearch(truth("s0"), np.array([0, 1, 2]), [truth(scene).picture for scene in ("s1", "s2", "s3")])
    # H x x H, with three matches
    assert outcome(search, found) == pytest.approx(((1 + 2 / 4) / 3, (1 + (1 / 3 + 2 / 4) / 2) / 3, 1))


@pytest.mark.parametrize(("width", "hit"), [(7, True), (6.6, False)])
def test_a_small_box_needs_less_overlap(width, hit):
    # 15x30 needs 0.45; the detection's IoU is its width over 15.
    search = ListedSearch(truth("s0"), np.array([0]), [truth("s1", box=(0, 0, 15, 30)).picture])
    assert outcome(search, detected(s1=[((0, 0, width, 30), 1)])) == ((1, 1, 1) if hit else (0, 0, np.inf))


def test_a_scene_listed_twice_counts_twice():
    search = ListedSearch(truth("s0"), np.array([0, 0]), [truth("s1").picture] * 2)
    # x x H H
    assert outcome(search, detected(s1=[(BOX, 0.5), (ELSEWHERE, 0.6)]))[0] == pytest.approx((1 / 3 + 2 / 4) / 2)


PRW_FOUND = detected(
    c1_own=[(BOX, 1.0)],
    c1_next=[(BOX, 0.95), (ELSEWHERE, 0.9)],  # the person in the query's camera; someone without an identity
    c2_double=[(shifted(20), 0.85), (BOX, 0.7)],
    c2_loose=[(shifted(40), 0.8), (shifted(60), 0.75)],  # IoU 0.43 and 0.25
    c3_faint=[(BOX, 0.1)],
    c3_empty=[],
)
PRW_TRUTHS = [*(truth(str(scene)) for scene in PRW_FOUND.scenes), truth("c1_next", None, ELSEWHERE)]


def test_prw_original_on_paper():
    (search,) = prw_original([truth("c1_own")], PRW_TRUTHS, PRW_FOUND)
    # j j j j j x H H, with four matches in other cameras
    assert outcome(search, PRW_FOUND) == pytest.approx(((1 / 2 + 2 / 3) / 4, (1 / 4 + 7 / 12) / 4, 2))
    # Six boxes in six frames: both hits go, and the second box on the person does not take over.
    kept = PRW_FOUND.best(per_scene=1)
    assert kept.sum() == 6
    assert outcome(search, PRW_FOUND, kept) == (0, 0, np.inf)


def test_prw_original_counts_edge_pixels():
    found = detected(c2=[((0, 0, 4, 10), 1)])  # IoU 4/9, or 5/10 with both edges
    (search,) = prw_original([truth("c1")], [truth("c2", box=(0, 0, 9, 10))], found)
    assert outcome(search, found) == (1, 1, 1)


def test_prw_later_on_paper():
    (search,) = prw_later([truth("c1_own")], PRW_TRUTHS, PRW_FOUND, cross_camera=False)
    # H x H x x x H, with five matches
    assert outcome(search, PRW_FOUND)[0] == pytest.approx((1 + 2 / 3 + 3 / 7) / 5)
    (search,) = prw_later([truth("c1_own")], PRW_TRUTHS, PRW_FOUND, cross_camera=True)
    # H x x x H, with four
    assert outcome(search, PRW_FOUND)[0] == pytest.approx((1 + 2 / 5) / 4)
