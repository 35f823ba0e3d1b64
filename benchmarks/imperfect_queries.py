"""mAP of queries as users crop them, with and without framing: 300 queries against 3,000 pictures, with no site.

python benchmarks/imperfect_queries.py --data_root=DATA [--dataset=market1501]

The framing was tuned on market1501_val. A crop has no surroundings, so the loose box's are its own edges, blurred.
"""

import io
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter, ImageOps

import dldp_tf
from dldp_tf.cli.command import run
from dldp_tf.cli.options import ModelOption
from dldp_tf.data.pictures import read_picture
from dldp_tf.data.sources import load_dataset
from dldp_tf.evaluation.protocols import first_frames, trials
from dldp_tf.metrics.ranking import score_ranking
from dldp_tf.search.framing import frame_query
from dldp_tf.settings import setting

QUERIES, GALLERY = 300, 3000


@dataclass(frozen=True)
class Options(ModelOption):
    data_root: Path = setting(help="Holds Market-1501.")
    dataset: str = setting("market1501_val", help="A set with queries and a gallery.")


def loose(crop: Image.Image) -> Image.Image:
    x, y = crop.width // 4, crop.height // 4
    wide = Image.fromarray(np.pad(crop, ((y, y), (x, x), (0, 0)), "edge")).filter(ImageFilter.GaussianBlur(3))
    wide.paste(crop, (x, y))
    return wide


def legs_hidden(crop: Image.Image) -> Image.Image:
    hidden = crop.copy()
    hidden.paste((96, 88, 80), (0, 2 * crop.height // 3, *crop.size))
    return hidden


def compressed(picture: Image.Image) -> Image.Image:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=90)
    return Image.open(file)


CHANGES = {
    "clean": lambda crop: crop,
    "black bars": lambda crop: ImageOps.pad(crop, (crop.height, crop.height)),
    "blue bars, as JPEG": lambda crop: compressed(ImageOps.pad(crop, (crop.height + 6, crop.height), color="#2050a0")),
    "a screenshot's border": lambda crop: ImageOps.expand(crop, crop.width // 2, "white"),
    "a box half again too large": loose,
    "legs hidden": legs_hidden,
    "upper half only": lambda crop: crop.crop((0, 0, crop.width, crop.height // 2)),
    "grey": lambda crop: crop.convert("L"),
}


def main(options: Options) -> None:
    model, random = dldp_tf.load(options.model), np.random.default_rng(0)
    trial = trials(load_dataset(options.dataset, options.data_root))[0]
    # Whole people are drawn, so that each query has all of its matches.
    people = sorted({sample.person or "" for sample in first_frames(trial.queries)})
    turn = dict(zip(people, random.permutation(len(people)), strict=True))
    pictures = [sample for sample in first_frames(trial.gallery) if sample.person in turn and not sample.junk]
    gallery = sorted(pictures, key=lambda sample: turn[sample.person])[:GALLERY]
    present = {sample.person for sample in gallery}
    queries = [sample for sample in first_frames(trial.queries) if sample.person in present]
    queries = [queries[row] for row in random.permutation(len(queries))[:QUERIES]]
    known = model.embed([sample.picture for sample in gallery])

    def score(pictures: list) -> float:
        scores = dldp_tf.similarity(model.embed(pictures), known)
        return score_ranking(lambda rows: scores[rows], queries, gallery).summary()["map"]

    print("| Query | mAP as given | mAP framed | Queries changed, % |\n|---|---:|---:|---:|")
    for name, change in CHANGES.items():
        given = [read_picture(change(Image.fromarray(read_picture(query.picture)))) for query in queries]
        framed = list(map(frame_query, given))
        changed = 100 * np.mean([before.shape != after.shape for before, after in zip(given, framed, strict=True)])
        print(f"| {name} | {score(given):.1f} | {score(framed):.1f} | {changed:.0f} |", flush=True)


if __name__ == "__main__":
    sys.exit(run(main))
