"""Checks data sets, builds them with TFDS at the network's input size, and prints their counts.

    dldp prepare --flagfile=finetune.cfg --datasets=people.csv

Without --datasets, it says which benchmarks are under --data_root and where to get the rest.
"""

import sys

from dldp_tf.cli.command import run
from dldp_tf.errors import InputError
from dldp_tf.quiet import start_tensorflow
from dldp_tf.training.settings import Recipe


def main(recipe: Recipe) -> None:
    from dldp_tf.data.catalogue import describe, survey, unmatched_queries

    if recipe.data.datasets:
        start_tensorflow()
        from dldp_tf.training.earlier_models import input_sizes
        from dldp_tf.training.pool import build_all, load_datasets, training_split, unlabelled_set

        sizes, tfds_dir = input_sizes(recipe), recipe.data.tfds_dir
        for dataset in load_datasets(recipe.data):
            print(*filter(None, [describe(dataset), unmatched_queries(dataset)]), sep="\n", flush=True)
            if dataset.training_samples():
                build_all([training_split(dataset)], sizes, tfds_dir)
        build_all(list(map(unlabelled_set, recipe.teaching.unlabelled)), sizes, tfds_dir)
    elif recipe.data.data_root:
        print(*survey(recipe.data.data_root), sep="\n")
    else:
        raise InputError("give --datasets to build them, or --data_root to see which benchmarks are there.")


if __name__ == "__main__":
    sys.exit(run(main))
