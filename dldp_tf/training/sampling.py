"""Chooses each step's pictures. A batch depends on the seed and the step alone, so a resumed run repeats it."""

from typing import NamedTuple

import numpy as np

from dldp_tf.runtime.embeddings import unit_length
from dldp_tf.training.pool import Crops
from dldp_tf.training.settings import BatchSettings


def group_rows(labels: np.ndarray, rows: np.ndarray) -> dict[int, np.ndarray]:
    """`rows`, grouped by their label."""
    ordered = rows[np.argsort(labels[rows], kind="stable")]
    values, starts = np.unique(labels[ordered], return_index=True)
    return dict(zip(values.tolist(), np.split(ordered, starts[1:]), strict=True))


def class_centres(embeddings: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    """Each class's mean direction [classes, D]."""
    centres = np.zeros((classes, embeddings.shape[1]), np.float32)
    np.add.at(centres, labels, unit_length(embeddings))
    return unit_length(centres)


class Lookalikes(NamedTuple):
    """Strangers drawn at random are soon told apart, and then teach nothing."""

    centres: np.ndarray  # [people, D]
    size: int  # of the group that each person is drawn with

    def nearest(self, person: int, among: np.ndarray) -> np.ndarray:
        return among[np.argsort(-(self.centres[among] @ self.centres[person]), kind="stable")[: self.size]]


class Sampler:
    """Draws a source, then pictures or P people x K pictures from it."""

    def __init__(
        self,
        crops: Crops,
        settings: BatchSettings,
        seed: int,
        rows: np.ndarray | None = None,
        lookalikes: Lookalikes | None = None,
    ) -> None:
        """`rows` limits the draw to those pictures."""
        rows = np.arange(len(crops)) if rows is None else rows
        self.seed = seed
        self._crops, self._settings, self._lookalikes = crops, settings, lookalikes
        self._by_source = list(group_rows(crops.source, rows).values())
        self._by_person = group_rows(crops.person, rows)
        self._seen_by = {
            camera: np.unique(crops.person[seen]) for camera, seen in group_rows(crops.camera, rows).items()
        }
        weights = np.array([len(source) for source in self._by_source]) ** (1.0 - settings.source_balance)
        self._source_shares = weights / weights.sum()

    def rows(self, step: int) -> np.ndarray:
        random = np.random.default_rng([self.seed, step])
        size, each = self._settings.batch_size, self._settings.pictures_per_person
        sources = random.choice(len(self._by_source), size, p=self._source_shares)
        anchors = [self._by_source[source][random.integers(len(self._by_source[source]))] for source in sources]
        if each == 1:
            return np.array(anchors)
        people: dict[int, None] = {}
        for anchor in anchors:
            seen = self._seen_by[self._crops.camera[anchor]]
            if self._lookalikes:
                seen = self._lookalikes.nearest(self._crops.person[anchor], seen)
            people |= dict.fromkeys(random.choice(seen, min(len(seen), self._settings.people_per_camera), False))
            if len(people) >= size // each:
                break
        # With fewer people than a batch holds, they repeat.
        return np.concatenate([self._pictures_of(person, random) for person in np.resize(list(people), size // each)])

    def _pictures_of(self, person: int, random: np.random.Generator) -> np.ndarray:
        """K pictures, from as many cameras as possible: matches within one camera teach little."""
        rows = random.permutation(self._by_person[person])
        first_of_camera = np.zeros(len(rows), bool)
        first_of_camera[np.unique(self._crops.camera[rows], return_index=True)[1]] = True
        return np.resize(rows[np.argsort(~first_of_camera, kind="stable")], self._settings.pictures_per_person)
