"""tf.data pipelines: what a branch of the network is fed, for training and for a plain pass. They stream from disk."""

import abc
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from dldp_tf.progress import progress
from dldp_tf.training.augmentation import augment
from dldp_tf.training.pool import Crops
from dldp_tf.training.records import Pictures, Size, Vectors, blocks_of
from dldp_tf.training.sampling import Lookalikes, Sampler
from dldp_tf.training.settings import BatchSettings

_MOST_HELD_VALUES = 2**26  # 256 MB of features. A head's step is so short that reading them would double it.
# These functions have no Python control flow on tensors, and AutoGraph would take seconds to find that out.
_unconverted = tf.autograph.experimental.do_not_convert


class Batch(NamedTuple):
    inputs: tf.Tensor
    rows: tf.Tensor  # which pictures these are; labels are looked up by them
    teacher_inputs: Any = ()  # the same pictures from a teacher's feed


# From the first step to run, and the replica that asks, to its share of every later batch.
Batches = Callable[[int, tf.distribute.InputContext], tf.data.Dataset]


class Feed(abc.ABC):
    """The inputs that belong to some crops."""

    records: Pictures | Vectors

    def __init__(self, crops: Crops, settings: BatchSettings) -> None:
        self.crops, self.settings = crops, settings

    @abc.abstractmethod
    def outputs(self, branch: keras.Model, rows: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """The branch's outputs for the unchanged pictures, a block at a time."""

    def predict(self, branch: keras.Model, rows: np.ndarray | None = None) -> np.ndarray:
        """The same as one array."""
        shape = (len(self.crops if rows is None else rows), *branch.output_shape[1:])
        whole, done = np.empty(shape, np.float32), 0
        for block in self.outputs(branch, rows):
            whole[done : done + len(block)] = block
            done += len(block)
        return whole

    def enter(self, inputs: tf.Tensor) -> tf.Tensor:
        """A batch's inputs as the branch takes them. It runs inside the training step, on the device."""
        return inputs

    def precision(self, asked: str) -> str:
        """The precision in which a branch on these inputs should train."""
        return asked

    def batches(
        self,
        seed: int,
        rows: np.ndarray | None = None,
        *,
        independent: bool = False,
        lookalikes: Lookalikes | None = None,
        unlabelled: int = 0,
        teacher: "Feed | None" = None,
    ) -> Batches:
        """Endless training batches, drawn from `rows` or from all pictures; `independent` ones ignore people."""
        settings = dataclasses.replace(self.settings, pictures_per_person=1) if independent else self.settings

        def dataset(first_step: int, context: tf.distribute.InputContext) -> tf.data.Dataset:
            sampler = Sampler(self.crops, settings, seed, rows, lookalikes, unlabelled)
            own = sampler.size // context.num_input_pipelines

            def draw(step: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
                # Every worker draws the same global batch, and keeps its own replicas' slices of it.
                places = context.input_pipeline_id * own + tf.range(own, dtype=tf.int64)
                return tf.gather(sampler.rows(step), places), step * sampler.size + places

            drawn = tf.data.Dataset.counter(first_step).map(_unconverted(draw))
            return self._loaded(drawn, seed, context.get_per_replica_batch_size(sampler.size), teacher).prefetch(2)

        return dataset

    def _loaded(self, drawn: tf.data.Dataset, seed: int, size: int, teacher: "Feed | None") -> tf.data.Dataset:
        """Batches of `size`. `drawn` has each step's rows, and their numbers in the run, which seed augmentation."""
        readers = [feed.records.reader() for feed in (self, teacher) if feed]

        def read(row: tf.Tensor, number: tf.Tensor) -> tf.data.Dataset:
            return tf.data.Dataset.zip(tf.data.Dataset.from_tensors((row, number)), *(of(row) for of in readers))

        def prepare(draw: tuple[tf.Tensor, tf.Tensor], *records: tf.Tensor) -> Batch:
            own_seed = tf.stack([tf.constant(seed, tf.int64), draw[1]])
            for_teacher = teacher._example(records[1], own_seed) if teacher else ()
            return Batch(self._example(records[0], own_seed), draw[0], for_teacher)

        examples = drawn.unbatch().flat_map(_unconverted(read)).map(_unconverted(prepare), tf.data.AUTOTUNE)
        return examples.batch(size, drop_remainder=True)

    def _example(self, record: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        return self.records.decode(record)


class PictureFeed(Feed):
    """Augments pictures, then passes them through a frozen trunk if there is one.

    They were decoded and resized by `read_picture`, so before augmentation they are the pixels that inference sees.
    """

    records: Pictures

    def __init__(self, crops: Crops, settings: BatchSettings, size: Size, trunk: keras.Model | None = None) -> None:
        super().__init__(crops, settings)
        self.records, self._trunk = Pictures.of(crops.encoded, size), trunk

    def enter(self, inputs: tf.Tensor) -> tf.Tensor:
        return inputs if self._trunk is None else self._trunk(inputs, training=False)

    def pixels(self, rows: np.ndarray | None = None) -> tf.data.Dataset:
        """Batches of the unchanged pictures, at the network's size."""
        pictures = self.records if rows is None else self.records.subset(rows)
        records = tf.data.Dataset.range(len(pictures)).flat_map(_unconverted(pictures.reader()))
        return records.map(_unconverted(lambda record: pictures.decode(record))).batch(16).prefetch(2)

    def outputs(self, branch: keras.Model, rows: np.ndarray | None = None) -> Iterator[np.ndarray]:
        @tf.function(input_signature=[tf.TensorSpec((None, *self.records.size, 3))], autograph=False)
        def forward(pixels: tf.Tensor) -> tf.Tensor:
            return tf.cast(branch(self.enter(pixels), training=False), tf.float32)

        with progress(label="embedding", unit="pictures", total=len(self.crops if rows is None else rows)) as bar:
            for pixels in self.pixels(rows):
                yield forward(pixels).numpy()
                bar.update(len(pixels))

    def _example(self, record: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        return augment(self.records.decode(record), self.settings, seed)


class FeatureFeed(Feed):
    """A frozen network's stored outputs [N, F], on which a head trains hundreds of times faster, unaugmented."""

    records: Vectors

    def __init__(self, crops: Crops, settings: BatchSettings, features: Vectors) -> None:
        super().__init__(crops, settings)
        self.records = features

    def precision(self, asked: str) -> str:
        return "float32"  # A head alone is too small to gain from less.

    def outputs(self, branch: keras.Model, rows: np.ndarray | None = None) -> Iterator[np.ndarray]:
        rows = np.arange(len(self.crops)) if rows is None else rows
        return (np.asarray(branch(self.records[rows[block]], training=False)) for block in blocks_of(len(rows)))

    def _loaded(self, drawn: tf.data.Dataset, seed: int, size: int, teacher: Feed | None) -> tf.data.Dataset:
        if teacher or math.prod(self.records.shape) > _MOST_HELD_VALUES:
            return super()._loaded(drawn, seed, size, teacher)
        held = self._held
        return drawn.rebatch(size, True).map(_unconverted(lambda rows, _: Batch(tf.gather(held, rows), rows)))

    @functools.cached_property
    def _held(self) -> tf.Tensor:
        return tf.constant(self.records[:])
