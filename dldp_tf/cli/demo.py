"""Runs every training stage on rendered people, then indexes rendered video, searches it and finds its people.

    dldp demo --workdir=runs/demo

The recipe is demo.cfg; a training flag overrides it. The run goes to runs/demo unless --workdir is given.
"""

import sys

from dldp_tf.cli.command import GivenFlags, run
from dldp_tf.quiet import start_tensorflow
from dldp_tf.storage import packaged
from dldp_tf.training.settings import Recipe

PRESET = (f"--flagfile={packaged('flags') / 'demo.cfg'}", "--workdir=runs/demo")


def main(recipe: Recipe, given: GivenFlags) -> None:
    given.refuse("datasets", "data_root", "tfds_dir", because="the demo renders its own data into its workdir")
    start_tensorflow()
    from dldp_tf.evaluation.demo import run_demo

    for line in run_demo(recipe):
        print(line, flush=True)


if __name__ == "__main__":
    sys.exit(run(main))
