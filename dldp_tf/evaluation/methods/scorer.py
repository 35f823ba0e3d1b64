"""Scores tracklets for `evaluate`: by the papers' baselines, or by VGFL."""

import dataclasses
from collections.abc import Callable

import numpy as np

from dldp_tf.classic.metric_learning import kissme, xqda
from dldp_tf.classic.tracklets import Tracklets, numbered
from dldp_tf.evaluation.methods.distances import SET_DISTANCES, TrackletDistance, Unsupervised
from dldp_tf.evaluation.methods.features import Features, FeatureSource, Sightings
from dldp_tf.evaluation.methods.settings import MethodSettings
from dldp_tf.runtime.model import Model
from dldp_tf.site.alignment import camera_alignment

_SUPERVISED: dict[str, Callable[..., np.ndarray]] = {"kissme": kissme, "xqda": xqda}


class Matcher:
    """One method, fitted afresh to each split that it is asked to score. A single picture is a tracklet of one."""

    def __init__(self, settings: MethodSettings, model: Model | None) -> None:
        self._settings = settings
        self._source = FeatureSource(settings, model)

    def score_rows(self, train: Sightings, queries: Sightings, gallery: Sightings) -> Callable[[slice], np.ndarray]:
        """Scores of runs of queries against the gallery; higher is more alike."""
        features = self._source.fit(train)
        comparison = TrackletDistance(
            self._settings.pooling or ("fusion" if self._settings.method == "vgfl" else "mean")
        )
        if self._settings.learns:
            features = features.reduced(train, self._settings.components)
            tracklets = features(train)
            if self._settings.align:
                features, tracklets = _aligned(features, tracklets)
            comparison = self._learn(comparison, tracklets, train)
        return comparison.score_rows(*(comparison.pooled_blocks(features.blocks(side)) for side in (queries, gallery)))

    def _learn(self, comparison: TrackletDistance, tracklets: Tracklets, train: Sightings) -> TrackletDistance:
        settings = self._settings
        if settings.method in _SUPERVISED:
            pooled = (TrackletDistance() if comparison.pooling in SET_DISTANCES else comparison).pooled(tracklets)
            people = numbered([sighting[0].person or object() for sighting in train])
            projection = _SUPERVISED[settings.method](pooled.frames, people, pooled.cameras)
            return dataclasses.replace(comparison, metric=lambda rows: rows @ projection)
        if settings.method == "euclidean":
            return comparison
        learner = Unsupervised(tracklets, settings)
        if settings.method == "vgfl":
            comparison = dataclasses.replace(comparison, vgfl=learner.vgfl)
            if settings.features == "mgn":  # As published: the network has already learned from DGM.
                return comparison
        return learner.by_round(comparison)[-1]


def _aligned(features: Features, train: Tracklets) -> tuple[Features, Tracklets]:
    align = camera_alignment(train)
    return Features(lambda pictures: align(features.extract(pictures))), train.with_frames(align(train.frames))
