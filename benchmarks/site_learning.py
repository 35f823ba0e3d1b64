"""What an index gains by learning its site, what each step adds, and that thin evidence does no harm.

python benchmarks/site_learning.py --data_root=DATA --workdir=EMBEDDINGS

Settings are chosen with --datasets=market1501_val alone. The hard cases are always cut from that set.
"""

import dataclasses
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from dldp_tf import Embeddings, Model, load, similarity
from dldp_tf.cli.command import run
from dldp_tf.cli.options import ModelOption
from dldp_tf.data.dataset import Sample
from dldp_tf.data.pictures import read_picture
from dldp_tf.data.sources import load_dataset
from dldp_tf.evaluation.benchmark import checked_trials
from dldp_tf.metrics.ranking import score_query
from dldp_tf.settings import setting
from dldp_tf.site.learning import learn_site

STEPS = {
    "one metric": {"domains": "none", "averaging": False},
    "random domains": {"domains": "random", "averaging": False},
    "prototype domains": {"averaging": False},
    "one metric, averaged": {"domains": "none"},
    "random domains, averaged": {"domains": "random"},
    "prototype domains, averaged (the default)": {},
}


@dataclasses.dataclass(frozen=True)
class Options(ModelOption):
    data_root: Path = setting(help="The folder that holds the data sets.")
    workdir: Path = setting(help="Keeps each set's embeddings for a rerun.")
    datasets: tuple[str, ...] = setting(("market1501", "ward"), help="Cards; the first split of each is used.")
    grey: bool = setting(True, help="Also try the pictures in grey, which embeds them all again.")


@dataclasses.dataclass(frozen=True)
class Labelled:
    embeddings: Embeddings
    people: np.ndarray  # "" for a distractor
    cameras: np.ndarray
    junk: np.ndarray  # learned from, as an index would, but never scored
    pictures: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Labelled":
        return Labelled(*(column[rows] for column in vars(self).values()))


def labelled(options: Options, model: Model, name: str, *, grey: bool = False) -> tuple[Labelled, Labelled]:
    """A set's queries and gallery."""
    trial = checked_trials(load_dataset(name, options.data_root), model.card)[0]
    sides = [[tracklet[0] for tracklet in side] for side in (trial.queries, trial.gallery)]
    names = sorted({str(sample.picture) for side in sides for sample in side})
    file = options.workdir / f"{name}-{model.model_id}{'-grey' * grey}.npz"
    if not file.exists():
        pictures = [
            np.asarray(Image.fromarray(read_picture(n)).convert("L").convert("RGB")) if grey else n for n in names
        ]
        model.embed(pictures).save(file)
    stored = Embeddings.load(file)

    def columns(samples: list[Sample]) -> Labelled:
        facts = [(s.person or "", s.camera, s.junk, str(s.picture)) for s in samples]
        people, cameras, junk, pictures = map(np.array, zip(*facts, strict=True))
        return Labelled(stored[np.searchsorted(names, pictures)], people, cameras, junk, pictures)

    return columns(sides[0]), columns(sides[1])


def accuracy(scores: np.ndarray, queries: Labelled, gallery: Labelled, *, across: bool = True) -> np.ndarray:
    """mAP and rank-1 in percent. With `across`, a person's rows in the query's own camera do not count."""
    outcomes = []
    for row, person, camera in zip(scores, queries.people, queries.cameras, strict=True):
        own = gallery.people == person
        if len(right := row[own & (gallery.cameras != camera) if across else own]):
            outcome = score_query(right, np.sort(row[~own & ~gallery.junk & (row >= right.min())]), len(right))
            outcomes.append((outcome.step, outcome.first_hit == 1))
    return 100 * np.mean(outcomes, axis=0)


def print_steps(name: str, queries: Labelled, gallery: Labelled) -> None:
    def row(step: str, scores: np.ndarray, seconds: float) -> None:
        print("| {} | {} | {:.1f} | {:.1f} | {:.1f} |".format(name, step, *accuracy(scores, queries, gallery), seconds))

    row("plain", similarity(queries.embeddings, gallery.embeddings), 0)
    variants = {step: (gallery.cameras, ablations) for step, ablations in STEPS.items()}
    for step, (cameras, ablations) in (variants | {"the default, with no cameras named": (None, {})}).items():
        started = time.process_time()
        site = learn_site(gallery.embeddings, cameras, **ablations)
        seconds = time.process_time() - started
        row(step, site.scores(queries.embeddings), seconds)


