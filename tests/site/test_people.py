import itertools

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from dldp_tf.runtime.embeddings import unit_length
from dldp_tf.site import people as grouping
from dldp_tf.site.people import Crowd, group_people, place_newcomers, sharing_a_frame

NO_SPANS = np.empty((0, 4))


def planted(people, *, cameras=3, noise=0.5, spans=NO_SPANS):
    random = np.random.default_rng(0)
    looks, tints = random.normal(size=(people.max() + 1, 64)), 0.3 * random.normal(size=(cameras, 64))
    seen_by = np.arange(len(people)) % cameras
    vectors = unit_length(looks[people] + tints[seen_by] + noise * random.normal(size=(len(people), 64)))
    return Crowd(vectors.astype(np.float32), seen_by, sharing_a_frame(spans, len(people)))


@pytest.mark.parametrize(("count", "visits"), [(1, 1), (1, 9), (3, 3), (2, 40), (60, 3), (20, 15), (5, 1), (200, 1)])
def test_planted_people_are_found_with_no_cutoff_given(count, visits):
    people = np.arange(count * visits) // visits
    assert adjusted_rand_score(people, group_people(planted(people))) > 0.95


def test_sharing_a_frame_agrees_with_comparing_every_pair():
    random = np.random.default_rng(1)
    firsts = random.integers(30, size=80)
    spans = np.column_stack([np.arange(80), random.integers(4, size=80), firsts, firsts + random.integers(4, size=80)])
    together = sharing_a_frame(spans, 80).toarray()
    for a, b in itertools.combinations(spans, 2):
        assert (together[a[0], b[0]] or together[b[0], a[0]]) == (a[1] == b[1] and a[2] <= b[3] and b[2] <= a[3])


@pytest.mark.parametrize("in_blocks", [False, True])
def test_twins_who_share_a_frame_are_two_people(monkeypatch, in_blocks):
    if in_blocks:
        monkeypatch.setattr(grouping, "WHOLE_ROWS", 50)
        monkeypatch.setattr(grouping, "_BLOCK_ROWS", 60)
    people = np.arange(240) // 6
    twins = np.array([[row, row // 6, 0, 1] for row in range(120) if row % 6 < 2])
    found = group_people(planted(people, spans=twins))
    assert (found[:120:6] != found[1:120:6]).all()
    assert adjusted_rand_score(people[120:], found[120:]) > 0.95


def test_copies_of_one_picture_fit_in_blocks(monkeypatch):
    monkeypatch.setattr(grouping, "WHOLE_ROWS", 50)
    monkeypatch.setattr(grouping, "_BLOCK_ROWS", 70)
    assert len(set(group_people(planted(np.zeros(200, int), cameras=1, noise=0)))) == 1


def test_what_is_fixed_is_obeyed():
    people, fixed = np.arange(60) // 6, np.full(60, -1)
    fixed[[0, 6]], fixed[12], fixed[13] = 7, 8, 9
    found = group_people(planted(people), fixed)
    assert found[0] == found[6] and found[12] != found[13]


def test_newcomers_join_their_person_or_start_one_and_move_nobody():
    people = np.concatenate([np.arange(90) // 3, [4, 17, 30, 30, 30, 31]])
    known = np.where(np.arange(96) < 90, people, -1)
    known[0] = 99  # Right or wrong, it stays apart.
    found = place_newcomers(planted(people), known)
    assert adjusted_rand_score(np.concatenate([[99], people[1:]]), found) == 1
