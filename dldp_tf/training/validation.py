"""Scores on the people who were held out of training."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from dldp_tf.data.dataset import Sample
from dldp_tf.metrics.ranking import AnswerKey, score_ranking
from dldp_tf.runtime.embeddings import Embeddings, similarity, unit_length
from dldp_tf.training.pool import Crops


def labelled_samples(crops: Crops) -> list[Sample]:
    """The crops' labels, with each row's number in place of its picture."""
    labels = enumerate(zip(crops.person, crops.camera, strict=True))
    return [Sample(Path(str(row)), str(person), str(camera)) for row, (person, camera) in labels]


def validation_scores(crops: Crops, embeddings: Embeddings | np.ndarray) -> dict[str, float]:
    """mAP and rank-1 of every picture against all others; empty if nobody has two views. An array is [N, D]."""
    if isinstance(embeddings, np.ndarray):
        embeddings = Embeddings(unit_length(embeddings)[:, None], np.ones((len(embeddings), 1)))
    # A source with one camera has no matches across cameras, so any other picture counts there.
    one_camera = {source: np.ptp(crops.camera[crops.source == source]) == 0 for source in np.unique(crops.source)}
    samples = [
        dataclasses.replace(sample, camera=None) if one_camera[source] else sample
        for sample, source in zip(labelled_samples(crops), crops.source, strict=True)
    ]
    judge = AnswerKey(samples, samples)
    if not any(len(judge.right_and_junk(sample)[0]) for sample in samples):
        return {}
    summary = score_ranking(lambda rows: similarity(embeddings[rows], embeddings), samples, samples).summary()
    return {name: round(summary[name], 2) for name in ("map", "rank1")} | {"people": len(np.unique(crops.person))}


def describe_scores(scores: Mapping[str, float], starting: Mapping[str, float] | None = None) -> str:
    """With those of the model that training started from, if there was one."""
    if not scores:
        return "not validated"
    people = f"{scores['people']} " if "people" in scores else ""
    line = f"{scores['map']:.1f} mAP, {scores['rank1']:.1f} rank-1 on {people}held-out people"
    if starting:
        line += f"; the starting model has {starting['map']:.1f} and {starting['rank1']:.1f}"
        line += ", so training has not improved on it" if scores["map"] <= starting["map"] else ""
    return line
