"""Writes the domain and embeddings of every crop in a folder to an .npz file."""

import sys
from dataclasses import dataclass
from pathlib import Path

from dldp_tf.cli.command import run
from dldp_tf.cli.options import ModelOption
from dldp_tf.errors import InputError
from dldp_tf.runtime.model import load
from dldp_tf.settings import setting


@dataclass(frozen=True)
class Options(ModelOption):
    images: Path = setting(help="A folder of crops, searched at every depth.")
    output: Path = setting(help="The .npz file to write.")


def main(options: Options) -> None:
    if options.output.suffix.lower() != ".npz":
        raise InputError(f"--output is {options.output}; expected a name that ends in .npz.")
    options.output.parent.mkdir(parents=True, exist_ok=True)  # Fails now rather than after the work.
    embeddings = load(options.model).embed_folder(options.images)
    embeddings.save(options.output)
    print(f"{len(embeddings)} pictures embedded into {options.output}")


if __name__ == "__main__":
    sys.exit(run(main))
