"""Prints the VGFL paper's ablations as tables and, with --report, also draws them."""

import sys
from dataclasses import dataclass
from pathlib import Path

from dldp_tf.cli.command import run
from dldp_tf.cli.options import ModelOption
from dldp_tf.data.sources import load_dataset
from dldp_tf.evaluation.benchmark import checked_trials
from dldp_tf.evaluation.classic_settings import FeatureSettings
from dldp_tf.evaluation.vgfl_ablations import ablate
from dldp_tf.runtime.model import load
from dldp_tf.settings import setting


@dataclass(frozen=True)
class Options(ModelOption):
    dataset: str = setting("ward_video", help="A data set with a training split and several cameras.")
    data_root: Path | None = setting(None, help="The folder that holds the named data sets.")
    dictionary_sizes: tuple[int, ...] = setting((25, 50, 200), minimum=1, help="Sizes to try beside --atoms.")
    report: Path | None = setting(None, help="An HTML file for the tables and their plots.")


def main(options: Options, settings: FeatureSettings) -> None:
    model = load(options.model) if settings.needs_model else None
    dataset = load_dataset(options.dataset, options.data_root)
    splits = checked_trials(dataset, model.card if model else None, tracklets=True)
    ablations = ablate(splits, settings, model, options.dictionary_sizes)
    print(ablations.markdown())
    if options.report:
        ablations.write_report(options.report)


if __name__ == "__main__":
    sys.exit(run(main))
