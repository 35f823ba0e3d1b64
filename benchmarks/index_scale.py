"""Size, learning time, query time and recall of an index of a million crops.

Nobody has a million public crops, so vectors are drawn from the model's embeddings of 3,000 of Market-1501's:
made-up people with the mean and covariance of the real ones, plus real differences between a person's pictures.
"""

import multiprocessing
import resource
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from dldp_tf import Embeddings, Index, Model, load
from dldp_tf.cli.command import run
from dldp_tf.cli.options import ModelOption
from dldp_tf.data.sources import load_dataset
from dldp_tf.index import learning
from dldp_tf.index.connection import connect
from dldp_tf.index.writer import writing
from dldp_tf.ingest.records import Appearance, Findings, InputFile
from dldp_tf.runtime.embeddings import similarity, unit_length
from dldp_tf.settings import setting
from dldp_tf.site.learning import learn
from dldp_tf.site.neighbours import nearest
from dldp_tf.site.probes import GUIDES, place
from dldp_tf.site.sightings import common_vectors

BATCH = 1024  # as `dldp index` commits them
PICTURES_PER_PERSON = 16
CAMERAS = 8


@dataclass(frozen=True)
class Options(ModelOption):
    data_root: Path = setting(help="The folder that holds Market-1501.")
    workdir: Path = setting(help="Keeps the index, 1.6 GB a million crops. A rerun with it does not store again.")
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
    later = mock.patch.multiple("dldp_tf.index.writer", update_site=mock.DEFAULT, update_people=mock.DEFAULT)
    with later, writing(options.workdir / "index", model) as writer:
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


def source_of(row: int) -> InputFile:
    camera = f"camera-{row % CAMERAS}"
    path = Path(f"/srv/footage/crops/{camera}/2026-05-17/{row:09}.jpg")
    return InputFile(path, "crop", camera, 1.78e9 + row, "9c4 18b0c6d1f2e3a4b5 18b0c6d1f2e3a4b5", row.to_bytes(16))


def learn_site(workdir: Path) -> None:
    """In a process of its own, for its peak memory. Also ranks by the site's vectors in full precision."""
    seen: list[Any] = []

    def watched(sightings: Any) -> Any:
        seen.extend([sightings, learn(sightings)])
        return seen[1]

    learning.forget_site(workdir / "index")
    started = time.process_time()
    with mock.patch.object(learning, "learn", watched), connect(workdir / "index", write=True) as database:
        learning.update_site(workdir / "index", database)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"Learning took {time.process_time() - started:.0f} processor seconds and {peak:.2f} GB.", flush=True)
    sightings, (lessons, vectors) = seen
    entries = lessons.space(common_vectors(Embeddings.load(workdir / "probes.npz").embeddings))
    guides, cosines = nearest(entries, lessons.space(sightings.vectors), GUIDES)
    np.save(workdir / "exact_site.npy", nearest(place(entries, cosines, vectors[guides]).vectors, vectors, 10)[0])


def timed_searches(index: Index, probes: Embeddings, **options: Any) -> tuple[str, list[set[int]]]:
    """The first search opens the index, or finds the filter's rows."""
    times, found = [], []
    for row in [0, *range(len(probes))]:
        started = time.perf_counter(), time.process_time()
        found.append({int(match.path.stem) for match in index.search(probes[row], 10, **options)})
        times.append((time.perf_counter() - started[0], time.process_time() - started[1]))
    texts = ["{:.0f} / {:.0f} / {:.0f}".format(*np.percentile(t[1:], [50, 99]), t[0]) for t in 1000 * np.array(times).T]
    return "{} ms; in processor time {} ms".format(*texts), found[1:]


def main(options: Options) -> None:
    model, workdir = load(options.model), options.workdir
    if not (workdir / "exact.npy").exists():
        build(options, model)
    if not (workdir / "exact_site.npy").exists():
        process = multiprocessing.get_context("spawn").Process(target=learn_site, args=(workdir,))
        process.start()
        process.join()
    index, probes = Index(workdir / "index", model), Embeddings.load(workdir / "probes.npz")
    size = sum(path.stat().st_size for path in index.folder.rglob("*") if path.is_file())
    print(f"| {len(index):,} crops, K = {model.card.experts}, D = {model.card.dimensions} | |\n|---|---|")
    print(f"| Size without crops | {size / 1e9:.2f} GB |")
    people = np.linspace(0, len(index) // PICTURES_PER_PERSON - 1, len(probes)).astype(int)
    for name, site, file in (("With the site", True, "exact_site.npy"), ("Plain", False, "exact.npy")):
        times, found = timed_searches(index, probes, site=site)
        recall = np.mean([len(rows & set(best)) for rows, best in zip(found, np.load(workdir / file), strict=True)])
        right = np.mean(
            [[row // PICTURES_PER_PERSON == p for row in rows] for rows, p in zip(found, people, strict=True)]
        )
        print(f"| {name}: median / 99th percentile / first query | {times} |")
        print(f"| {name}: recall@10 against exact search; right person | {recall / 10:.3f}; {right:.3f} |")
    print(f"| With the site, under a camera filter | {timed_searches(index, probes, camera='camera-3')[0]} |")
    query = load_dataset("market1501", options.data_root).split("train")[0].picture
    command = [sys.executable, "-m", "dldp_tf.cli.search", f"--query={query}", f"--gallery={index.folder}"]
    started = time.perf_counter()
    subprocess.run([*command, f"--model={model.folder}"], check=True, capture_output=True)
    print(f"| `dldp search`, from start to exit | {time.perf_counter() - started:.2f} s |")


if __name__ == "__main__":
    sys.exit(run(main))
