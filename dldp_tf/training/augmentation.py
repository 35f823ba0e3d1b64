"""Random changes to training pictures. Every draw is stateless, so a seed gives the same picture again."""

import itertools

import tensorflow as tf

from dldp_tf.training.settings import BatchSettings


class _Draws:
    def __init__(self, seed: tf.Tensor) -> None:
        self._seeds = (tf.random.fold_in(seed, count) for count in itertools.count())

    def between(self, low: float, high: float, *shape: int) -> tf.Tensor:
        return tf.random.stateless_uniform(shape, next(self._seeds), low, high)

    def factor(self, spread: float, *shape: int) -> tf.Tensor:
        return tf.exp(self.between(-spread, spread, *shape))

    def chance(self, probability: float) -> tf.Tensor:
        return self.between(0, 1) < probability

    def seed(self) -> tf.Tensor:
        return next(self._seeds)


def augment(image: tf.Tensor, size: tuple[int, int], settings: BatchSettings, seed: tf.Tensor) -> tf.Tensor:
    """A uint8 picture of any size as float pixels [height, width, 3] in 0..255."""
    draws, strength = _Draws(seed), settings.camera_effects
    larger = [side + margin for side, margin in zip(size, settings.crop_margin, strict=True)]
    pixels = tf.image.stateless_random_crop(tf.image.resize(image, larger, antialias=True), (*size, 3), draws.seed())
    pixels = tf.image.stateless_random_flip_left_right(pixels, draws.seed())
    if strength:
        for effect in (_loose_box, _occlusion, _low_resolution, _colour_cast):
            pixels = tf.ensure_shape(effect(pixels, draws, strength), (*size, 3))
    return pixels


def _loose_box(pixels: tf.Tensor, draws: _Draws, strength: float) -> tf.Tensor:
    """Zooms and shifts as a detector's box does; mirrored borders stand in for the missing background."""
    size = tf.constant(list(pixels.shape[1::-1]), tf.float32)
    scale = draws.factor(0.12 * strength) * draws.factor(0.06 * strength, 2)
    shift = size * ((1 - scale) / 2 + draws.between(-0.06 * strength, 0.06 * strength, 2))
    return tf.raw_ops.ImageProjectiveTransformV3(
        images=pixels[None],
        transforms=[[scale[0], 0, shift[0], 0, scale[1], shift[1], 0, 0]],
        output_shape=pixels.shape[:2],
        fill_value=0.0,
        interpolation="BILINEAR",
        fill_mode="REFLECT",
    )[0]


def _occlusion(pixels: tf.Tensor, draws: _Draws, strength: float) -> tf.Tensor:
    centre, reach = draws.between(0, 1, 2), draws.between(0.08, 0.25, 2)
    rows, columns = (tf.abs(tf.linspace(0.0, 1.0, pixels.shape[axis]) - centre[axis]) < reach[axis] for axis in (0, 1))
    hidden = rows[:, None, None] & columns[None, :, None] & draws.chance(0.2 * strength)
    return tf.where(hidden, draws.between(0, 255, 3), pixels)


def _low_resolution(pixels: tf.Tensor, draws: _Draws, strength: float) -> tf.Tensor:
    size = list(pixels.shape[:2])
    small = tf.cast(draws.between(0.3, 0.7) * tf.constant(size, tf.float32), tf.int32)
    return tf.cond(
        draws.chance(0.3 * strength),
        lambda: tf.image.resize(tf.image.resize(pixels, small, antialias=True), size),
        lambda: pixels,
    )


def _colour_cast(pixels: tf.Tensor, draws: _Draws, strength: float) -> tf.Tensor:
    """Exposure, white balance, contrast and saturation. Hue stays, being the main cue to who someone is."""
    grey = tf.reduce_mean(pixels, axis=-1, keepdims=True)
    pixels = grey + (pixels - grey) * draws.factor(0.3 * strength)
    mean = tf.reduce_mean(grey)
    pixels = mean + (pixels - mean) * draws.factor(0.25 * strength)
    return tf.clip_by_value(pixels * draws.factor(0.25 * strength) * draws.factor(0.06 * strength, 3), 0, 255)
