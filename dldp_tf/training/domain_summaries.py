"""Shows the discovered domains in TensorBoard."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image
from tensorboard.plugins import projector

from dldp_tf.data.pictures import read_picture
from dldp_tf.training.clustering import cross_table
from dldp_tf.training.pool import Pool

_THUMBNAIL = (64, 32)
_GRID = (4, 16)
_PROJECTOR_SIDE = 45  # pictures along each side of its square sprite


def write_domain_summaries(logs: Path, pool: Pool, domains: np.ndarray, count: int, embeddings: np.ndarray) -> None:
    """A picture grid for each domain, domains against sources, and the embedding projector."""
    shuffled = np.random.default_rng(0).permutation(len(domains))
    # Reduced to plain words, because TensorBoard reads Markdown and tab-separated values.
    names = ["".join(c if c.isalnum() else "-" for c in source["name"]) for source in pool.sources]
    table = cross_table(domains, pool.training.source, (count, len(names)))
    rows: list[list] = [["domain", *names], *([domain, *counts] for domain, counts in enumerate(table))]
    with tf.summary.create_file_writer(str(logs)).as_default(0):
        tf.summary.text("domains_against_sources", [list(map(str, row)) for row in rows])
        for domain in np.unique(domains):
            members = shuffled[domains[shuffled] == domain]
            tf.summary.image(f"domain/{domain}", picture_grid(pool.training.encoded[members], *_GRID)[None])
    shown = shuffled[: _PROJECTOR_SIDE**2]
    np.savetxt(logs / "embeddings.tsv", embeddings[shown], "%.4g", "\t")
    labels = [f"{domains[row]}\t{names[pool.training.source[row]]}\t{pool.training.person[row]}\n" for row in shown]
    (logs / "labels.tsv").write_text("".join(["domain\tsource\tperson\n", *labels]), encoding="utf-8")
    Image.fromarray(picture_grid(pool.training.encoded[shown], *2 * [_PROJECTOR_SIDE])).save(logs / "sprite.jpg")
    config = projector.ProjectorConfig()
    entry = config.embeddings.add(tensor_name="domains", tensor_path="embeddings.tsv", metadata_path="labels.tsv")
    entry.sprite.image_path = "sprite.jpg"
    entry.sprite.single_image_dim.extend(_THUMBNAIL[::-1])
    projector.visualize_embeddings(str(logs), config)


def picture_grid(encoded: Iterable[bytes], rows: int, columns: int) -> np.ndarray:
    """The first pictures, row by row, on white."""
    cells = np.full((rows * columns, *_THUMBNAIL, 3), 255, np.uint8)
    for cell, picture in zip(cells, encoded, strict=False):
        cell[:] = read_picture(picture, _THUMBNAIL)
    return cells.reshape(rows, columns, *_THUMBNAIL, 3).swapaxes(1, 2).reshape(rows * _THUMBNAIL[0], -1, 3)
