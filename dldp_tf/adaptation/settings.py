"""The settings of DGM, VGFL and `adapt`, apart from the code so that `--help` need not import it."""

from dataclasses import dataclass

from dldp_tf.settings import Settings, setting


@dataclass(frozen=True)
class DgmSettings(Settings):
    rounds: int = setting(10, help="DGM: rounds of matching and metric learning.", minimum=0)
    metric_steps: int = setting(50, help="DGM: gradient steps on the metric in each round.", minimum=1)
    neighbourhood_weight: float = setting(0.5, help="DGM: the weight of the neighbours' cost.", minimum=0, maximum=100)
    mean_cost: float = setting(2.0, help="DGM: costs are scaled to this mean at first.", minimum=0.01, maximum=100)
    unmatched: str = setting(
        "runner_up",
        help="DGM: staying unmatched costs as much as the typical second-best match or, as published, the mean one.",
        choices=("runner_up", "mean"),
    )


@dataclass(frozen=True)
class VgflSettings(DgmSettings):
    atoms: int = setting(100, help="VGFL: the size of the variation dictionary.", minimum=1, maximum=2000)
    sparsity: int = setting(5, help="VGFL: the most atoms in one frame's code.", minimum=1, maximum=32)
    consistency: float = setting(1.0, help="VGFL: the weight of temporal consistency.", minimum=0, maximum=1000)
    change_points: bool = setting(True, help="VGFL: cut tracklets at change points. The paper does not on MARS.")
    variation_weight: float = setting(
        1.0, help="VGFL: scales the variation-specific half of the adaptable feature.", minimum=0, maximum=100
    )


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
