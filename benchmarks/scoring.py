"""Time and peak memory of `dldp evaluate --embeddings`, on made-up vectors of the bundled model's shape.

python benchmarks/scoring.py
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from commands import measure

from dldp_tf.cli.command import run
from dldp_tf.data.spreadsheets import write_csv
from dldp_tf.runtime.card import ModelCard, find_model
from dldp_tf.runtime.embeddings import Embeddings
from dldp_tf.settings import Settings, setting

# Queries and gallery pictures, with the flags to try. The second is Market-1501's size.
CASES = {(100, 1000): [""], (3368, 19732): ["", "query_expansion", "rerank"], (10_000, 500_000): [""]}


@dataclass(frozen=True)
class Options(Settings):
    largest: int = setting(500_000, help="Larger galleries are left out.")


def make_up(folder: Path, queries: int, gallery: int) -> None:
    card = ModelCard.read(find_model(None))
    random = np.random.default_rng(0)
    count, shape = queries + gallery, (card.experts, card.dimensions)
    people, cameras = random.integers(gallery // 20, size=count), random.integers(6, size=count)
    centres = random.standard_normal((gallery // 20, *shape), np.float32)
    vectors = np.empty((count, *shape), np.float32)
    for rows in np.array_split(np.arange(count), 50):
        vectors[rows] = centres[people[rows]] + 1.5 * random.standard_normal((len(rows), *shape), np.float32)
    paths = [f"{person}/{row}.jpg" for row, person in enumerate(people)]
    splits = ["query"] * queries + ["gallery"] * gallery
    labels = zip(paths, people, cameras, splits, strict=True)
    write_csv(folder / "people.csv", [("path", "person", "camera", "split"), *labels])
    Embeddings(vectors, random.random((count, card.experts), np.float32), paths=np.array(paths)).save(folder / "e.npz")


def main(options: Options) -> None:
    print("| Queries | Gallery | Option | CPU seconds | Peak memory |\n|---:|---:|---|---:|---:|")
    for (queries, gallery), variants in CASES.items():
        if gallery > options.largest:
            continue
        with tempfile.TemporaryDirectory() as folder:
            # In another process, as a child's peak memory starts from its parent's.
            with ProcessPoolExecutor(1) as pool:
                pool.submit(make_up, Path(folder), queries, gallery).result()
            files = {"dataset": Path(folder, "people.csv"), "embeddings": Path(folder, "e.npz")}
            for option in variants:
                cost = measure("evaluate", **files, **({option: True} if option else {}))
                print(f"| {queries:,} | {gallery:,} | {option} | {cost.cpu_seconds:.1f} | {cost.gigabytes:.2f} GB |")


if __name__ == "__main__":
    sys.exit(run(main))