def hard_cases(gallery: Labelled, rng: np.random.Generator) -> dict[str, Callable[[], tuple[np.ndarray, bool]]]:
    """Each draws a mask over the gallery, and says whether its matches must come from another camera."""
    people, person = np.unique(gallery.people, return_inverse=True)
    cameras, camera = np.unique(gallery.cameras, return_inverse=True)
    vectors = gallery.embeddings.side_by_side()
    centres = np.stack([vectors[person == number].mean(axis=0) for number in range(len(people))])

    def some(count: int) -> np.ndarray:
        return np.isin(person, rng.choice(len(people), count, replace=False))

    def one_each() -> np.ndarray:
        order = rng.permutation(len(person))
        return np.isin(np.arange(len(person)), order[np.unique(person[order], return_index=True)[1]])

    def uniformed() -> np.ndarray:
        alike = np.isin(person, np.argsort(-centres @ rng.choice(centres))[:25])
        return alike | (some(100) & (camera != rng.integers(len(cameras))))

    def most_seen(count: int) -> np.ndarray:
        return np.isin(person, rng.choice(np.argsort(-np.bincount(person))[:30], count, replace=False))

    return {
        "one camera": lambda: (camera == rng.integers(len(cameras)), False),
        "3 people": lambda: (most_seen(3), True),
        "8 people": lambda: (some(8), True),
        "20 people": lambda: (some(20), True),
        "one picture a person": lambda: (one_each(), True),
        "cameras that share nobody": lambda: (camera == rng.integers(len(cameras), size=len(people))[person], False),
        "a camera that sees only lookalikes": lambda: (uniformed(), True),
    }


def print_hard_cases(options: Options, model: Model) -> None:
    queries, gallery = labelled(options, model, "market1501_val")
    rng = np.random.default_rng(1)

    def compare(
        probes: Labelled, rows: Labelled, across: bool = True, cameras: np.ndarray | None = None
    ) -> list[float]:
        probes = probes[np.isin(probes.people, rows.people) & (across | np.isin(probes.cameras, rows.cameras))]
        # Cameras that share nobody see no query from elsewhere either.
        if not across:
            probes = probes[np.isin(np.char.add(probes.people, probes.cameras), np.char.add(rows.people, rows.cameras))]
        site = learn_site(rows.embeddings, rows.cameras if cameras is None else cameras)
        scores = similarity(probes.embeddings, rows.embeddings), site.scores(probes.embeddings)
        return [len(rows.people), *(accuracy(some, probes, rows, across=across)[0] for some in scores)]

    def drawn(draw: Callable[[], tuple[np.ndarray, bool]]) -> list[float]:
        mask, across = draw()
        return compare(queries, gallery[mask], across)

    results = {
        name: np.mean([drawn(draw) for _ in range(8)], axis=0) for name, draw in hard_cases(gallery, rng).items()
    }
    visits = np.unique(np.char.add(gallery.people, gallery.cameras), return_inverse=True)[1]
    many = np.char.add(gallery.cameras, rng.integers(17, size=visits.max() + 1).astype(str)[visits])
    results[f"{len(set(many))} cameras"] = compare(queries, gallery, cameras=many)
    outside = min(gallery.cameras)
    results["a query from another camera"] = compare(
        queries[queries.cameras == outside], gallery[gallery.cameras != outside]
    )
    if options.grey:
        results["a grey query"] = compare(labelled(options, model, "market1501_val", grey=True)[0], gallery)
    print("\n| Gallery | Rows | Plain mAP | With the site |\n|---|---:|---:|---:|")
    for name, cells in results.items():
        print("| {} | {:,.0f} | {:.1f} | {:.1f} |".format(name, *cells))


def main(options: Options) -> None:
    model = load(options.model)
    print("| Set | Ranking | mAP | Rank-1 | Processor seconds to learn |\n|---|---|---:|---:|---:|")
    for name in options.datasets:
        print_steps(name, *labelled(options, model, name))
    print_hard_cases(options, model)


if __name__ == "__main__":
    sys.exit(run(main))
