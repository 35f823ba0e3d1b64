"""Person search in frames of PRW's camera 6, with true and with detected boxes.

python benchmarks/person_search.py --data_root=DATA

It uses DETR without close-ups. `fast`, which guides those, was trained on these frames, so it is not scored here.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

from dldp_tf.cli.command import run
from dldp_tf.cli.options import ModelOption
from dldp_tf.data.sources import load_dataset
from dldp_tf.detection.loading import DetectorSettings
from dldp_tf.evaluation.person_search import SceneBenchmark
from dldp_tf.evaluation.results import text_table
from dldp_tf.evaluation.search_settings import SceneSettings
from dldp_tf.runtime.model import load
from dldp_tf.settings import setting

PRESET = ("--detector=detr", "--noclose_ups")


@dataclass(frozen=True)
class Options(ModelOption):
    data_root: Path = setting(help="The folder that holds prw-c6s1/frames and train_pid.json.")


def main(options: Options, detector: DetectorSettings) -> None:
    model, dataset = load(options.model), load_dataset("prw_camera6", options.data_root)
    benchmarks = (SceneBenchmark(dataset, SceneSettings(true_boxes=true), detector) for true in (True, False))
    print(text_table([evaluation for benchmark in benchmarks for evaluation in benchmark.evaluate(model)]))


if __name__ == "__main__":
    sys.exit(run(main))
