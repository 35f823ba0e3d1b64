"""Scores the grouping of appearances into people: pairwise F1, and the count against the true one.

    python benchmarks/people.py --data_root=DATA --workdir=runs/people --split=validation --model=accurate

Settings are chosen on `validation`, which is made of Market-1501's training people. `test` is only for reporting.
"""

import dataclasses
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from people_scale import store
from pets import pets_truth, pets_video, true_person
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics.cluster import pair_confusion_matrix
from tabulate import tabulate
from video_search import RATE

from dldp_tf import Index
from dldp_tf.classic.tracklets import numbered
from dldp_tf.cli.command import run
from dldp_tf.cli.options import ModelOption
from dldp_tf.data.dataset import Sample
from dldp_tf.data.sources import load_dataset
from dldp_tf.detection.loading import DetectorSettings
from dldp_tf.index.people import heir_of, membership
from dldp_tf.index.writer import writing
from dldp_tf.runtime.embeddings import Embeddings
from dldp_tf.runtime.model import Model, load
from dldp_tf.settings import setting
from dldp_tf.site.people import WHOLE_ROWS, Crowd, group_people, sharing_a_frame
from dldp_tf.site.sightings import common_vectors

DRAWS = 5  # of each small case


@dataclasses.dataclass(frozen=True)
class Options(ModelOption):
    data_root: Path = setting(help="The folder that holds Market-1501, WARD and pets09-s2l1.")
    workdir: Path = setting(help="Keeps the embeddings, and PETS09's video and index.")
    split: str = setting("test", choices=("validation", "test"), help="Which cases to run.")


