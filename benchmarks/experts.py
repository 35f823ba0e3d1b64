"""Do the experts help? Trains the controls beside a finished run, and scores them all on unseen cameras.

    python benchmarks/experts.py --flagfile=default.cfg --data_root=DATA --workdir=runs/default

Give the run's own flags. Scores are in float32; where the experts are heads, one pass serves every variant.
"""

# ruff: noqa: E402
import dataclasses
import sys

from dldp_tf.quiet import start_tensorflow

start_tensorflow()  # Before Keras imports it, or some CPUs train without oneDNN, at half the speed.

import keras
import numpy as np
from scipy.special import softmax
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score

from dldp_tf.cli.command import run
from dldp_tf.data.pictures import read_picture
from dldp_tf.data.sources import load_dataset
from dldp_tf.evaluation.protocols import first_frames, trials
from dldp_tf.metrics import bootstrap
from dldp_tf.metrics.ranking import RankingScores, score_ranking
from dldp_tf.models.backbones import split_baseline, stages_of
from dldp_tf.models.weights import load_model
from dldp_tf.runtime.embeddings import Embeddings, similarity, unit_length
from dldp_tf.settings import Settings, setting
from dldp_tf.training.batches import FeatureFeed, Feed, PictureFeed
from dldp_tf.training.discovery import discover_domains
from dldp_tf.training.experts import train_experts
from dldp_tf.training.pipeline import start
from dldp_tf.training.pool import Crops, Pool
from dldp_tf.training.records import Pictures, Vectors
from dldp_tf.training.run import WEIGHTS_FILE, Run
from dldp_tf.training.settings import Recipe

# Each control's row in the table, and the flags of discovery that it changes.
CONTROLS: dict[str, tuple[str, dict[str, object]]] = {
    "longer": ("Baseline, trained as much longer", {"domains": 1}),
    "random": ("Experts on random domains", {"discovery_start": "random"}),
    "autoencoder": ("Autoencoder start", {"discovery_start": "autoencoder"}),
    **{f"k{count}": (f"k = {count}", {"domains": count}) for count in (2, 4, 16)},
}


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    tests: tuple[str, ...] = setting(("market1501", "ward"), help="Cards with one fixed split.")
    controls: tuple[str, ...] = setting(tuple(CONTROLS), choices=tuple(CONTROLS), help="The controls to train.")


class Test:
    """A test set, as the inputs of what follows the shared trunk."""

    def __init__(self, name: str, recipe: Recipe, trunk: keras.Model, heads_only: bool) -> None:
        (trial,) = trials(load_dataset(name, recipe.data.data_root))
        self.queries = first_frames(trial.queries)
        self.gallery = [sample for sample in first_frames(trial.gallery) if not sample.junk]
        row_of = {picture: row for row, picture in enumerate({s.picture: 0 for s in self.queries + self.gallery})}
        self.rows = [[row_of[sample.picture] for sample in side] for side in (self.queries, self.gallery)]
        size = trunk.input_shape[1:3]
        crops = Crops(Pictures.of(list(row_of), size), *np.zeros((3, len(row_of)), int))
        self.feed: Feed = PictureFeed(crops, recipe.batches, size, trunk)
        if heads_only:
            path = Run(recipe.job.workdir).folder / "controls" / f"{name}.tfrecord"
            features = Vectors.kept(path, lambda: PictureFeed(crops, recipe.batches, size).outputs(trunk))
            self.feed = FeatureFeed(crops, recipe.batches, features)

    def embed(self, trained: Run) -> Embeddings:
        stages = [trained.discovery, *map(trained.expert, range(trained.discovery.flags["domains"]))]
        logits, *vectors = (self.feed.predict(load_model(stage.folder / WEIGHTS_FILE)) for stage in stages)
        return Embeddings(unit_length(np.stack(vectors, axis=1)), softmax(logits, axis=1))

    def score(self, embeddings: Embeddings) -> RankingScores:
        queries, gallery = (embeddings[rows] for rows in self.rows)
        return score_ranking(lambda rows: similarity(queries[rows], gallery), self.queries, self.gallery)

    def score_softly(self, embeddings: Embeddings) -> RankingScores:
        """Every expert's cosine counts, by the probability that the selector gives it for the query."""
        queries, gallery = (embeddings[rows] for rows in self.rows)
        weighted = queries.embeddings * queries.domain_probabilities[..., None]
        left, right = (vectors.reshape(len(vectors), -1) for vectors in (weighted, gallery.embeddings))
        return score_ranking(lambda rows: left[rows] @ right.T, self.queries, self.gallery)


