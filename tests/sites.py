"""Made-up sites: people are points, and each camera tints them in its own way."""

import dataclasses
from pathlib import Path

import numpy as np

from dldp_tf import Embeddings, Index
from dldp_tf.index.writer import writing
from dldp_tf.ingest.records import Appearance, Findings, InputFile
from dldp_tf.runtime.embeddings import unit_length


class MadeUpSite:
    def __init__(self, shape=(2, 48), model_id="", *, tint=0.9, noise=0.8):
        self.shape, self.model_id, self.noise = shape, model_id, noise
        self.rng = np.random.default_rng(0)
        self.people = self.rng.normal(size=(2000, shape[1]))
        self.tints = tint * self.rng.normal(size=(100, shape[1]))

    @classmethod
    def of(cls, model, **options):
        return cls((model.card.experts, model.card.dimensions), model.model_id, **options)

    def pictures(self, people, cameras):
        vectors = self.people[people] + self.tints[cameras]
        vectors = unit_length(vectors + self.noise * self.rng.normal(size=vectors.shape)).astype(np.float32)
        domains = np.ones((len(vectors), self.shape[0]), np.float32)
        return Embeddings(np.repeat(vectors[:, None], self.shape[0], axis=1), domains, self.model_id)


def everyone_everywhere(people, cameras=3, each=3):
    """Each row's person and camera."""
    rows = np.arange(people * cameras * each)
    return rows // (cameras * each), rows % cameras


def mean_precision(scores, right):
    ranked = np.take_along_axis(right, np.argsort(-scores, axis=1), axis=1)
    precisions = ranked.cumsum(axis=1) / np.arange(1, ranked.shape[1] + 1)
    return ((precisions * ranked).sum(axis=1) / ranked.sum(axis=1)).mean()


def crop_rows(cameras, first=0):
    return [
        Appearance(InputFile(Path(f"/footage/{row}.jpg"), "crop", f"c{camera}", 1e9 + row, digest=row.to_bytes(16)))
        for row, camera in enumerate(cameras, first)
    ]


def store(folder, model, appearances, embeddings):
    sources = list({seen.source.path: seen.source for seen in appearances}.values())
    with writing(folder, model) as writer:
        writer.store(Findings(sources, [dataclasses.replace(seen, crops=(b"",)) for seen in appearances], embeddings))
    return Index(folder, model)
