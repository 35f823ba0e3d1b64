"""Trains one network on all people of the pooled data sets.

    dldp train_baseline --flagfile=default.cfg --datasets=people.csv --workdir=runs/mine

All training stages take the same flags, so that one recipe serves them all.
"""

import sys

from dldp_tf.cli.command import run
from dldp_tf.quiet import start_tensorflow
from dldp_tf.training.settings import Recipe


def main(recipe: Recipe) -> None:
    start_tensorflow()
    from dldp_tf.training.pipeline import run_stage

    print(run_stage("train_baseline", recipe))


if __name__ == "__main__":
    sys.exit(run(main))
