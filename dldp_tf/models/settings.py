"""The shape of a baseline network."""

from dataclasses import dataclass

from dldp_tf.settings import Settings, setting


@dataclass(frozen=True)
class NetworkSettings(Settings):
    backbone: str = setting(
        "timm/resnet18.a1_in1k",
        help="inception (the paper's), inception_narrow, small, a ResNet, MobileNetV3 or DINOv2 on the model hub "
        "(NAME or NAME@REVISION) or in a folder, or file.py:function.",
    )
    blocks: int | None = setting(None, minimum=1, help="Keep only this many of a transformer's blocks.")
    height: int = setting(128, minimum=16, help="Input height in pixels.")
    width: int = setting(64, minimum=16, help="Input width in pixels.")
    stripes: int = setting(1, minimum=1, help="Horizontal stripes that are pooled apart.")
    dimensions: int = setting(128, minimum=2, help="Values in each expert's embedding.")
