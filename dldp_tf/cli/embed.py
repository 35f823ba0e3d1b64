"""Writes the domain and embeddings of every crop in a folder to an .npz file. Exits with 1 if one had to be skipped.

dldp embed --images=crops --output=crops.npz
"""

import sys
from dataclasses import dataclass
from pathlib import Path

from dldp_tf.cli.command import run
from dldp_tf.cli.options import ModelOption
from dldp_tf.errors import InputError
from dldp_tf.ingest.inputs import not_pictures_text
from dldp_tf.ingest.reading import Reader
from dldp_tf.ingest.records import Coverage
from dldp_tf.outputs import EMBEDDINGS, check_output
from dldp_tf.runtime.model import load
from dldp_tf.settings import setting


@dataclass(frozen=True)
class Options(ModelOption):
    images: Path = setting(help="A folder of crops, searched at every depth.")
    output: Path = setting(help="The .npz file to write.")


def check_embeddings_output(output: Path) -> None:
    if output.suffix.lower() != ".npz":
        raise InputError(f"--output is {output}; expected a name that ends in .npz.")
    check_output(output, EMBEDDINGS)


def report(count: int, output: Path, passed_over: str, coverage: Coverage) -> int:
    """Prints the outcome and returns the exit status."""
    print(*filter(None, [f"{count} pictures embedded into {output}", passed_over, coverage.text()]), sep="\n")
    return 1 if coverage.skipped else 0


def main(options: Options) -> int:
    check_embeddings_output(options.output)
    passed_over, reader = not_pictures_text(options.images), Reader(load(options.model))
    embeddings = reader.model.embed_folder(options.images, on_error=reader.skip)
    embeddings.save(options.output)
    return report(len(embeddings), options.output, passed_over, reader.coverage)


if __name__ == "__main__":
    sys.exit(run(main))
