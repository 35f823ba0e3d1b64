"""Random changes to training pictures. Every draw is stateless, so a seed gives the same picture again."""

import tensorflow as tf

from dldp_tf.training.settings import BatchSettings

_MOST_DRAWS = 48


class _Draws:
    """One picture's random numbers, drawn in one go and handed out in turn."""

    def __init__(self, seed: tf.Tensor) -> None:
        self._numbers = iter(tf.unstack(tf.random.stateless_uniform([_MOST_DRAWS], seed)))

    def between(self, low: float, high: float, count: int = 0) -> tf.Tensor:
        """A scalar, or `count` values."""
        numbers = tf.stack([next(self._numbers) for _ in range(count)]) if count else next(self._numbers)
        return low + (high - low) * numbers

    def factor(self, spread: float, count: int = 0) -> tf.Tensor:
        return tf.exp(self.between(-spread, spread, count))

    def chance(self, probability: float) -> tf.Tensor:
        return next(self._numbers) < probability


def augment(pixels: tf.Tensor, settings: BatchSettings, seed: tf.Tensor) -> tf.Tensor:
    """Float pixels [height, width, 3] in 0..255. One seed gives the same view of a picture at any size."""
    draws, shape = _Draws(seed), pixels.shape
    corner = draws.between(0, 1, 2)
    if any(settings.crop_margin):
        larger = [side + margin for side, margin in zip(shape[:2], settings.crop_margin, strict=True)]
        top, left = tf.unstack(tf.cast(corner * [margin + 1 for margin in settings.crop_margin], tf.int32))
        pixels = tf.slice(tf.image.resize(pixels, larger), [top, left, 0], shape)
    pixels = tf.where(draws.chance(0.5), tf.reverse(pixels, [1]), pixels)
    if strength := settings.camera_effects:
        for effect in (_loose_box, _occlusion, _low_resolution, _colour_cast):
            pixels = tf.ensure_shape(effect(pixels, draws, strength), shape)
    if settings.query_effects:
        # Twice as often what framing a query cannot undo.
        effects = (_hidden_legs, _hidden_legs, _grey, _grey, _upper_half, _far_too_large_box)
        choice = tf.cast(draws.between(0, len(effects) / settings.query_effects), tf.int32)
        branches = [lambda effect=effect: effect(pixels, draws) for effect in effects]
        return tf.ensure_shape(tf.switch_case(choice, branches, default=lambda: pixels), shape)
    return pixels


def _loose_box(pixels: tf.Tensor, draws: _Draws, strength: float) -> tf.Tensor:
    """Zooms and shifts as a detector's box does; mirrored borders stand in for the missing background."""
    scale = draws.factor(0.12 * strength) * draws.factor(0.06 * strength, 2)
    return _window(pixels, scale, (1 - scale) / 2 + draws.between(-0.06 * strength, 0.06 * strength, 2), "REFLECT")


def _window(pixels: tf.Tensor, scale: tf.Tensor, corner: tf.Tensor, fill: str) -> tf.Tensor:
    """The part whose size and corner are these shares of the picture's width and height."""
    shift = corner * list(pixels.shape[1::-1])
    return tf.raw_ops.ImageProjectiveTransformV3(
        images=pixels[None],
        transforms=[[scale[0], 0, shift[0], 0, scale[1], shift[1], 0, 0]],
        output_shape=pixels.shape[:2],
        fill_value=0.0,
        interpolation="BILINEAR",
        fill_mode=fill,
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


def _hidden_legs(pixels: tf.Tensor, draws: _Draws) -> tf.Tensor:
    """Behind a desk or a car, or an upper half that was padded below."""
    hidden = tf.linspace(0.0, 1.0, pixels.shape[0]) > draws.between(0.45, 0.75)
    return tf.where(hidden[:, None, None], draws.between(30, 225) + draws.between(-30, 30, 3), pixels)


def _upper_half(pixels: tf.Tensor, draws: _Draws) -> tf.Tensor:
    return _window(pixels, tf.stack([1.0, draws.between(0.45, 0.7)]), tf.zeros(2), "NEAREST")


def _far_too_large_box(pixels: tf.Tensor, draws: _Draws) -> tf.Tensor:
    """The edges are drawn out, since a mirror this deep would show the person again."""
    scale = draws.between(1.2, 1.6) * draws.factor(0.08, 2)
    return _window(pixels, scale, (1 - scale) * draws.between(0.25, 0.75, 2), "NEAREST")


def _grey(pixels: tf.Tensor, draws: _Draws) -> tf.Tensor:
    return tf.image.grayscale_to_rgb(tf.image.rgb_to_grayscale(pixels))
