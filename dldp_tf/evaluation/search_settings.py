"""Which person-search protocols `evaluate` runs. Imports nothing heavy."""

from dataclasses import dataclass

from dldp_tf.settings import Settings, setting

# The first of each is the default.
PROTOCOLS = {
    "cuhk_sysu": ("100", "50", "500", "1000", "2000", "4000", "whole", "occlusion", "resolution"),
    "prw": ("original", "later", "later_cross_camera"),
    "prw_one_camera": ("later",),
}


@dataclass(frozen=True)
class SceneSettings(Settings):
    protocol: tuple[str, ...] = setting(
        (),
        choices=(*PROTOCOLS["cuhk_sysu"], *PROTOCOLS["prw"]),
        help="Person search: CUHK-SYSU's gallery sizes and subsets (default 100), or PRW's (default original).",
    )
    true_boxes: bool = setting(False, help="Person search: rank the annotated boxes in place of a detector's.")
    boxes_per_image: tuple[float, ...] = setting(
        (5.0,), minimum=0.01, maximum=1000, help="PRW's original protocol: the mean numbers of detections to keep."
    )
