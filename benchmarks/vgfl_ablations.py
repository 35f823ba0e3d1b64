"""Prints the VGFL paper's ablations as tables and, with --report, also draws them."""

import dataclasses
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from dldp_tf.classic.tracklets import Tracklets
from dldp_tf.cli.command import run
from dldp_tf.cli.options import ModelOption
from dldp_tf.data.sources import load_dataset
from dldp_tf.evaluation.benchmark import checked_trials
from dldp_tf.evaluation.methods.distances import TrackletDistance, Unsupervised
from dldp_tf.evaluation.methods.features import FeatureSource
from dldp_tf.evaluation.methods.settings import FeatureSettings
from dldp_tf.evaluation.protocols import Trial
from dldp_tf.progress import progress
from dldp_tf.reports import figure_uri, write_report
from dldp_tf.runtime.model import Model, load
from dldp_tf.settings import setting
from dldp_tf.site.alignment import camera_alignment

POOLINGS, ROUNDS, ATOMS, ALIGNED = "Pooling", "DGM's round", "Dictionary size", "After camera alignment"
DGM, PUBLISHED_DGM, VGFL = "raw, mean", "raw, mean_distance", "adaptable, fusion"

_HEADINGS = ("rank-1", "rank-5", "mAP")


@dataclasses.dataclass(frozen=True)
class Ablations:
    title: str
    scores: dict[str, dict[str, np.ndarray]]  # by table and row: [splits, 3], in the order of the headings

    def tables(self) -> dict[str, list[tuple[str, ...]]]:
        """Each table's rows as text, headings first. A cell is a mean and its standard deviation over the splits."""
        rows = self.scores[POOLINGS]
        margins = {f"over {name}": rows[VGFL] - rows[name] for name in (DGM, PUBLISHED_DGM)}
        return {
            title: [(title, *_HEADINGS), *((name, *map(_cell, scores.T)) for name, scores in table.items())]
            for title, table in (self.scores | {"VGFL's margin": margins}).items()
        }

    def markdown(self) -> str:
        blocks = [[head, ("---",) * len(head), *rows] for head, *rows in self.tables().values()]
        return "\n\n".join([self.title, *("\n".join(f"| {' | '.join(row)} |" for row in block) for block in blocks)])

    def write_report(self, path: Path) -> None:
        from matplotlib.figure import Figure  # Slow to import.

        plots = {}
        for title, table in self.scores.items():
            figure = Figure(figsize=(6, 3))
            axes, rank1 = figure.subplots(), np.array([scores[:, 0] for scores in table.values()])
            if title in (ROUNDS, ATOMS):
                axes.errorbar(list(table), rank1.mean(axis=1), rank1.std(axis=1), marker="o")
                axes.set(xlabel=title, ylabel="rank-1 (%)")
            else:
                axes.barh(list(table), rank1.mean(axis=1), xerr=rank1.std(axis=1))
                axes.set(xlabel="rank-1 (%)", yinverted=True)
            plots[title] = figure_uri(figure)
        write_report(path, Path(__file__).with_suffix(".html"), title=self.title, tables=self.tables(), plots=plots)


def ablate(
    splits: Sequence[Trial], settings: FeatureSettings, model: Model | None, dictionary_sizes: Sequence[int]
) -> Ablations:
    source = FeatureSource(settings, model)
    scores: dict[str, dict[str, list[list[float]]]] = defaultdict(lambda: defaultdict(list))
    for trial in progress(splits, label="ablating", unit="splits"):
        features = source.fit(trial.train).reduced(trial.train, settings.components)
        train, queries, gallery = (features(side) for side in (trial.train, trial.queries, trial.gallery))
        for table, row, comparison, sides in _variants(train, [queries, gallery], settings, dictionary_sizes):
            summary = trial.score(comparison.score_rows(*sides)).summary()
            scores[table][row].append([summary["rank1"], summary["rank5"], summary["map"]])
    title = f"VGFL on {splits[0].dataset.name.partition('@')[0]}: {settings.features} features, {len(splits)} split(s)"
    return Ablations(title, {name: {row: np.array(s) for row, s in table.items()} for name, table in scores.items()})


def _variants(
    train: Tracklets, test: Sequence[Tracklets], settings: FeatureSettings, dictionary_sizes: Sequence[int]
) -> Iterator[tuple[str, str, TrackletDistance, list[Tracklets]]]:
    """Each row's table, name and fitted comparison, with the queries and the gallery pooled for it."""

    def rounds(learner: Unsupervised, comparison: TrackletDistance) -> list[tuple[TrackletDistance, list[Tracklets]]]:
        sides = [comparison.pooled_blocks(part for _, part in side.blocks()) for side in test]
        return [(fitted, sides) for fitted in learner.by_round(comparison)]

    learner = Unsupervised(train, settings)
    for kind, vgfl in (("raw", None), ("adaptable", learner.vgfl)):
        for pooling in ("mean", "min", "min_distance", "mean_distance"):
            yield POOLINGS, f"{kind}, {pooling}", *rounds(learner, TrackletDistance(pooling, vgfl))[-1]
    fused = rounds(learner, TrackletDistance("fusion", learner.vgfl))
    yield POOLINGS, VGFL, *fused[-1]
    for number, variant in enumerate(fused):
        yield ROUNDS, str(number), *variant
    for atoms in sorted({*dictionary_sizes, settings.atoms}):
        if atoms == settings.atoms:
            yield ATOMS, str(atoms), *fused[-1]
        else:
            vgfl = learner.vgfl_with(dataclasses.replace(settings, atoms=atoms))
            yield ATOMS, str(atoms), *rounds(learner, TrackletDistance("fusion", vgfl))[-1]

    alignment = camera_alignment(train)
    train, *test = (side.with_frames(alignment(side.frames)) for side in (train, *test))
    learner = Unsupervised(train, settings)
    means = rounds(learner, TrackletDistance())
    yield ALIGNED, "alone", *means[0]
    yield ALIGNED, "with DGM", *means[-1]
    yield ALIGNED, "with VGFL", *rounds(learner, TrackletDistance("fusion", learner.vgfl))[-1]


def _cell(scores: np.ndarray) -> str:
    return f"{scores.mean():.1f}" + (f" ± {scores.std(ddof=1):.1f}" if len(scores) > 1 else "")


@dataclasses.dataclass(frozen=True)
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
