"""Do the experts help? Trains the controls beside a finished run, and scores them all on unseen cameras.

    python benchmarks/experts.py --flagfile=default.cfg --data_root=DATA --workdir=runs/default

The run's experts must be heads on one trunk, so that one pass in float32 serves every variant.
"""

import dataclasses
import functools
import sys
from pathlib import Path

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
from dldp_tf.models.backbones import split_baseline
from dldp_tf.models.weights import load_model
from dldp_tf.runtime.embeddings import Embeddings, similarity, unit_length
from dldp_tf.settings import Settings, setting
from dldp_tf.training.batches import PictureFeed
from dldp_tf.training.discovery import discover_domains
from dldp_tf.training.experts import train_experts
from dldp_tf.training.pool import Crops, Pool, load_pool
from dldp_tf.training.run import WEIGHTS_FILE, Run, Stage
from dldp_tf.training.settings import Recipe
from dldp_tf.training.teacher import starting_card


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    tests: tuple[str, ...] = setting(("market1501", "ward"), help="Cards with one fixed split.")


class Test:
    """A test set's pictures as the trunk's outputs."""

    def __init__(self, name: str, recipe: Recipe) -> None:
        (trial,) = trials(load_dataset(name, recipe.data.data_root))
        self.queries = first_frames(trial.queries)
        self.gallery = [sample for sample in first_frames(trial.gallery) if not sample.junk]
        row_of = {picture: row for row, picture in enumerate({s.picture: 0 for s in self.queries + self.gallery})}
        self.rows = [[row_of[sample.picture] for sample in side] for side in (self.queries, self.gallery)]
        own = Run(recipe.job.workdir)

        def compute() -> dict[str, np.ndarray]:
            trunk = split_baseline(load_model(own.baseline.folder / WEIGHTS_FILE), -1)[0]
            encoded = np.array([Path(str(picture)).read_bytes() for picture in row_of], object)
            crops = Crops(encoded, *np.zeros((3, len(encoded)), int))
            return {"features": PictureFeed(crops, recipe.batches, trunk.input_shape[1:3]).predict(trunk)}

        self.features = Stage(own.folder / "controls").arrays(name, compute)["features"]

    def score(self, embeddings: Embeddings) -> RankingScores:
        queries, gallery = (embeddings[rows] for rows in self.rows)
        return score_ranking(lambda rows: similarity(queries[rows], gallery), self.queries, self.gallery)

    def score_softly(self, embeddings: Embeddings) -> RankingScores:
        """Every expert's cosine counts, by the probability that the selector gives it for the query."""
        queries, gallery = (embeddings[rows] for rows in self.rows)
        weighted = queries.embeddings * queries.domain_probabilities[..., None]
        left, right = (vectors.reshape(len(vectors), -1) for vectors in (weighted, gallery.embeddings))
        return score_ranking(lambda rows: left[rows] @ right.T, self.queries, self.gallery)


def embed(trained: Run, features: np.ndarray) -> Embeddings:
    stages = [trained.discovery, *map(trained.expert, range(trained.discovery.flags["domains"]))]
    logits, *vectors = (np.asarray(load_model(stage.folder / WEIGHTS_FILE)(features)) for stage in stages)
    return Embeddings(unit_length(np.stack(vectors, axis=1)), softmax(logits, axis=1))


def alone(vectors: np.ndarray) -> Embeddings:
    return Embeddings(unit_length(np.asarray(vectors))[:, None], np.ones((len(vectors), 1)))


def train_control(recipe: Recipe, pool: Pool, name: str, steps_factor: int = 1, **discovery: object) -> Run:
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
    own, pool = Run(recipe.job.workdir), load_pool(recipe.data, starting_card(recipe))
    control = functools.partial(train_control, recipe, pool)
    runs = {
        "Baseline, trained as much longer": control("longer", recipe.discovery.domains, domains=1),
        "Experts on random domains": control("random", discovery_start="random"),
        "Autoencoder start": control("autoencoder", discovery_start="autoencoder"),
        **{f"k = {count}": control(f"k{count}", domains=count) for count in (2, 4, 16)},
    }
    head = split_baseline(load_model(own.baseline.folder / WEIGHTS_FILE), -1)[1]
    print(describe_domains(own.discovery.arrays("domains")["domain"], pool.training))
    for name in options.tests:
        test = Test(name, recipe)
        chosen = embed(own, test.features)
        variants = {
            "Baseline": alone(head(test.features)),
            f"Selector's choice, k = {recipe.discovery.domains}": chosen,
            "One expert, the largest domain's": alone(chosen.embeddings[:, np.argmax(own.discovery.results["sizes"])]),
            "All experts averaged": alone(chosen.side_by_side()),
            **{label: embed(trained, test.features) for label, trained in runs.items()},
        }
        scores = {label: test.score(embeddings) for label, embeddings in variants.items()}
        scores["Soft selection"] = test.score_softly(chosen)
        print(f"\n| {name} | mAP | Rank-1 | mAP over the baseline |\n|---|---|---|---|")
        for label, found in scores.items():
            gain = "{:+.2f} [{:+.2f}, {:+.2f}]".format(*bootstrap.gain(found, scores["Baseline"]))
            print(f"| {label} | {bootstrap.interval(found)} | {found.cmc([1])[0]:.1f} | {gain} |", flush=True)


if __name__ == "__main__":
    sys.exit(run(main))