@dataclasses.dataclass(frozen=True)
class Crops:
    embeddings: Embeddings
    people: np.ndarray
    cameras: np.ndarray

    @classmethod
    def of(cls, samples: list[Sample], model: Model, cache: Path) -> "Crops":
        samples = sorted((s for s in samples if s.person is not None and not s.junk), key=lambda s: str(s.picture))
        if not cache.exists():
            model.embed([sample.picture for sample in samples]).save(cache)
        return cls(Embeddings.load(cache), numbered(s.person for s in samples), numbered(s.camera for s in samples))

    def __getitem__(self, rows: np.ndarray) -> "Crops":
        return Crops(self.embeddings[rows], self.people[rows], self.cameras[rows])

    def some_people(self, count: int, random: np.random.Generator) -> "Crops":
        return self[np.isin(self.people, random.permutation(np.unique(self.people))[:count])]

    def tracklets(self, longest: int = 10**6) -> "Crops":
        """One person's crops in one camera, in pieces of at most `longest`."""
        owners = numbered(zip(self.people, self.cameras, strict=True))
        whole = (np.flatnonzero(owners == owner) for owner in range(owners.max() + 1))
        pieces = [piece for rows in whole for piece in np.array_split(rows, -(-len(rows) // longest))]
        pooled = Embeddings.concatenate([self.embeddings[rows].pooled() for rows in pieces])
        return dataclasses.replace(self[np.array([rows[0] for rows in pieces])], embeddings=pooled)


def validation_cases(crops: Crops) -> Iterator[tuple[str, list[Crops]]]:
    random, tracklets = np.random.default_rng(0), crops.tracklets()

    def drawn(among: Crops, people: int) -> list[Crops]:
        return [among.some_people(people, random) for _ in range(DRAWS)]

    three = tracklets[np.isin(tracklets.cameras, np.argsort(-np.bincount(tracklets.cameras))[:3])]
    shuffled = tracklets[random.permutation(len(tracklets.people))]
    once = shuffled[np.unique(shuffled.people, return_index=True)[1]]
    one_camera = crops[crops.cameras == np.bincount(crops.cameras).argmax()].tracklets(3)
    yield "Tracklets", [tracklets]
    yield "Tracklets of 70 people in three cameras", drawn(three[np.bincount(three.people)[three.people] == 3], 70)
    yield "Tracklets of 20 people", drawn(tracklets, 20)
    yield "Tracklets of 3 people", drawn(tracklets, 3)
    yield "Short tracks of 20 people in one camera", drawn(one_camera, 20)
    yield "Short tracks of 200 people in one camera", drawn(one_camera, 200)
    yield "300 people, each seen once", drawn(once, 300)
    yield "15 people, each seen once", drawn(once, 15)
    yield "Single crops of 6 people", drawn(crops, 6)
    yield "Single crops of 100 people", drawn(crops, 100)[:2]
    yield "Single crops", [crops]


def pairwise_f1(found: np.ndarray, people: np.ndarray) -> float:
    (_, wrong), (missed, right) = pair_confusion_matrix(people, found)
    return 2 * right / (2 * right + wrong + missed) if right + missed else np.nan


def best_plain_f1(vectors: np.ndarray, people: np.ndarray) -> float:
    """Of average linkage on the model's vectors, at the cutoff that the labels show to be best."""
    if len(vectors) > WHOLE_ROWS:
        return np.nan
    tree = linkage(vectors, "average", "cosine")
    return max(pairwise_f1(fcluster(tree, cutoff, "distance"), people) for cutoff in np.arange(0.05, 0.8, 0.02))


def figures(crops: Crops) -> list[float]:
    vectors, started = common_vectors(crops.embeddings.embeddings), time.process_time()
    found = group_people(Crowd(vectors, crops.cameras, sharing_a_frame(np.empty((0, 4)), len(vectors))))
    seconds, counts = time.process_time() - started, (len(vectors), len(set(crops.people)), len(set(found)))
    return [*counts, pairwise_f1(found, crops.people), best_plain_f1(vectors, crops.people), seconds]


def pets_count(options: Options, model: Model, detection: DetectorSettings) -> str:
    """Through an index. The labels give a new number to whoever comes back, so they allow no F1."""
    index, truth = Index(options.workdir / f"pets-{model.model_id}", model), pets_truth(options.data_root)
    index.add(pets_video(options.data_root, options.workdir), detection=detection)
    index.regroup_people()
    people, (tracks, _) = index.people(), index.contents()
    real = {t.key for t in tracks if true_person(truth, np.rint(t.trail[:, 0] * RATE) + 1, t.trail[:, 1:])}
    nobody = sum(real.isdisjoint(seen.key for seen in person.appearances) for person in people)
    return (
        f"PETS09: {people.total} people found in {len(tracks)} tracks, of whom {nobody} lie on no labelled box. "
        f"Its labels have {len(set(truth[:, 1]))} trajectories."
    )


def growth(tracklets: Crops, model: Model) -> str:
    """Adds the tracklets to an index in random order, a tenth at a time."""
    tracklets = tracklets[np.random.default_rng(0).permutation(len(tracklets.people))]
    ids, kept = np.empty(0, int), []
    with tempfile.TemporaryDirectory() as temporary:
        for rows in np.array_split(np.arange(len(tracklets.people)), 10):
            with writing(Path(temporary), model) as writer:
                store(writer, rows[0], tracklets.embeddings[rows], tracklets.cameras[rows])
            with Index(temporary).snapshot() as database:
                before, ids = ids, membership(Path(temporary), database).people
                kept += [heir_of(database, int(old)) == new for old, new in zip(before, ids, strict=False)]
    return (
        f"Added in ten steps: F1 {pairwise_f1(ids, tracklets.people):.2f}, {len(set(ids))} people found. "
        f"After a step, an appearance's earlier id still leads to its person in {np.mean(kept):.1%} of cases."
    )


def main(options: Options, detection: DetectorSettings) -> None:
    model = load(options.model)

    def crops(name: str, *splits: str | None) -> Crops:
        samples = [sample for sample in load_dataset(name, options.data_root).samples if sample.split in splits]
        return Crops.of(samples, model, options.workdir / f"{name}-{splits[0]}-{model.model_id}.npz")

    if options.split == "validation":
        train = crops("market1501", "train")
        print(growth(train.tracklets(), model), end="\n\n", flush=True)
        cases = validation_cases(train)
        rows = [[name, *np.mean([figures(one) for one in draws], axis=0)] for name, draws in cases]
    else:
        print(pets_count(options, model, detection), end="\n\n", flush=True)
        market = crops("market1501", "gallery")
        rows = [
            ["WARD's tracklets", *figures(crops("ward", None).tracklets())],
            ["Market-1501's gallery as tracklets", *figures(market.tracklets())],
            ["The same as single crops", *figures(market)],
        ]
    headers = ["Case", "Appearances", "People", "Found", "F1", "Plain linkage, best cutoff", "CPU seconds"]
    print(tabulate(rows, headers, "github", floatfmt=("", ".0f", ".1f", ".1f", ".2f", ".2f", ".1f")))


if __name__ == "__main__":
    sys.exit(run(main))
