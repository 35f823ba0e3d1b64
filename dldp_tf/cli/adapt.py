"""Fits a model to your cameras, without labels, and writes it to WORKDIR/model unless it turns out worse.

dldp adapt --dataset=INDEX --workdir=runs/site
"""

import sys
from dataclasses import dataclass
from pathlib import Path

from dldp_tf.adaptation.settings import AdaptSettings
from dldp_tf.cli.command import GivenFlags, run
from dldp_tf.cli.options import ModelOption
from dldp_tf.detection.loading import DetectorSettings
from dldp_tf.errors import InputError
from dldp_tf.ingest.inputs import InputSettings
from dldp_tf.quiet import start_tensorflow
from dldp_tf.settings import setting
from dldp_tf.video.settings import VideoSettings


@dataclass(frozen=True)
class Options(ModelOption):
    dataset: tuple[str, ...] = setting(
        repeated=True,
        help="An index, a table or a card's name; or a camera's video or folder, repeated for each camera; "
        "or one folder that holds those.",
    )
    data_root: Path | None = setting(None, help="The folder under which cards' names are looked up.")
    workdir: Path = setting(help="The run folder. The same command goes on from it after a stop.")


def main(
    options: Options,
    settings: AdaptSettings,
    kinds: InputSettings,
    detection: DetectorSettings,
    video: VideoSettings,
    given: GivenFlags,
) -> None:
    from dldp_tf.adaptation.indexed import index_dataset, whole_model_of
    from dldp_tf.data.cards import card_names
    from dldp_tf.ingest.cameras import camera_dataset, named_dataset
    from dldp_tf.ingest.reading import Reader
    from dldp_tf.ingest.records import is_index
    from dldp_tf.runtime.model import load

    if settings.mode == "quick":
        given.refuse(*(name for name in vars(settings) if name != "mode"), because="only --mode=deep trains")
    first, *others = places = [Path(name).expanduser() for name in options.dataset]
    index = first if is_index(first) else None
    if others and any(map(is_index, places)):
        raise InputError("dataset names an index and more; give the index alone, with all cameras added to it.")
    if others or index or not (options.dataset[0].partition("@")[0] in card_names() or first.suffix.lower() == ".toml"):
        given.refuse("data_root", because="--dataset names no card")
    model = load(options.model or (index and whole_model_of(index)))
    if dataset := index_dataset(index) if index else named_dataset(options.dataset, options.data_root):
        given.refuse(InputSettings, DetectorSettings, VideoSettings, because=f"{first} holds crops already")
    else:
        reader = Reader(model, detection, video)
        dataset = camera_dataset(options.dataset, kinds, reader, options.workdir / "crops", given.names)
    start_tensorflow()
    from dldp_tf.adaptation.adapt import adapt

    print(adapt(model, dataset, options.workdir, settings))


if __name__ == "__main__":
    sys.exit(run(main))
