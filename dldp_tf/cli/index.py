"""Adds crops, scenes or video to an index, or removes them. Exits with 1 if a file had to be skipped.

With only --index, it says what the index holds.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

from dldp_tf.cli.command import run
from dldp_tf.cli.options import ModelOption
from dldp_tf.detection.loading import DetectorSettings
from dldp_tf.errors import InputError
from dldp_tf.ingest.inputs import InputSettings, Labels
from dldp_tf.settings import setting
from dldp_tf.video.settings import VideoSettings


@dataclass(frozen=True)
class Options(ModelOption):
    index: Path = setting(help="The index's folder. The first --input makes it.")
    input: tuple[Path, ...] = setting(
        (), repeated=True, help="A picture, a video, or a folder of them. May be repeated."
    )
    remove: tuple[Path, ...] = setting(
        (), repeated=True, help="A file or folder that was added, to erase from the index. May be repeated."
    )
    rebuild: bool = setting(False, help="Move the index to --model, from its stored crops and without detecting again.")

    def __post_init__(self) -> None:
        if self.remove and self.input:
            raise InputError("--remove names what to erase, and --input what to add; give one of them at a time.")


def main(
    options: Options, kinds: InputSettings, labels: Labels, detection: DetectorSettings, video: VideoSettings
) -> int:
    from dldp_tf.search.index import Index

    index = Index(options.index, options.model)
    if options.remove:
        print(f"Files erased: {index.remove(options.remove):,}.")
    if options.rebuild:
        index.rebuild()
    if not options.input:
        print(index.summary())
        return 0
    added = index.add(options.input, **vars(kinds), **vars(labels), detection=detection, video=video)
    print(index.summary(), added.summary(), sep="\n")
    return 1 if added.skipped else 0


if __name__ == "__main__":
    sys.exit(run(main))
