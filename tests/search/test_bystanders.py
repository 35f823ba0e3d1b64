"""Blurring where people overlap, with a detector that errs as real ones do there."""

import numpy as np
import pytest
from PIL import Image

from dldp_tf.data.boxes import Detections, corners, covered_share, from_corners
from dldp_tf.data.rendered.people import cast, draw_street
from dldp_tf.search.blurring import blurred_frame, others_in, survey
from dldp_tf.search.bystanders import Look, bystanders
from tests.search.test_clips import detail_kept

RATE, WIDTH, HEIGHT = 5, 44, 120


class Shot:
    def __init__(self, number, pixels):
        self.number, self.time, self.pixels = number, number / RATE, pixels


class Listed:
    min_score, looks_up = 0.5, True

    def __init__(self, rows):
        self.rows = rows

    def candidates(self, _, number):
        return Detections.from_rows(self.rows[number])


def walk(*places, top):
    """A box for each frame, from pairs of a frame and the left edge."""
    frames, lefts = zip(*places, strict=True)
    return np.array([[round(x), top, WIDTH, HEIGHT] for x in np.interp(range(frames[-1] + 1), frames, lefts)], float)


def filmed(*walks):
    """Later walks are in front."""
    street, figures = draw_street(np.random.default_rng(0), (480, 270), horizon=0.4), cast(len(walks), 0)
    bodies = [figure.draw("left", 0).resize((WIDTH, HEIGHT), Image.Resampling.BOX) for figure in figures]
    shots = []
    for number, boxes in enumerate(zip(*walks, strict=True)):
        scene = street.copy()
        for body, box in zip(bodies, boxes, strict=True):
            scene.paste(body, (int(box[0]), int(box[1])), body)
        shots.append(Shot(number, np.asarray(scene)))
    return shots


def heads_kept(shots, found, outlines, *walks):
    """The detail that is left of each walk's head [walks, frames]."""
    around = survey(shots, Listed(found))
    others = others_in(shots, around, outlines)
    shown = [
        np.asarray(blurred_frame(Image.fromarray(shot.pixels), shot.time, box, around, others))
        for shot, box in zip(shots, outlines, strict=True)
    ]
    heads = np.array(walks) * [1, 1, 0.6, 0.18] + [0.2 * WIDTH, 0, 0, 0]
    return np.array([[detail_kept(a, b.pixels, c) for a, b, c in zip(shown, shots, row, strict=True)] for row in heads])


@pytest.mark.parametrize("frames", [slice(None), slice(14), slice(24, None)], ids=["whole", "going in", "coming out"])
def test_a_head_is_blurred_while_one_box_holds_both_people(frames):
    subject = walk((0, 60), (10, 200), (27, 200), (39, 340), top=120)[frames]
    other = walk((0, 380), (10, 216), (27, 216), (39, 60), top=102)[frames]
    merged = covered_share(other, subject).diagonal() > 0.4
    sides = np.array([corners(subject), corners(other)])
    both = from_corners(np.hstack([sides.min(axis=0)[:, :2], sides.max(axis=0)[:, 2:]]))
    outlines = np.where(merged[:, None], both, subject)
    found = [[[*a, 1]] if one else [[*a, 1], [*b, 1]] for a, b, one in zip(outlines, other, merged, strict=True)]
    own, others = heads_kept(filmed(other, subject), found, outlines, subject, other)
    assert merged.sum() >= 4
    assert others.max() < 0.3
    assert own[np.abs(subject - other)[:, 0] > 2 * WIDTH].min() > 0.9


def test_a_second_box_on_the_subject_and_scenery_leaves_them_sharp():
    subject = walk((0, 20), (12, 200), (22, 200), (34, 400), top=120)
    found = [[[*box, 1], *([[216, 122, 56, HEIGHT, 1]] if box[0] == 200 else [])] for box in subject]
    assert heads_kept(filmed(subject), found, subject, subject).min() > 0.9


@pytest.mark.parametrize(
    "places",
    [[(0, 222), (34, 222)], [(0, 42), (8, 222), (30, 222), (34, 122)], [(0, 420), (8, 222), (30, 222), (34, 320)]],
    ids=["standing still", "walking along", "meeting for long"],
)
def test_a_real_person_under_such_a_box_is_blurred(places):
    subject, other = walk((0, 20), (8, 200), (30, 200), (34, 100), top=120), walk(*places, top=124)
    found = [[[*a, 1], [*b, 1]] for a, b in zip(subject, other, strict=True)]
    assert heads_kept(filmed(subject, other), found, subject, other).max() < 0.3


def test_someone_lost_beside_the_subject_is_not_sought_in_their_box():
    subject, other = walk((0, 200), (9, 200), top=120), walk((0, 300), (4, 240), top=120)
    people = [Detections.from_rows([[*box, 1] for box in (subject[n], *other[n : n + 1])]) for n in range(10)]
    looks = [Look(n / RATE, subject[n], people[n]) for n in range(10)]
    others = bystanders(looks, [np.ones((270, 480), bool)] * 10)
    assert [len(found) for found in others] == [1] * 5 + [0] * 5


def test_a_neighbour_who_comes_out_is_not_taken_for_the_one_who_goes_in():
    subject = walk((0, 358), (4, 198), top=120)
    other, neighbour = (walk((0, left), (4, left), top=110) for left in (196, 236))
    found = [[[*box, 1], [*other[0], 1]] for box in subject[:-1]] + [[[*subject[-1], 1], [*neighbour[0], 1]]]
    assert heads_kept(filmed(other, neighbour, subject), found, subject, other).max() < 0.3
