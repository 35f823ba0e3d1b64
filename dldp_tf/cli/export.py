"""Writes a model folder with its SavedModel, from a run (--workdir) or from another model folder (--model)."""

import sys
from dataclasses import dataclass
from pathlib import Path

from dldp_tf.cli.command import run
from dldp_tf.cli.options import ModelOption
from dldp_tf.errors import InputError
from dldp_tf.quiet import start_tensorflow
from dldp_tf.runtime.card import SAVED_MODEL_FOLDER, find_model
from dldp_tf.settings import setting


@dataclass(frozen=True)
class Options(ModelOption):
    workdir: Path | None = setting(None, help="A run folder.")
    output: Path | None = setting(None, help="The model folder to write. Default: WORKDIR/model.")
    version: int = setting(1, minimum=1, help="The SavedModel's version. A higher one may replace the output's model.")


def main(options: Options) -> None:
    if options.workdir and options.model:
        raise InputError("give --workdir or --model, not both.")
    start_tensorflow()
    from dldp_tf.export.folder import publish
    from dldp_tf.training.exporting import export_run
    from dldp_tf.training.run import Run

    if options.workdir:
        print(*export_run(Run(options.workdir), options.output, options.version), sep="\n")
    elif options.output:
        publish(find_model(options.model), options.output, options.version)
        print(options.output / SAVED_MODEL_FOLDER / str(options.version))
    else:
        raise InputError("give --workdir to export a run, or --output to export a model.")


if __name__ == "__main__":
    sys.exit(run(main))
