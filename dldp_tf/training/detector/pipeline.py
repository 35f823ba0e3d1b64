"""From folders of scenes to a detector folder. Stopped at any point, the same call goes on from there."""

import itertools
import zlib
from collections.abc import Iterator
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from dldp_tf.detection import fast
from dldp_tf.detection.interpreters import AnySizeInterpreters
from dldp_tf.errors import InputError
from dldp_tf.export.person_detector import convert_calibrated
from dldp_tf.models.hub import find_pretrained
from dldp_tf.models.mobilenet import is_mobilenet
from dldp_tf.models.person_detector import person_detector
from dldp_tf.storage import atomic, private_folder, write_json
from dldp_tf.training.batches import Batch, Batches
from dldp_tf.training.detector.mosaics import Mosaics
from dldp_tf.training.detector.objective import cell_targets, detection_losses
from dldp_tf.training.detector.scenes import Scene, list_sources, prepared_scenes
from dldp_tf.training.detector.settings import DetectorLearning, DetectorRecipe
from dldp_tf.training.loop import Schedule, Task, fit
from dldp_tf.training.run import Stage, flags_of
from dldp_tf.training.settings import JobSettings, LearningSettings

_SAMPLES = 32  # mosaics that fix the gates and the ranges of int8
_WARM_UP = 100  # steps
_WEIGHT_DECAY = 0.02


def train_detector(recipe: DetectorRecipe) -> Path:
    """Returns the folder to give as `--detector`."""
    stage, result = Stage(recipe.job.workdir / "detector_training"), recipe.job.workdir / "detector"
    flags = flags_of(recipe.data, recipe.learning)
    del flags["data_root"]
    inputs = {"pictures": {name: len(paths) for name, paths in list_sources(recipe.data).items()}}
    backbone = find_pretrained(recipe.learning.backbone)
    if not is_mobilenet(backbone.weights()):
        raise InputError(f"{backbone.name} is not a MobileNetV3-Large with timm's names; give another --backbone.")
    if result.exists() and not stage.folder.exists():
        raise InputError(f"{result} exists and is not this run's; give another --workdir.")
    private_folder(recipe.job.workdir)
    with stage.working(flags, inputs):
        if not result.exists():
            sources = prepared_scenes(recipe.data, stage.folder / "scenes")
            mosaics = _mosaics(sources, recipe)
            random = np.random.default_rng(recipe.learning.seed)
            samples = np.stack([mosaics.draw(random).pixels for _ in range(_SAMPLES)])
            keras.utils.set_random_seed(recipe.learning.seed)
            trunk, body, head = person_detector(backbone, samples)
            # The trunk runs as it will in use: that is quicker, and the layers above it learn to bear its rounding.
            (stage.folder / "trunk.tflite").write_bytes(convert_calibrated(trunk, samples))
            _fit(body, head, _batches(mosaics, stage.folder / "trunk.tflite", recipe.learning), stage, recipe)
            content = convert_calibrated(keras.Model(trunk.input, head(body(trunk.output))), samples)
            data = {
                name: {"pictures": len(own), "boxes": sum(len(s.boxes) for s in own)} for name, own in sources.items()
            }
            _write(result, content, {"backbone_revision": backbone.revision, "flags": flags, "data": data})
        stage.finish({})
    return result


def _mosaics(sources: dict[str, list[Scene]], recipe: DetectorRecipe) -> Mosaics:
    scenes = [sources.get(name, []) for name in recipe.data.scenes]
    if not (all(scenes) and any(len(scene.boxes) for source in scenes for scene in source)):
        raise InputError("--scenes has no boxes of upright people; check that their class is `person`, or 0 in YOLO.")
    people = [own for name, own in sources.items() if name not in recipe.data.scenes]
    return Mosaics(scenes, recipe.learning.scene_shares or [1] * len(scenes), people, recipe.learning.mosaic_size)


def _batches(mosaics: Mosaics, trunk_file: Path, learning: DetectorLearning) -> Batches:
    """Each holds the trunk's maps and the cells' targets. A step's mosaics depend on its number alone."""
    trunk = AnySizeInterpreters(trunk_file)

    def batch(step: int) -> Batch:
        random = np.random.default_rng([learning.seed, step + 1])
        scenes = [mosaics.draw(random) for _ in range(learning.batch_size)]
        maps = np.concatenate([trunk(scene.pixels[None].astype(np.float32))["cells"] for scene in scenes])
        return Batch((maps, np.stack([cell_targets(scene) for scene in scenes])), np.arange(len(scenes)))

    def batches(first_step: int, context: tf.distribute.InputContext) -> tf.data.Dataset:
        def generate() -> Iterator[Batch]:
            return map(batch, itertools.count(first_step))

        signature = tf.nest.map_structure(lambda array: tf.TensorSpec(array.shape, array.dtype), batch(0))
        return tf.data.Dataset.from_generator(generate, output_signature=signature).prefetch(4)

    return batches


def _fit(body: keras.Model, head: keras.Model, batches: Batches, stage: Stage, recipe: DetectorRecipe) -> None:
    def losses(batch: Batch) -> dict[str, tf.Tensor]:
        maps, targets = batch.inputs
        return detection_losses(head(body(maps, training=True), training=True), targets)

    learning = recipe.learning
    parts = [(body, learning.backbone_rate_factor), (head, 1.0)]
    task = Task("detector", parts, losses, batches, learning.steps, _schedule(learning))
    job = JobSettings(checkpoint_seconds=recipe.job.checkpoint_seconds)
    fit(task, stage.folder / "checkpoint.npz", stage.logs, LearningSettings(weight_decay=_WEIGHT_DECAY), job)


def _schedule(learning: DetectorLearning) -> Schedule:
    return lambda step: learning.learning_rate * min((step + 1) / _WARM_UP, 1, 2 * (1 - step / learning.steps))


def _write(folder: Path, content: bytes, provenance: dict) -> None:
    with atomic(folder) as draft:
        draft.mkdir()
        (draft / fast.MODEL_FILE).write_bytes(content)
        write_json(draft / fast.CARD_FILE, {"checksum": zlib.crc32(content), **provenance}, fast.FORMAT_VERSION)
