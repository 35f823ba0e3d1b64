"""Checks data sets, builds them with TFDS and prints their counts.

Without --datasets, it says which benchmarks are under --data_root and where to get the rest.
"""

import sys

from dldp_tf.cli.command import run
from dldp_tf.errors import InputError
from dldp_tf.quiet import start_tensorflow
from dldp_tf.training.settings import Recipe


def main(recipe: Recipe) -> None:
    from dldp_tf.data.catalogue import describe, survey

    if recipe.data.datasets:
        start_tensorflow()
        from dldp_tf.training.pool import build_training_split, load_datasets

        for dataset in load_datasets(recipe.data):
            print(describe(dataset), flush=True)
            if dataset.training_samples():
                build_training_split(dataset, recipe.data.tfds_dir)
    elif recipe.data.data_root:
        print(*survey(recipe.data.data_root), sep="\n")
    else:
        raise InputError("give --datasets to build them, or --data_root to see which benchmarks are there.")


if __name__ == "__main__":
    sys.exit(run(main))
