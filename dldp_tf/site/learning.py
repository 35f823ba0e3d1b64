"""Learns a site from a gallery's own vectors, cameras and times, with no labels."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dldp_tf.runtime.embeddings import Embeddings, similarity
from dldp_tf.site.calibration import Calibration, calibrate, cohort_rows
from dldp_tf.site.neighbours import EXACT_ROWS, nearest, spread_rows
from dldp_tf.site.probes import GUIDES, Probes, place
from dldp_tf.site.sightings import Sightings, common_vectors
from dldp_tf.site.space import Space
from dldp_tf.site.threshold import plain_chances

if TYPE_CHECKING:
    from dldp_tf.site.metric import Domains

FEWEST_ROWS = 50
_SEEDS, _GROUP_ROWS = 1666, 12


@dataclasses.dataclass(frozen=True, eq=False)
class Lessons:
    """All that a site holds besides its rows' vectors."""

    space: Space
    calibration: Calibration
    repeats: float  # see `Evidence`
    sharing: float


@dataclasses.dataclass(frozen=True, eq=False)
class Site:
    """A gallery in memory, ranked and judged as `search` does."""

    gallery: Embeddings
    vectors: np.ndarray  # [N, D], unit length: one for each row, to compare with each other
    lessons: Lessons | None  # None where there is too little to learn from, and the plain model judges
    threshold: dict[str, Any] | None = None

    def scores(self, probes: Embeddings) -> np.ndarray:
        """Cosines [probes, gallery]."""
        return self.place(probes).vectors @ self.vectors.T if self.lessons else similarity(probes, self.gallery)

    def chances(self, probes: Embeddings) -> np.ndarray | None:
        """[probes, gallery]: the share of searches for an absent person in which a stranger would match so well.

        A row is the same person if this is at most the rate of false alarms. None if nothing is calibrated.
        """
        if self.lessons:
            return self.lessons.calibration.chances(self.place(probes), self.vectors, self.threshold)
        scores = self.scores(probes)
        return plain_chances(self.threshold, scores, probes.domain, len(self.gallery), scores)

    def place(self, probes: Embeddings) -> Probes:
        assert self.lessons
        entries = self.lessons.space(common_vectors(probes.embeddings))
        rows, cosines = nearest(entries, self._entries, GUIDES)
        return place(entries, cosines, self.vectors[rows])

    @functools.cached_property
    def _entries(self) -> np.ndarray:
        assert self.lessons
        return self.lessons.space(common_vectors(self.gallery.embeddings))


def learn_site(
    gallery: Embeddings,
    cameras: Sequence[Any] | None = None,
    spans: np.ndarray | None = None,
    threshold: dict[str, Any] | None = None,
    **ablations: Any,
) -> Site:
    """Learns what an index would.

    Args:
        gallery: One row for each appearance.
        cameras: Each row's camera, by any name or None.
        spans: [N, 3]: the number of each row's video or scene, and its first and last second there.
        threshold: The model card's. It has a part in verdicts, and gives them where there is too little to learn.
        ablations: See `learn`.

    >>> model = dldp_tf.load()
    >>> gallery = model.embed_folder("crops")
    >>> site = learn_site(gallery, [path.split("_")[1] for path in gallery.paths])
    >>> site.scores(model.embed("person.jpg")).shape
    (1, 12)
    """
    sightings = Sightings.of(common_vectors(gallery.embeddings), cameras, spans)
    lessons, vectors = learn(sightings, **ablations) or (None, sightings.vectors)
    return Site(gallery, vectors, lessons, threshold)


def learn(
    sightings: Sightings, *, domains: "Domains" = "prototype", averaging: bool = True
) -> tuple[Lessons, np.ndarray] | None:
    """What was learned and each row's site vector, or None if there is too little to learn from.

    `domains` and `averaging` take steps out, to measure what they add.
    """
    if len(sightings) < FEWEST_ROWS:
        return None
    from dldp_tf.site.evidence import count_people, weigh_evidence  # SciPy is slow to import.
    from dldp_tf.site.metric import fit_space

    sample = sightings[_fitting_rows(sightings.vectors)]
    evidence = weigh_evidence(sample)
    space = fit_space(sample, int(sightings.cameras.max()) + 1, evidence, domains)
    vectors = site_vectors(space, sightings, evidence.repeats * averaging, evidence.sharing)
    calibration = calibrate(space(sightings.vectors[cohort_rows(len(sightings))]), vectors, count_people(vectors))
    return Lessons(space, calibration, evidence.repeats, evidence.sharing), vectors


def site_vectors(space: Space, sightings: Sightings, repeats: float, sharing: float) -> np.ndarray:
    """Rows mapped by the space, and averaged with their neighbours among these same rows."""
    from dldp_tf.site.graph import neighbour_graph

    mapped = dataclasses.replace(sightings, vectors=space(sightings.vectors, sightings.cameras))
    if not repeats or len(mapped) < 2:
        return mapped.vectors
    return neighbour_graph(mapped, sharing).averaged(mapped.vectors, repeats)


def _fitting_rows(vectors: np.ndarray) -> np.ndarray:
    """All of a small site. Of a large one, some rows with their neighbours: a random sample would hold no pairs."""
    if len(vectors) <= EXACT_ROWS:
        return np.arange(len(vectors))
    seeds = vectors[spread_rows(len(vectors), _SEEDS)].astype(np.float32)
    return np.unique(nearest(seeds, vectors, _GROUP_ROWS)[0])
