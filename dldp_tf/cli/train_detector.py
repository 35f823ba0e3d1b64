"""Trains the small person detector, and converts it to int8. Run it again to go on after a stop.

dldp train_detector --flagfile=detector.cfg --data_root=DATA --workdir=runs/detector
"""

import sys

from dldp_tf.cli.command import run
from dldp_tf.quiet import start_tensorflow
from dldp_tf.training.detector.settings import DetectorRecipe


def main(recipe: DetectorRecipe) -> None:
    start_tensorflow()
    from dldp_tf.training.detector.pipeline import train_detector

    print(train_detector(recipe))


if __name__ == "__main__":
    sys.exit(run(main))
