"""Ways to score a trial's queries against its gallery."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from dldp_tf.data.pictures import StoredPicture
from dldp_tf.evaluation.protocols import Tracklet, Trial
from dldp_tf.evaluation.stored import stored_rows
from dldp_tf.metrics.ranking import ScoreRows
from dldp_tf.runtime.embeddings import Embeddings
from dldp_tf.runtime.model import Model
from dldp_tf.search.reranking import QueryRows, RerankSettings, expert_scorer
from dldp_tf.site.learning import learn_site

PictureKey = Path | StoredPicture
Scorer = Callable[[Trial], ScoreRows]
ExpertScorer = Callable[[Trial], "ExpertScores"]


_TRACKLETS_AT_ONCE = 512


class ExpertScores:
    """Scores of some rows of `embeddings` against others, each query by its own expert.

    Only one expert's gallery is copied out at a time, so asking in the order of `domains` is fastest.
    """

    def __init__(
        self, embeddings: Embeddings, queries: np.ndarray, gallery: np.ndarray, settings: RerankSettings
    ) -> None:
        self.domains = embeddings.domain[queries]
        self.calibrated = not settings.enabled  # whether the model's threshold is meant for these scores
        self._embeddings, self._queries, self._gallery, self._settings = embeddings, queries, gallery, settings
        self._current: dict[int, QueryRows] = {}

    def __call__(self, rows: slice | np.ndarray) -> np.ndarray:
        numbers = np.arange(len(self.domains))[rows]
        domains = self.domains[numbers]
        if (domains == domains[0]).all():
            return self._scorer(domains[0])(numbers)
        scores = np.empty((len(numbers), len(self._gallery)), np.float32)
        for expert in np.unique(domains):
            scores[domains == expert] = self._scorer(expert)(numbers[domains == expert])
        return scores

    def in_site(self, cameras: Sequence[str | None]) -> ScoreRows:
        """The scores that `search` gives once an index has learned this gallery, from its vectors and cameras."""
        site = learn_site(self._embeddings[self._gallery], cameras)
        return lambda rows: site.scores(self._embeddings[self._queries[rows]])

    def _scorer(self, expert: int) -> QueryRows:
        if expert not in self._current:
            self._current.clear()
            queries, gallery = (self._embeddings.embeddings[rows, expert] for rows in (self._queries, self._gallery))
            self._current[expert] = expert_scorer(queries, gallery, self._settings)
        return self._current[expert]


def model_scorer(model: Model, trials: Sequence[Trial], settings: RerankSettings) -> ExpertScorer:
    """Embeds each picture of the trials once."""
    pictures = list(_tested(trials))
    return _scorer(model.embed(pictures), dict(zip(pictures, itertools.count())), settings)


def stored_scorer(
    file: Path, stored: Embeddings, trials: Sequence[Trial], settings: RerankSettings
) -> tuple[list[Trial], ExpertScorer]:
    """Also gives the trials, less the junk that the file lacks: other toolkits never read it."""
    junk = _tested(trials)
    rows = stored_rows(file, stored, list(junk), np.fromiter(junk.values(), bool))
    row_of = {picture: row for picture, row in zip(junk, rows.tolist(), strict=True) if row >= 0}
    if len(row_of) < len(junk):
        trials = [
            dataclasses.replace(trial, gallery=[t for t in trial.gallery if all(s.picture in row_of for s in t)])
            for trial in trials
        ]
    return list(trials), _scorer(stored, row_of, settings)


def _tested(trials: Sequence[Trial]) -> dict[PictureKey, bool]:
    """Each tested picture, and whether it is junk in a gallery."""
    gallery = {sample.picture: sample.junk for trial in trials for tracklet in trial.gallery for sample in tracklet}
    return gallery | {sample.picture: False for trial in trials for tracklet in trial.queries for sample in tracklet}


def _scorer(embeddings: Embeddings, row_of: dict[PictureKey, int], settings: RerankSettings) -> ExpertScorer:
    def rows_of(tracklets: Sequence[Tracklet]) -> np.ndarray:
        return np.array([row_of[sample.picture] for tracklet in tracklets for sample in tracklet])

    def score(trial: Trial) -> ExpertScores:
        tracklets = [*trial.queries, *trial.gallery]
        if all(len(tracklet) == 1 for tracklet in tracklets):
            return ExpertScores(embeddings, rows_of(trial.queries), rows_of(trial.gallery), settings)
        runs = (tracklets[start : start + _TRACKLETS_AT_ONCE] for start in range(0, len(tracklets), _TRACKLETS_AT_ONCE))
        pooled = [embeddings[rows_of(run)].pooled(np.array([len(tracklet) for tracklet in run])) for run in runs]
        queries, gallery = np.split(np.arange(len(tracklets)), [len(trial.queries)])
        scores = ExpertScores(Embeddings.concatenate(pooled), queries, gallery, settings)
        scores.calibrated = False
        return scores

    return score
