"""What re-ranking and query expansion gain over the plain model, on unseen cameras.

python benchmarks/matching.py --data_root=DATA --workdir=EMBEDDINGS
"""

import dataclasses
import sys
from pathlib import Path

import numpy as np

from dldp_tf.cli.command import run
from dldp_tf.cli.options import ModelOption
from dldp_tf.data.sources import load_dataset
from dldp_tf.evaluation.benchmark import checked_trials, run_trials
from dldp_tf.evaluation.results import Evaluation
from dldp_tf.evaluation.scorers import stored_scorer
from dldp_tf.metrics import bootstrap
from dldp_tf.runtime.embeddings import Embeddings
from dldp_tf.runtime.model import load
from dldp_tf.search.reranking import RerankSettings
from dldp_tf.settings import setting

STEPS = {"query expansion": RerankSettings(query_expansion=True), "re-ranking": RerankSettings(rerank=True)}


@dataclasses.dataclass(frozen=True)
class Options(ModelOption):
    data_root: Path = setting(help="The folder that holds the data sets.")
    workdir: Path = setting(help="Keeps each set's embeddings as NAME.npz, for a rerun or `evaluate --embeddings`.")
    datasets: tuple[str, ...] = setting(("market1501", "ward"), help="Cards with one fixed split.")


def measure(options: Options, name: str) -> list[str]:
    """The set's rows of the table."""
    model = load(options.model)
    (trial,) = checked_trials(load_dataset(name, options.data_root), model.card)
    trial = dataclasses.replace(trial, gallery=[tracklet for tracklet in trial.gallery if not tracklet[0].junk])
    file = options.workdir / f"{name}.npz"
    if not file.exists() or Embeddings.load(file).model_id != model.model_id:
        pictures = list(dict.fromkeys(tracklet[0].picture for tracklet in (*trial.queries, *trial.gallery)))
        dataclasses.replace(model.embed(pictures), paths=np.array(list(map(str, pictures)))).save(file)
    stored = Embeddings.load(file)

    def score(gallery: list, settings: RerankSettings) -> Evaluation:
        splits = [dataclasses.replace(trial, gallery=gallery)]
        return run_trials(*stored_scorer(Path(name), stored, splits, settings), "", name, model.card.threshold)

    plain = score(trial.gallery, RerankSettings())
    gains = []
    for step, settings in STEPS.items():
        scores = score(trial.gallery, settings).scores
        cells = [bootstrap.gain(scores, plain.scores, measure) for measure in ("map", "rank1")]
        gains.append(f"| {name} | {step} | {cells[0]} | {cells[1]} |")
    return gains


def main(options: Options) -> None:
    rows = [row for name in options.datasets for row in measure(options, name)]
    print("| Set | Option | mAP gain | Rank-1 gain |\n|---|---|---:|---:|", *rows, sep="\n")


if __name__ == "__main__":
    sys.exit(run(main))
