"""The flags of `dldp train_detector`. This module imports nothing heavy, so that `--help` is quick."""

from dataclasses import dataclass
from pathlib import Path

from dldp_tf.errors import InputError
from dldp_tf.settings import Settings, setting


@dataclass(frozen=True)
class SceneDataSettings(Settings):
    data_root: Path = setting(Path(), help="The folder under which the other paths lie.")
    scenes: tuple[str, ...] = setting(
        help="Folders of scenes. Their people come from VOC XML, YOLO labels, Penn-Fudan's masks or --coco_boxes."
    )
    coco_boxes: tuple[str, ...] = setting((), help="COCO JSON files with the people of some of the scenes.")
    incomplete: tuple[str, ...] = setting((), help="Those of --scenes that leave people unboxed; DETR boxes them.")
    pasted_crops: tuple[str, ...] = setting((), help="Folders of crops, one person each, to paste into the scenes.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.scenes:
            raise InputError("scenes is empty; expected at least one folder.")
        if strangers := [name for name in self.incomplete if name not in self.scenes]:
            raise InputError(f'incomplete has "{strangers[0]}"; expected only folders that --scenes names.')


@dataclass(frozen=True)
class DetectorLearning(Settings):
    backbone: str = setting(
        "timm/mobilenetv3_large_100.ra_in1k", help="A MobileNetV3-Large on the model hub, or a folder with its weights."
    )
    scene_shares: tuple[float, ...] = setting(
        (), minimum=0.001, help="How often each of --scenes is drawn; else alike."
    )
    mosaic_size: int = setting(320, minimum=64, maximum=1024, help="The side of a training picture: a multiple of 32.")
    batch_size: int = setting(8, minimum=1, help="Mosaics in a step.")
    steps: int = setting(7000, minimum=1, help="Steps of training.")
    learning_rate: float = setting(2e-3, minimum=0, help="The head's rate, which falls to 0 over the second half.")
    backbone_rate_factor: float = setting(0.5, minimum=0, help="The backbone's rate, as a share of the head's.")
    seed: int = setting(0, minimum=0, maximum=2**31 - 1, help="Seeds the head and the mosaics.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mosaic_size % 32:
            raise InputError(f"mosaic_size is {self.mosaic_size}; expected a multiple of 32.")


@dataclass(frozen=True)
class DetectorJob(Settings):
    workdir: Path = setting(help="The run folder. Its `detector/` is the result, for --detector.")
    checkpoint_seconds: float = setting(120.0, minimum=0, help="Time between checkpoints.")


@dataclass(frozen=True)
class DetectorRecipe:
    job: DetectorJob
    data: SceneDataSettings
    learning: DetectorLearning

    def __post_init__(self) -> None:
        shares, scenes = self.learning.scene_shares, self.data.scenes
        if shares and len(shares) != len(scenes):
            raise InputError(f"scene_shares has {len(shares)} values; expected one for each of {len(scenes)} --scenes.")
