"""Does the work of `dldp index` or `dldp embed` on a cluster, through Apache Beam.

Every worker needs this package, and must see the input and the workdir at the same paths.

    dldp bulk --scheduler=tcp://HOST:8786 --input=/shared/footage --workdir=/shared/work --index=site
"""

import sys
from dataclasses import dataclass
from pathlib import Path

from dldp_tf.bulk.cluster import ClusterSettings
from dldp_tf.cli.command import GivenFlags, run
from dldp_tf.cli.options import ModelOption
from dldp_tf.detection.loading import DetectorSettings
from dldp_tf.errors import InputError, require_extra
from dldp_tf.ingest.inputs import InputSettings, Labels, not_pictures_text
from dldp_tf.settings import setting
from dldp_tf.video.settings import VideoSettings

REMEMBERED = ("detector",)


@dataclass(frozen=True)
class Options(ModelOption):
    input: tuple[Path, ...] = setting(
        repeated=True, help="A picture, a video, a folder of them, or a table. May be repeated."
    )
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
    given: GivenFlags,
) -> int:
    require_extra("bulk", "apache_beam", "distributed")
    from dldp_tf.bulk.jobs import bulk_embed, bulk_index
    from dldp_tf.cli.embed import check_embeddings_output, report
    from dldp_tf.index.own_model import model_for
    from dldp_tf.index.plans import Request
    from dldp_tf.index.store import Store
    from dldp_tf.ingest.reading import Reader
    from dldp_tf.runtime.model import Model

    reader = Reader(Model(model_for(options.index, options.model)))
    if options.output:
        if len(options.input) > 1:
            raise InputError("--output takes one folder of crops; for several inputs, use --index.")
        given.refuse(InputSettings, Labels, DetectorSettings, VideoSettings, because="--output takes only crops")
        check_embeddings_output(options.output)
        passed_over = not_pictures_text(options.input[0])
        embeddings = bulk_embed(reader, options.input[0], options.output, cluster)
        return report(len(embeddings), options.output, passed_over, reader.coverage)
    assert options.index
    request = Request.of(kinds, labels, detection, video, given=given.names, strict=True)
    added = bulk_index(options.index, reader.model, options.input, request, cluster)
    print(added.summary(gaps=False), Store(options.index).summary(), sep="\n")
    return 1 if added.skipped else 0


if __name__ == "__main__":
    sys.exit(run(main))