def alone(vectors: np.ndarray) -> Embeddings:
    return Embeddings(unit_length(np.asarray(vectors))[:, None], np.ones((len(vectors), 1)))


def train_control(recipe: Recipe, pool: Pool, name: str) -> Run:
    steps_factor, discovery = recipe.discovery.domains if name == "longer" else 1, CONTROLS[name][1]
    workdir, experts = Run(recipe.job.workdir).folder, recipe.experts
    control = dataclasses.replace(
        recipe,
        job=dataclasses.replace(recipe.job, workdir=workdir / "controls" / name, baseline=workdir),
        discovery=dataclasses.replace(recipe.discovery, **discovery),
        experts=dataclasses.replace(
            experts, expert_steps=steps_factor * experts.expert_steps, mining_steps=steps_factor * experts.mining_steps
        ),
    )
    discover_domains(control, pool)
    train_experts(control, pool)
    return Run(control.job.workdir)


def describe_domains(domains: np.ndarray, crops: Crops) -> str:
    """Against sources, and against clusters of the mean colours of each picture's middle, in four bands."""
    colours = np.array([read_picture(picture, (6, 3))[1:5, 1].ravel() for picture in crops.encoded], float)
    outfits = KMeans(domains.max() + 1, n_init=3, random_state=0).fit_predict(colours)
    together = np.bincount(crops.person * (domains.max() + 1) + domains)
    pairs = [(counts * (counts - 1.0)).sum() for counts in (together, np.bincount(crops.person))]
    source, colour = (normalized_mutual_info_score(labels, domains) for labels in (crops.source, outfits))
    chance = ((np.bincount(domains) / len(domains)) ** 2).sum()
    return (
        f"Normalised mutual information of the domains with source {source:.2f}, with clothing colour {colour:.2f}. "
        f"Two pictures of one person share a domain in {pairs[0] / pairs[1]:.0%} of cases; chance is {chance:.0%}."
    )


def main(recipe: Recipe, options: Options) -> None:
    own, (recipe, pool) = Run(recipe.job.workdir), start("discover", recipe)
    runs = {CONTROLS[name][0]: train_control(recipe, pool, name) for name in options.controls}
    trunk, branch = split_baseline(load_model(own.baseline.folder / WEIGHTS_FILE), recipe.discovery.split)
    print(describe_domains(own.discovery.arrays("domains")["domain"], pool.training))
    for name in options.tests:
        test = Test(name, recipe, trunk, heads_only=len(stages_of(branch)) == 1)
        chosen = test.embed(own)
        variants = {
            "Baseline": alone(test.feed.predict(branch)),
            f"Selector's choice, k = {recipe.discovery.domains}": chosen,
            "One expert, the largest domain's": alone(chosen.embeddings[:, np.argmax(own.discovery.results["sizes"])]),
            "All experts averaged": alone(chosen.side_by_side()),
            **{label: test.embed(trained) for label, trained in runs.items()},
        }
        scores = {label: test.score(embeddings) for label, embeddings in variants.items()}
        scores["Soft selection"] = test.score_softly(chosen)
        print(f"\n| {name} | mAP | Rank-1 | mAP over the baseline |\n|---|---|---|---|")
        for label, found in scores.items():
            gain = "{:+.2f} [{:+.2f}, {:+.2f}]".format(*bootstrap.gain(found, scores["Baseline"]))
            print(f"| {label} | {bootstrap.interval(found)} | {found.cmc([1])[0]:.1f} | {gain} |", flush=True)


if __name__ == "__main__":
    sys.exit(run(main))
