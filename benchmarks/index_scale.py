"""Size, query time and recall of an index of a million crops.

Nobody has a million public crops, so vectors are drawn from the model's embeddings of 3,000 of Market-1501's:
made-up people with the mean and covariance of the real ones, plus real differences between a person's pictures.
"""

import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dldp_tf import Embeddings, Index, Model, load
from dldp_tf.cli.command import run
from dldp_tf.cli.options import ModelOption
from dldp_tf.data.sources import load_dataset
from dldp_tf.index.writer import writing
from dldp_tf.ingest.records import Appearance, Findings, Source
from dldp_tf.runtime.embeddings import similarity, unit_length
from dldp_tf.settings import setting

BATCH = 1024  # as `dldp index` commits them
PICTURES_PER_PERSON = 16
CAMERAS = 8


@dataclass(frozen=True)
class Options(ModelOption):
    data_root: Path = setting(help="The folder that holds Market-1501.")
    workdir: Path = setting(help="Keeps the index, 1.3 GB a million crops. A rerun with it only repeats the queries.")
    crops: int = setting(1_000_000, minimum=BATCH, help="The size of the index.")


class Population:
    def __init__(self, real: Embeddings, people: np.ndarray) -> None:
        self._real = real
        vectors = real.embeddings.reshape(len(real), -1)
        centres = np.stack([vectors[people == person].mean(axis=0) for person in range(people.max() + 1)])
        self._mean = centres.mean(axis=0)
        self._spread = (centres - self._mean) / np.float32(len(centres) ** 0.5)
        self._differences = vectors - centres[people]
        self._rng = np.random.default_rng(0)

    def people(self, count: int) -> np.ndarray:
        return self._mean + self._rng.standard_normal((count, len(self._spread)), np.float32) @ self._spread

    def pictures(self, centres: np.ndarray) -> Embeddings:
        first, second = self._rng.integers(len(self._real), size=(2, len(centres)))
        vectors = centres + (self._differences[first] + self._differences[second]) * np.float32(0.5**0.5)
        vectors = unit_length(vectors.reshape(len(centres), *self._real.embeddings.shape[1:]))
        return Embeddings(vectors, self._real.domain_probabilities[first], self._real.model_id)


def spread_of(embeddings: Embeddings, people: np.ndarray) -> str:
    scores, same = similarity(embeddings, embeddings), people[:, None] == people
    own, others = scores[same & ~np.eye(len(people), dtype=bool)], scores[~same]
    return f"same person {own.mean():.2f} ± {own.std():.2f}, strangers {others.mean():.2f} ± {others.std():.2f}"


def build(options: Options, model: Model) -> None:
    samples = load_dataset("market1501", options.data_root).split("train")[:3000]
    people = np.unique([str(sample.person) for sample in samples], return_inverse=True)[1]
    real = model.embed([sample.picture for sample in samples])
    population = Population(real, people)
    centres = population.people(options.crops // PICTURES_PER_PERSON + 1)
    probes = population.pictures(centres[np.linspace(0, len(centres) - 2, 200).astype(int)])
    drawn = np.arange(2000) // PICTURES_PER_PERSON % len(centres)
    print(f"Real cosines: {spread_of(real[:2000], people[:2000])}.")
    print(f"Drawn cosines: {spread_of(population.pictures(centres[drawn]), drawn)}.")
    scores, best = np.empty((len(probes), 0), np.float32), np.empty((len(probes), 0), int)
    storing = 0.0
    with writing(options.workdir / "index", model) as writer:
        for first in range(0, options.crops, BATCH):
            rows = np.arange(first, min(first + BATCH, options.crops))
            embeddings = population.pictures(centres[rows // PICTURES_PER_PERSON])
            scores = np.hstack([scores, similarity(probes, embeddings)])
            best = np.hstack([best, np.tile(rows, (len(probes), 1))])
            kept = np.argpartition(-scores, 10, axis=1)[:, :10]
            scores, best = np.take_along_axis(scores, kept, 1), np.take_along_axis(best, kept, 1)
            sources = list(map(source_of, rows.tolist()))
            started = time.process_time()
            writer.store(Findings(sources, list(map(Appearance, sources)), embeddings))
            storing += time.process_time() - started
    print(f"Storing took {storing:.0f} processor seconds.")
    probes.save(options.workdir / "probes.npz")
    np.save(options.workdir / "exact.npy", best)


def source_of(row: int) -> Source:
    camera = f"camera-{row % CAMERAS}"
    path = Path(f"/srv/footage/crops/{camera}/2026-05-17/{row:09}.jpg")
    return Source(path, "crop", camera, 1.78e9 + row, "9c4 18b0c6d1f2e3a4b5 18b0c6d1f2e3a4b5", row.to_bytes(16))


def timed_searches(index: Index, probes: Embeddings, **filters: str) -> tuple[np.ndarray, list[set[int]]]:
    milliseconds, found = [], []
    for row in range(len(probes)):
        started = time.perf_counter()
        matches = index.search(probes[row], 10, **filters)
        milliseconds.append(1000 * (time.perf_counter() - started))
        found.append({int(match.path.stem) for match in matches})
    return np.array(milliseconds), found


def main(options: Options) -> None:
    model = load(options.model)
    if not (options.workdir / "exact.npy").exists():
        build(options, model)
    index = Index(options.workdir / "index", model)
    probes, exact = Embeddings.load(options.workdir / "probes.npz"), np.load(options.workdir / "exact.npy")
    size = sum(path.stat().st_size for path in index.folder.rglob("*") if path.is_file())
    plain, found = timed_searches(index, probes)
    filtered, _ = timed_searches(index, probes, camera="camera-3")
    recall = np.mean([len(rows & set(wanted)) / 10 for rows, wanted in zip(found, exact, strict=True)])
    query = load_dataset("market1501", options.data_root).split("train")[0].picture
    command = [sys.executable, "-m", "dldp_tf.cli.search", f"--query={query}", f"--gallery={index.folder}"]
    started = time.perf_counter()
    subprocess.run([*command, f"--model={model.folder}"], check=True, capture_output=True)
    print(f"| {len(index):,} crops, K = {model.card.experts}, D = {model.card.dimensions} | |\n|---|---|")
    print(f"| `dldp search`, from start to exit | {time.perf_counter() - started:.2f} s |")
    print(f"| Size without crops | {size / 1e9:.2f} GB |")
    print(f"| Query, median / 99th percentile | {np.median(plain):.1f} / {np.percentile(plain, 99):.1f} ms |")
    print(f"| Under a camera filter, median / first | {np.median(filtered):.1f} / {filtered[0]:.0f} ms |")
    print(f"| Recall@10 against exact search | {recall:.3f} |")


if __name__ == "__main__":
    sys.exit(run(main))
