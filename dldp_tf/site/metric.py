"""Fits the site's space to pairs of rows that are probably one person: a metric, domains, and camera corrections."""

import dataclasses
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from dldp_tf.runtime.embeddings import unit_length
from dldp_tf.site.alignment import AffineMap, muting
from dldp_tf.site.evidence import Evidence, count_people, weigh_evidence
from dldp_tf.site.graph import Graph, neighbour_graph
from dldp_tf.site.neighbours import prototypes
from dldp_tf.site.sightings import Sightings
from dldp_tf.site.space import Space, memberships

Domains = Literal["prototype", "random", "none"]  # the last two are for comparison

_FEWEST_ROWS = 12
_SHRINKAGE = 1.0  # of the pairs' scatter towards a sphere
_PRIOR_PAIRS = 200
_SAME_CAMERA_WEIGHT = 0.05
_PEOPLE_PER_DOMAIN = 3
_MOST_DOMAINS = 32
_CENTRING = 0.3  # the share of a domain's mean that is taken away
_DOMAIN_PRIOR_ROWS = 20
_RIDGE = 2.0
_CORRECTION = 0.6


def fit_metric(vectors: np.ndarray, cameras: np.ndarray) -> AffineMap:
    """The linear part of the site's space, for unit vectors [N, D] and their cameras' numbers [N].

    Very few rows leave the vectors as they are.
    """
    if len(vectors) < _FEWEST_ROWS:
        return AffineMap(np.eye(vectors.shape[1], dtype=np.float32), np.zeros(vectors.shape[1], np.float32))
    sightings = _centred(Sightings.of(vectors, cameras.tolist()))
    evidence = weigh_evidence(sightings)
    matrix = _metric(
        vectors - vectors.mean(axis=0), sightings.cameras, neighbour_graph(sightings, evidence.sharing), evidence
    )
    return AffineMap(matrix, -vectors.mean(axis=0) @ matrix)


def fit_space(sightings: Sightings, camera_count: int, evidence: Evidence, domains: Domains) -> Space:
    cameras, mean = sightings.cameras, sightings.vectors.mean(axis=0)
    graph = neighbour_graph(_centred(sightings), evidence.sharing)
    metric = _metric(sightings.vectors - mean, cameras, graph, evidence)
    vectors = unit_length((sightings.vectors - mean) @ metric)
    centres = _prototypes(graph, vectors, domains)
    shifts = _shifts(vectors, cameras, camera_count, centres, evidence.sharing)
    space = Space(mean, metric, centres, shifts, np.zeros((camera_count + 1, *metric.shape), np.float32))
    corrections = _corrections(space(sightings.vectors, cameras), cameras, camera_count, graph)
    return dataclasses.replace(space, corrections=evidence.sharing * corrections)


def _centred(sightings: Sightings) -> Sightings:
    return dataclasses.replace(sightings, vectors=unit_length(sightings.vectors - sightings.vectors.mean(axis=0)))


def _metric(centred: np.ndarray, cameras: np.ndarray, graph: Graph, evidence: Evidence) -> np.ndarray:
    """Mutes what differs within pairs, and then the directions between the cameras' means."""
    first, second, trust = graph.pairs()
    weights = trust * np.where(cameras[first] == cameras[second], _SAME_CAMERA_WEIGHT, 1).astype(np.float32)
    links = csr_array((weights, (first, second)), (len(centred),) * 2)
    links += links.T
    values, axes = np.linalg.eigh(centred.T @ (links.sum(axis=1)[:, None] * centred - links @ centred))
    shrinkage = _SHRINKAGE + _PRIOR_PAIRS / (weights.sum() + 1e-3)
    scales = np.sqrt(shrinkage / (evidence.repeats * values.clip(0) / max(values.mean(), 1e-9) + shrinkage))
    matrix = ((axes * scales) @ axes.T).astype(np.float32)
    seen = np.unique(cameras)
    if len(seen) > 1:
        offsets = np.stack([centred[cameras == c].sum(axis=0) / np.sqrt(np.sum(cameras == c)) for c in seen]) @ matrix
        matrix = muting(matrix, offsets, evidence.sharing).astype(np.float32)
    return matrix


def _prototypes(graph: Graph, vectors: np.ndarray, domains: Domains) -> np.ndarray:
    """A domain of one person would have that person's own look taken away, so people are counted on the low side."""
    count = min(int(count_people(graph.blurred(vectors)) / _PEOPLE_PER_DOMAIN), _MOST_DOMAINS)
    averaged = graph.averaged(vectors)
    if domains == "none" or count < 2:
        return np.empty((0, averaged.shape[1]), np.float32)
    if domains == "random":
        groups = np.array_split(np.random.default_rng(0).permutation(len(averaged)), count)
        return np.stack([averaged[rows].mean(axis=0) for rows in groups])
    return prototypes(averaged, count)


def _shifts(
    vectors: np.ndarray, cameras: np.ndarray, camera_count: int, centres: np.ndarray, sharing: float
) -> np.ndarray:
    """Within a domain, what all have in common tells nobody apart, and each camera tints them in a way of its own."""
    shares = memberships(vectors, centres)
    means = shares.T @ vectors / shares.sum(axis=0)[:, None].clip(1e-6)
    shifts = np.repeat(_CENTRING * means[None], camera_count + 1, axis=0)
    for camera in np.unique(cameras):
        own = shares[cameras == camera]
        counts = own.sum(axis=0)[:, None]
        shifts[camera] += (
            sharing * (own.T @ vectors[cameras == camera] - counts * means) / (counts + _DOMAIN_PRIOR_ROWS)
        )
    return shifts


def _corrections(vectors: np.ndarray, cameras: np.ndarray, camera_count: int, graph: Graph) -> np.ndarray:
    """For each camera, a ridge regression from a row to the mean of its partners in other cameras."""
    first, second, trust = graph.pairs()
    links = csr_array((trust * (cameras[first] != cameras[second]), (first, second)), (len(vectors),) * 2)
    totals = links.sum(axis=1)[:, None]
    errors = (links @ vectors - totals * vectors) / (1 + totals)
    size = vectors.shape[1]
    corrections = np.zeros((camera_count + 1, size, size), np.float32)
    for camera in np.unique(cameras):
        rows = cameras == camera
        own = vectors[rows]
        scatter = (own * (totals[rows] / (1 + totals[rows]))).T @ own + _RIDGE * np.eye(size)
        corrections[camera] = _CORRECTION * np.linalg.solve(scatter, own.T @ errors[rows])
        corrections[-1] += rows.mean() * corrections[camera]
    return corrections
