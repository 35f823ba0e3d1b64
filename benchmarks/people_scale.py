"""Times the grouping of an index of made-up vectors, the placing of a few newcomers, and a page of people.

python benchmarks/people_scale.py --rows=1000000
"""

import resource
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tabulate import tabulate

from dldp_tf import Index
from dldp_tf.cli.command import run
from dldp_tf.index.people import update_people
from dldp_tf.index.writer import Writer, writing
from dldp_tf.ingest.records import Appearance, Findings, InputFile
from dldp_tf.runtime.embeddings import Embeddings, unit_length
from dldp_tf.runtime.model import load
from dldp_tf.settings import Settings, setting

VISITS = 5
CAMERAS = 6
BATCH = 10_000


@dataclass(frozen=True)
class Options(Settings):
    rows: int = setting(100_000, minimum=BATCH, help=f"Appearances, {VISITS} of each person.")


def store(writer: Writer, first: int, embeddings: Embeddings, cameras: np.ndarray) -> None:
    """Rows with no pictures, named by their numbers from `first`."""
    sources = [InputFile(Path(f"/{first + n}"), "crop", f"c{camera}") for n, camera in enumerate(cameras)]
    writer.store(Findings(sources, [Appearance(source) for source in sources], embeddings))


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def main(options: Options) -> None:
    model, random = load(), np.random.default_rng(0)
    experts, size = model.card.experts, model.card.dimensions
    spectrum, tints = np.arange(1, size + 1) ** -0.4, 0.3 * random.normal(size=(CAMERAS, size))

    def add(writer: Writer, first: int, count: int) -> None:
        looks, cameras = random.normal(size=(count // VISITS, size)), random.integers(CAMERAS, size=count)
        vectors = spectrum * (looks.repeat(VISITS, axis=0) + tints[cameras] + 0.6 * random.normal(size=(count, size)))
        vectors = unit_length(vectors).astype(np.float32)[:, None].repeat(experts, axis=1)
        store(writer, first, Embeddings(vectors, np.ones((count, experts)), model.model_id), cameras)

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, "index")
        with writing(folder, model) as writer:
            for first in range(0, options.rows, BATCH):
                add(writer, first, BATCH)
            row = {"Grouping": cpu_seconds(lambda: update_people(folder, writer.database))}
            add(writer, writer.database.count(), 10)
            row["10 newcomers"] = cpu_seconds(lambda: update_people(folder, writer.database))
        index = Index(folder)
        row |= {page: cpu_seconds(lambda: index.people(limit=50)) for page in ("First page", "Next page")}
        counts = {"Rows": len(index), "People": len(index) // VISITS, "Found": index.people(limit=0).total}
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    print(
        tabulate([counts | row | {"Peak GB": peak}], "keys", "github", floatfmt=".2f"),
        "Times are CPU seconds.",
        sep="\n\n",
    )


if __name__ == "__main__":
    sys.exit(run(main))
