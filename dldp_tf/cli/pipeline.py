"""Runs prepare, train_baseline, discover, train_experts and export, skipping what is finished.

    dldp pipeline --flagfile=finetune.cfg --datasets=people.csv --workdir=runs/mine

All training stages take the same flags, so that one recipe serves them all.
"""

import sys

from dldp_tf.cli.command import run
from dldp_tf.quiet import start_tensorflow
from dldp_tf.training.settings import Recipe


def main(recipe: Recipe) -> None:
    start_tensorflow()
    from dldp_tf.training.pipeline import run_pipeline

    for line in run_pipeline(recipe):
        print(line, flush=True)


if __name__ == "__main__":
    sys.exit(run(main))
