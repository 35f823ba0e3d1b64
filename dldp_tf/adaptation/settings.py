"""The settings of `adapt` and MGN, apart from the code so that `--help` need not import it."""

from dataclasses import dataclass

from dldp_tf.settings import Settings, setting


@dataclass(frozen=True)
class AdaptSettings(Settings):
    mode: str = setting(
        "quick", choices=("quick", "deep"), help="quick solves a new head; deep first fine-tunes the network too."
    )
    precision: str = setting(
        "float32", choices=("float32", "bfloat16"), help="deep: bfloat16 is faster on a GPU, or on a CPU that has it."
    )
    epochs: float = setting(8.0, minimum=0.01, help="deep: passes over the crops, in all.")
    relabelings: int = setting(4, minimum=1, help="deep: how often the identities are guessed afresh.")
    rate: float | None = setting(None, minimum=0, help="deep: the highest learning rate. Default: the model's own.")
    frozen_stages: int | None = setting(
        None, minimum=0, help="deep: leading stages that stay as they are. Default: the model's own."
    )


@dataclass(frozen=True)
class MgnSettings(Settings):
    mgn_backbone: str = setting("timm/resnet50.a1_in1k", help="MGN: any backbone that train_baseline takes.")
    mgn_height: int = setting(384, help="MGN: input height in pixels.", minimum=16)
    mgn_width: int = setting(128, help="MGN: input width in pixels.", minimum=16)
    mgn_steps: int = setting(20_000, help="MGN: training steps, of 64 pictures each.", minimum=1)
