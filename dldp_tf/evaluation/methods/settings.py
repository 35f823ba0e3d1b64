"""Which of the papers' features and methods `evaluate` scores. Imports nothing heavy."""

from dataclasses import dataclass
from pathlib import Path

from dldp_tf.adaptation.settings import MgnSettings
from dldp_tf.errors import InputError
from dldp_tf.settings import setting
from dldp_tf.vgfl.settings import VgflSettings


@dataclass(frozen=True)
class FeatureSettings(VgflSettings, MgnSettings):
    features: str = setting(
        "model",
        help="What describes a frame: the model, a hand-made descriptor, or an MGN trained on DGM's labels.",
        choices=("model", "lomo", "bow", "mgn"),
    )
    components: int = setting(600, help="PCA keeps this many values before anything is learned.", minimum=1)
    mgn_workdir: Path | None = setting(None, help="MGN: a folder for checkpoints, so that its training can resume.")

    @property
    def needs_model(self) -> bool:
        return self.features == "model"


@dataclass(frozen=True)
class MethodSettings(FeatureSettings):
    method: str = setting(
        "euclidean",
        help="What is learned on the training split: nothing, a supervised metric, or one without identities.",
        choices=("euclidean", "kissme", "xqda", "dgm", "vgfl"),
    )
    pooling: str | None = setting(
        None,
        help="How two tracklets' frames are compared. Default: fusion for vgfl, else mean.",
        choices=("mean", "min", "max", "min_distance", "mean_distance", "fusion"),
    )
    align: bool = setting(
        False, help="First take the cameras' offsets and the frame-to-frame noise out of the features."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pooling == "fusion" and self.method != "vgfl":
            raise InputError(f'pooling is "fusion", which is a part of VGFL, but method is "{self.method}".')

    @property
    def is_plain(self) -> bool:
        """Whether this is the model as `search` uses it."""
        return self.needs_model and self.method == "euclidean" and self.pooling is None and not self.align

    @property
    def learns(self) -> bool:
        return self.method != "euclidean" or self.align
