"""What each cell should say, and the losses: quality focal loss (Li et al., 2020) and generalised IoU."""

import numpy as np
import tensorflow as tf

from dldp_tf.data.boxes import corners
from dldp_tf.detection.fast import CELL
from dldp_tf.training.detector.scenes import Scene

_CORE = np.array([0.25, 0.16])  # radii of the ellipse whose cells find a person, as shares of the box
_LEAST_RADIUS = 0.75 * CELL  # reaches the nearest cell's centre from anywhere
_RIM = 1.5  # up to this many radii, cells learn the box but are not scored


def cell_targets(scene: Scene) -> np.ndarray:
    """[rows, columns, 7]: distances in cells to the four edges; 1 in a core; the box's weight; the score's weight."""
    rows, columns = (side // CELL for side in scene.pixels.shape[:2])
    centres = (np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), axis=-1) + 0.5) * CELL
    targets = np.tile(np.array([1, 1, 1, 1, 0, 0, 1], np.float32), (rows, columns, 1))
    if len(scene.doubts):
        targets[_radii(centres, scene.doubts).min(axis=-1) < 2 * _RIM, 6] = 0
    if len(scene.boxes):
        radii = _radii(centres, scene.boxes)
        owner, radius = radii.argmin(axis=-1), radii.min(axis=-1)
        core, near = radius <= 1, radius <= _RIM
        distances = (corners(scene.boxes)[owner] - np.tile(centres, 2)) * [-1, -1, 1, 1] / CELL
        # A large person has many cells, and must not drown out a small one.
        weight = (4 / np.maximum(np.bincount(owner[core], minlength=len(scene.boxes)), 2))[owner] ** 0.7
        targets[near, :4] = distances[near].clip(0.05)
        targets[..., 4] = core
        targets[..., 5] = weight * np.where(core, 1, 0.25 * near)
        targets[near, 6] = (weight * core)[near]
    return targets


def detection_losses(outputs: tf.Tensor, targets: tf.Tensor) -> dict[str, tf.Tensor]:
    """A core's score learns how well its box fits, so the best box of a person also comes first."""
    logits, found, wanted = outputs[..., 0], tf.exp(tf.minimum(outputs[..., 1:], 5)), targets[..., :4]
    core, box_weight, score_weight = tf.unstack(targets[..., 4:], axis=-1)
    shared, hull = _area(tf.minimum(found, wanted)), _area(tf.maximum(found, wanted))
    union = _area(found) + _area(wanted) - shared
    quality = core * tf.stop_gradient(0.3 + 0.7 * shared / union)
    focal = tf.nn.sigmoid_cross_entropy_with_logits(quality, logits) * (tf.sigmoid(logits) - quality) ** 2
    people = tf.maximum(tf.reduce_sum(core * box_weight), 1)
    return {
        "score": 2 * tf.reduce_sum(score_weight * focal) / people,
        "box": 1.5 * tf.reduce_sum(box_weight * (2 - shared / union - union / hull)) / people,
    }


def _radii(centres: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """How far each cell is from each box's middle [rows, columns, boxes], in radii of its core."""
    middles, radii = boxes[:, :2] + boxes[:, 2:] / 2, np.maximum(boxes[:, 2:] * _CORE, _LEAST_RADIUS)
    across = ((centres[0, :, :1] - middles[:, 0]) / radii[:, 0]) ** 2
    down = ((centres[:, 0, 1:] - middles[:, 1]) / radii[:, 1]) ** 2
    return np.sqrt(down[:, None] + across)


def _area(distances: tf.Tensor) -> tf.Tensor:
    return (distances[..., 0] + distances[..., 2]) * (distances[..., 1] + distances[..., 3])
