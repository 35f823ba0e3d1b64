"""tf.data pipelines: what a branch of the network is fed, for training and for a plain pass."""

import abc
import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from dldp_tf.progress import progress
from dldp_tf.training.augmentation import augment
from dldp_tf.training.pool import Crops
from dldp_tf.training.sampling import Lookalikes, Sampler
from dldp_tf.training.settings import BatchSettings


class Batch(NamedTuple):
    inputs: tf.Tensor
    rows: tf.Tensor  # which pictures these are; labels are looked up by them


# From the first step to run, and the replica that asks, to its share of every later batch.
Batches = Callable[[int, tf.distribute.InputContext], tf.data.Dataset]


class Feed(abc.ABC):
    """The inputs that belong to some crops."""

    def __init__(self, crops: Crops, settings: BatchSettings) -> None:
        self.crops, self.settings = crops, settings

    @abc.abstractmethod
    def _augmented(self, rows: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor: ...

    @abc.abstractmethod
    def predict(self, branch: keras.Model, rows: np.ndarray | None = None) -> np.ndarray:
        """The branch's outputs for the unchanged pictures."""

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
    ) -> Batches:
        """Endless training batches, drawn from `rows` or from all pictures; `independent` ones ignore people."""
        settings = dataclasses.replace(self.settings, pictures_per_person=1) if independent else self.settings
        sampler, size = Sampler(self.crops, settings, seed, rows, lookalikes), settings.batch_size

        def dataset(first_step: int, context: tf.distribute.InputContext) -> tf.data.Dataset:
            local = context.num_replicas_in_sync // context.num_input_pipelines
            share = context.get_per_replica_batch_size(size)

            def load(count: tf.Tensor) -> Batch:
                # Every replica draws the same global batch and keeps its own slice of it.
                step, replica = count // local, context.input_pipeline_id * local + count % local
                places = replica * share + tf.range(share, dtype=tf.int64)
                drawn = tf.numpy_function(sampler.rows, [step], tf.int64, stateful=False)
                own = tf.ensure_shape(tf.gather(drawn, places), [share])
                seeds = tf.stack([tf.zeros_like(places) + seed, step * size + places], axis=1)
                return Batch(self._augmented(own, seeds), own)

            return (
                tf.data.Dataset.counter(first_step * local).map(load, num_parallel_calls=tf.data.AUTOTUNE).prefetch(2)
            )

        return dataset


class PictureFeed(Feed):
    """Decodes and augments pictures, then passes them through a frozen trunk if there is one."""

    def __init__(
        self, crops: Crops, settings: BatchSettings, size: tuple[int, int], trunk: keras.Model | None = None
    ) -> None:
        super().__init__(crops, settings)
        self._size, self._trunk = size, trunk

    def enter(self, inputs: tf.Tensor) -> tf.Tensor:
        return inputs if self._trunk is None else self._trunk(inputs, training=False)

    def pixels(self, rows: np.ndarray | None = None) -> tf.data.Dataset:
        """Batches of the unchanged pictures, at the network's size."""

        def resize(encoded: tf.Tensor) -> tf.Tensor:
            return tf.image.resize(_decode(encoded), self._size, antialias=True)

        encoded = self.crops.encoded if rows is None else self.crops.encoded[rows]
        pictures = tf.data.Dataset.from_tensor_slices(tf.constant(encoded, tf.string))
        return pictures.map(resize, num_parallel_calls=tf.data.AUTOTUNE).batch(16).prefetch(2)

    def thumbnails(self) -> np.ndarray:
        """All unchanged pictures as uint8."""
        return np.concatenate([tf.saturate_cast(pixels, tf.uint8) for pixels in self.pixels()])

    def predict(self, branch: keras.Model, rows: np.ndarray | None = None) -> np.ndarray:
        @tf.function(input_signature=[tf.TensorSpec((None, *self._size, 3))], autograph=False)
        def forward(pixels: tf.Tensor) -> tf.Tensor:
            return tf.cast(branch(self.enter(pixels), training=False), tf.float32)

        outputs = [forward(pixels).numpy() for pixels in progress(self.pixels(rows), label="embedding", unit="batches")]
        return np.concatenate(outputs) if outputs else np.empty((0, *branch.output_shape[1:]), np.float32)

    def _augmented(self, rows: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
        # Looked up in Python: as a constant, the whole pool would be copied into the graph.
        encoded = tf.numpy_function(self.crops.encoded.__getitem__, [rows], tf.string, stateful=False)
        return tf.map_fn(
            lambda pair: augment(_decode(pair[0]), self._size, self.settings, pair[1]),
            (tf.ensure_shape(encoded, rows.shape), seeds),
            fn_output_signature=tf.TensorSpec((*self._size, 3)),
        )


class FeatureFeed(Feed):
    """A frozen trunk's stored outputs [N, F], on which a head trains hundreds of times faster, unaugmented."""

    def __init__(self, crops: Crops, settings: BatchSettings, features: np.ndarray) -> None:
        super().__init__(crops, settings)
        self._features = features

    def precision(self, asked: str) -> str:
        return "float32"  # A head alone is too small to gain from less.

    def predict(self, branch: keras.Model, rows: np.ndarray | None = None) -> np.ndarray:
        features = self._features if rows is None else self._features[rows]
        blocks = np.array_split(features, 1 + len(features) // 8192)
        return np.concatenate([np.asarray(branch(block, training=False), np.float32) for block in blocks])

    def _augmented(self, rows: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
        features = tf.numpy_function(self._features.__getitem__, [rows], tf.float32, stateful=False)
        return tf.ensure_shape(features, (*rows.shape, self._features.shape[1]))


def _decode(encoded: tf.Tensor) -> tf.Tensor:
    return tf.io.decode_image(encoded, channels=3, expand_animations=False)
