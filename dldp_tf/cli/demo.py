"""Runs every training stage on rendered people, scores the result on unseen cameras and writes a report.

The recipe is demo.cfg; any training flag overrides it. The run goes to runs/demo unless --workdir is given.
"""

import sys

from dldp_tf.cli.command import run
from dldp_tf.quiet import start_tensorflow
from dldp_tf.storage import packaged
from dldp_tf.training.settings import Recipe

PRESET = (f"--flagfile={packaged('flags') / 'demo.cfg'}", "--workdir=runs/demo")


def main(recipe: Recipe) -> None:
    start_tensorflow()
    from dldp_tf.evaluation.demo import run_demo

    for line in run_demo(recipe):
        print(line, flush=True)


if __name__ == "__main__":
    sys.exit(run(main))
