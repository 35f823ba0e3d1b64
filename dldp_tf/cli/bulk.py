"""Does the work of `dldp index` or `dldp embed` on a cluster, through Apache Beam.

Every worker needs this package, and must see the input and the index or output at the same paths.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

from dldp_tf.bulk.cluster import ClusterSettings
from dldp_tf.cli.command import run
from dldp_tf.cli.options import ModelOption
from dldp_tf.detection.loading import DetectorSettings
from dldp_tf.errors import InputError, require_extra
from dldp_tf.ingest.inputs import InputSettings, Labels, list_sources, real_path
from dldp_tf.settings import setting
from dldp_tf.video.settings import VideoSettings


@dataclass(frozen=True)
class Options(ModelOption):
    input: tuple[Path, ...] = setting(repeated=True, help="A picture, a video, or a folder of them. May be repeated.")
    index: Path | None = setting(None, help="The index to add to.")
    output: Path | None = setting(None, help="Instead of --index: the .npz file to write, for one folder of crops.")

    def __post_init__(self) -> None:
        if bool(self.index) == bool(self.output):
            raise InputError("give either --index, to add to an index, or --output, to write embeddings.")


def main(
    options: Options,
    cluster: ClusterSettings,
    kinds: InputSettings,
    labels: Labels,
    detection: DetectorSettings,
    video: VideoSettings,
) -> int:
    require_extra("bulk", "apache_beam", "distributed")
    from dldp_tf.bulk.jobs import bulk_embed, bulk_index
    from dldp_tf.index.own_model import model_for
    from dldp_tf.ingest.reading import Reader
    from dldp_tf.runtime.model import Model

    model = Model(model_for(options.index, options.model))
    if options.index:
        sources = list_sources(map(real_path, options.input), kinds, labels)
        added = bulk_index(options.index, sources, Reader(model, detection, video), cluster)
        print(added.summary())
        return 1 if added.skipped else 0
    if options.output:
        if len(options.input) > 1 or kinds != InputSettings() or labels != Labels():
            raise InputError("--output takes one folder of crops; for scenes, video, cameras or clocks, use --index.")
        embeddings = bulk_embed(model, options.input[0], options.output, cluster)
        print(f"{len(embeddings)} pictures embedded into {options.output}")
    return 0


if __name__ == "__main__":
    sys.exit(run(main))
