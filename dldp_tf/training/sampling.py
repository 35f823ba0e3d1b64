"""Chooses each step's pictures, within tf.data. A batch depends on the seed and the step alone, so a run resumes."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from dldp_tf.runtime.embeddings import unit_length
from dldp_tf.training.pool import NOBODY, Crops
from dldp_tf.training.records import Vectors, blocks_of
from dldp_tf.training.settings import BatchSettings


def class_centres(embeddings: np.ndarray | Vectors, labels: np.ndarray, classes: int) -> np.ndarray:
    """Each class's mean direction [classes, D]."""
    centres = np.zeros((classes, embeddings.shape[1]), np.float32)
    for block in blocks_of(len(labels)):
        known = labels[block] != NOBODY
        np.add.at(centres, labels[block][known], unit_length(embeddings[block][known]))
    return unit_length(centres)


class Lookalikes(NamedTuple):
    """Hard negatives: strangers drawn at random are soon told apart, and then teach nothing."""

    centres: np.ndarray  # [people, D]
    size: int  # of the group that each person is drawn with


class _Groups:
    """Values by their label, as tensors."""

    def __init__(self, labels: np.ndarray, values: np.ndarray) -> None:
        counts = np.bincount(labels)
        self.values = tf.constant(values[np.argsort(labels, kind="stable")], tf.int64)
        self.counts, self.starts = tf.constant(counts, tf.int64), tf.constant(np.cumsum(counts) - counts, tf.int64)

    def of(self, label: tf.Tensor) -> tf.Tensor:
        return tf.slice(self.values, tf.gather(self.starts, [label]), tf.gather(self.counts, [label]))

    def pick(self, labels: tf.Tensor, chances: tf.Tensor) -> tf.Tensor:
        """One value for each label, by a number in [0, 1)."""
        within = tf.cast(chances * tf.cast(tf.gather(self.counts, labels), tf.float64), tf.int64)
        return tf.gather(self.values, tf.gather(self.starts, labels) + within)


class Sampler:
    """Draws a source, then pictures or P people x K pictures from it."""

    def __init__(
        self,
        crops: Crops,
        settings: BatchSettings,
        seed: int,
        rows: np.ndarray | None = None,
        lookalikes: Lookalikes | None = None,
        unlabelled: int = 0,
    ) -> None:
        """`rows` limits the draw to those pictures. Each batch ends in `unlabelled` more, of nobody known."""
        rows = np.flatnonzero(crops.person != NOBODY) if rows is None else rows
        self.size = settings.batch_size + unlabelled
        self._seed, self._settings, self._lookalikes = seed, settings, lookalikes
        self._centres = tf.constant(lookalikes.centres, tf.float32) if lookalikes else None
        self._person, self._camera = tf.constant(crops.person, tf.int64), tf.constant(crops.camera, tf.int64)
        person, sources = crops.person[rows], np.unique(crops.source[rows], return_inverse=True)[1]
        self._by_source, self._by_person = _Groups(sources, rows), _Groups(person, rows)
        people = int(person.max()) + 1
        self._seen_by = _Groups(*np.divmod(np.unique(crops.camera[rows].astype(np.int64) * people + person), people))
        strays = np.flatnonzero(crops.person == NOBODY)
        self._unlabelled = _Groups(np.zeros_like(strays), strays) if unlabelled else None
        weights = np.bincount(sources) ** (1.0 - settings.source_balance)
        self._source_ends = tf.constant(np.cumsum(weights)[:-1] / weights.sum(), tf.float64)

    def rows(self, step: tf.Tensor | int) -> tf.Tensor:
        size = self._settings.batch_size
        sources = tf.searchsorted(self._source_ends, self._chances(step, 0, size))
        rows = self._by_source.pick(sources, self._chances(step, 1, size))
        if self._settings.pictures_per_person > 1:
            rows = self._pictures_of(self._people_near(rows, step), step)
        if self._unlabelled:
            count = self.size - size
            rows = tf.concat([rows, self._unlabelled.pick(tf.zeros(count, tf.int64), self._chances(step, 2, count))], 0)
        return tf.ensure_shape(rows, [self.size])

    def _chances(self, step: tf.Tensor | int, draw: tf.Tensor | int, count: tf.Tensor | int) -> tf.Tensor:
        # Negative, so that no picture's augmentation has the same seed.
        seed = tf.stack([self._seed + 2**32 * tf.cast(draw, tf.int64), -1 - tf.cast(step, tf.int64)])
        return tf.random.stateless_uniform([count], seed, dtype=tf.float64)

    def _people_near(self, anchors: tf.Tensor, step: tf.Tensor | int) -> tf.Tensor:
        """P people, a few at a time from the camera of each anchor picture in turn."""
        settings = self._settings
        wanted = settings.batch_size // settings.pictures_per_person
        cameras, anchor_people = tf.gather(self._camera, anchors), tf.gather(self._person, anchors)

        def add(turn: tf.Tensor, people: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            seen = self._seen_by.of(tf.gather(cameras, turn))
            if self._lookalikes:
                likeness = tf.linalg.matvec(self._centres, tf.gather(self._centres, tf.gather(anchor_people, turn)))
                seen = _highest(seen, tf.gather(likeness, seen), self._lookalikes.size)
            drawn = _highest(seen, self._chances(step, 4 + turn, tf.size(seen)), settings.people_per_camera)
            return turn + 1, tf.unique(tf.concat([people, drawn], 0)).y

        _, people = tf.while_loop(
            lambda turn, people: (turn < settings.batch_size) & (tf.size(people) < wanted),
            add,
            (0, tf.zeros(0, tf.int64)),
            shape_invariants=(tf.TensorShape([]), tf.TensorShape([None])),
        )
        return tf.gather(people, tf.range(wanted) % tf.size(people))  # With fewer than a batch holds, they repeat.

    def _pictures_of(self, people: tf.Tensor, step: tf.Tensor | int) -> tf.Tensor:
        """K pictures each, from as many cameras as possible: matches within one camera teach little."""
        starts, counts = (tf.gather(table, people) for table in (self._by_person.starts, self._by_person.counts))
        spans = tf.ragged.range(starts, starts + counts)
        rows, slots = tf.gather(self._by_person.values, spans.values), spans.value_rowids()
        chances = self._chances(step, 3, tf.size(rows))
        views, view = tf.unique(slots * 2**32 + tf.gather(self._camera, rows))
        repeats_a_camera = chances > tf.gather(tf.math.unsorted_segment_min(chances, view, tf.size(views)), view)
        order = tf.argsort(tf.cast(2 * slots + tf.cast(repeats_a_camera, tf.int64), tf.float64) + chances)
        within = tf.range(self._settings.pictures_per_person, dtype=tf.int64) % counts[:, None]
        return tf.gather(rows, tf.gather(order, tf.reshape(spans.row_starts()[:, None] + within, [-1])))


def _highest(values: tf.Tensor, scores: tf.Tensor, count: int) -> tf.Tensor:
    return tf.gather(values, tf.math.top_k(scores, tf.minimum(count, tf.size(values))).indices)
