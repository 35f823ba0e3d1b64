"""The settings of DGM and VGFL, apart from the code so that `--help` need not import it."""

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
