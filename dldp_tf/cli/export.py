"""Writes a model folder with its SavedModel, or an ONNX file, from a run (--workdir) or from a model (--model).

dldp export --model=accurate --output=served
dldp export --format=onnx --output=reid.onnx
"""

import sys
from dataclasses import dataclass
from pathlib import Path

from dldp_tf.cli.command import GivenFlags, run
from dldp_tf.cli.options import ModelOption
from dldp_tf.errors import InputError, require_extra
from dldp_tf.outputs import OutputKind, check_output
from dldp_tf.quiet import start_tensorflow
from dldp_tf.runtime.card import SAVED_MODEL_FOLDER, find_model
from dldp_tf.settings import setting

_ONNX = OutputKind("an ONNX model", rb"\x08.\x12\x07dldp-tf")


@dataclass(frozen=True)
class Options(ModelOption):
    output: Path | None = setting(None, help="The model folder, or the .onnx file, to write. Default: WORKDIR/model.")
    format: str = setting("saved_model", choices=("saved_model", "onnx"), help="What to write.")
    workdir: Path | None = setting(None, help="A run folder.")
    version: int = setting(1, minimum=1, help="The SavedModel's version. A higher one may replace the output's model.")


def main(options: Options, given: GivenFlags) -> None:
    if options.workdir and options.model:
        raise InputError("give --workdir or --model, not both.")
    if options.format == "onnx":
        given.refuse("version", because="an ONNX file has no versions")
        _to_onnx(find_model(options.workdir / "model" if options.workdir else options.model), options.output)
        return
    if options.output and options.output.suffix.lower() == ".onnx":
        raise InputError(f"{options.output} is named like an ONNX file; add --format=onnx, or name a folder.")
    if options.output and options.output.is_file():
        raise InputError(f"{options.output} is a file; expected a new or empty folder, or a model folder.")
    if not (options.workdir or options.output):
        raise InputError("give --workdir to export a run, or --output to export a model.")
    start_tensorflow()
    from dldp_tf.export.folder import publish
    from dldp_tf.training.exporting import export_run
    from dldp_tf.training.run import Run

    if options.workdir:
        print(*export_run(Run(options.workdir), options.output, options.version), sep="\n")
    elif options.output:
        publish(find_model(options.model), options.output, options.version)
        print(options.output / SAVED_MODEL_FOLDER / str(options.version))


def _to_onnx(model: Path, output: Path | None) -> None:
    if output is None or output.suffix.lower() != ".onnx":
        raise InputError("--format=onnx needs --output, with a name that ends in .onnx.")
    check_output(output, _ONNX)
    require_extra("onnx", "tensorflow", "tf2onnx")
    start_tensorflow()
    from dldp_tf.export.onnx_file import write_onnx

    write_onnx(model, output)
    print(output)


if __name__ == "__main__":
    sys.exit(run(main))
