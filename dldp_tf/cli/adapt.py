"""Fits a model to your cameras, without labels, and writes it to WORKDIR/model."""

import sys
from dataclasses import dataclass
from pathlib import Path

from dldp_tf.adaptation.settings import AdaptSettings
from dldp_tf.cli.command import run
from dldp_tf.cli.options import ModelOption
from dldp_tf.detection.loading import DetectorSettings
from dldp_tf.ingest.inputs import InputSettings
from dldp_tf.quiet import start_tensorflow
from dldp_tf.settings import setting
from dldp_tf.video.settings import VideoSettings


@dataclass(frozen=True)
class Options(ModelOption):
    dataset: tuple[str, ...] = setting(
        repeated=True,
        help="A table or a card's name; or a camera's video or folder, repeated for each camera; "
        "or one folder that holds those.",
    )
    data_root: Path | None = setting(None, help="The folder under which cards' names are looked up.")
    workdir: Path = setting(help="The run folder. The same command goes on from it after a stop.")


def main(
    options: Options, settings: AdaptSettings, kinds: InputSettings, detection: DetectorSettings, video: VideoSettings
) -> None:
    from dldp_tf.ingest.cameras import camera_dataset, named_dataset
    from dldp_tf.ingest.reading import Reader
    from dldp_tf.runtime.model import load

    model = load(options.model)
    dataset = named_dataset(options.dataset, options.data_root) or camera_dataset(
        options.dataset, kinds, Reader(model, detection, video), options.workdir / "crops"
    )
    start_tensorflow()
    from dldp_tf.adaptation.adapt import adapt

    print(adapt(model, dataset, options.workdir, settings))


if __name__ == "__main__":
    sys.exit(run(main))
