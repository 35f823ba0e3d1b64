"""Scores a model, stored embeddings or any other scorer under a data set's protocol."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dldp_tf.data.dataset import Dataset
from dldp_tf.data.overlaps import refuse_overlap
from dldp_tf.evaluation.protocols import Trial, first_frames, trials
from dldp_tf.evaluation.results import Evaluation, Example, RankedPicture, best_matches, example_queries
from dldp_tf.evaluation.scorers import ExpertScorer, ExpertScores, Scorer, model_scorer, stored_scorer
from dldp_tf.metrics.ranking import AnswerKey, RankingScores, ScoreRows, require_matches, score_ranking
from dldp_tf.runtime.card import ModelCard
from dldp_tf.runtime.embeddings import Embeddings
from dldp_tf.runtime.model import Model
from dldp_tf.search.reranking import RerankSettings

_PLAIN = RerankSettings()


def evaluate(
    model: Model,
    dataset: Dataset,
    reranking: RerankSettings = _PLAIN,
    *,
    name: str = "model",
    tracklets: bool | None = None,
    site: bool = False,
) -> Evaluation:
    """Refuses a model that learned from the test people. With `site`, the result also has `with_site`."""
    splits = checked_trials(dataset, model.card, reranking, tracklets)
    scorer = model_scorer(model, splits, reranking)
    evaluation = run_trials(splits, scorer, name, dataset.name, model.card.threshold)
    return _with_site(evaluation, splits, scorer) if site else evaluation


def evaluate_embeddings(
    file: Path,
    dataset: Dataset,
    reranking: RerankSettings = _PLAIN,
    *,
    name: str | None = None,
    cards: Sequence[ModelCard] = (),
    tracklets: bool | None = None,
    site: bool = False,
) -> Evaluation:
    """Scores an .npz from any program. If one of `cards` is its model's, the leak check and the threshold apply."""
    stored = Embeddings.load(file)
    card = next((card for card in cards if card.model_id == stored.model_id), None)
    splits, scorer = stored_scorer(file, stored, checked_trials(dataset, card, reranking, tracklets), reranking)
    evaluation = run_trials(splits, scorer, name or file.stem, dataset.name, card.threshold if card else None)
    evaluation = dataclasses.replace(evaluation, model_id=stored.model_id)
    return _with_site(evaluation, splits, scorer) if site else evaluation


def checked_trials(
    dataset: Dataset, card: ModelCard | None, reranking: RerankSettings = _PLAIN, tracklets: bool | None = None
) -> list[Trial]:
    """The set's trials, after every check that needs no embedding."""
    if card:
        refuse_overlap(card.sources, dataset)
    splits = trials(dataset, tracklets)
    for trial in splits:
        reranking.check_size(len(trial.queries) + len(trial.gallery))
        require_matches(first_frames(trial.queries), first_frames(trial.gallery))
    return splits


def run_trials(
    splits: Sequence[Trial], scorer: Scorer, model: str, dataset: str, threshold: dict[str, Any] | None = None
) -> Evaluation:
    """Scores any features or method. `scorer` is called once for each trial, and may learn from its `train`."""
    results, examples, domains = [], [], []
    for trial in splits:
        score_rows = scorer(trial)
        scores, shown = _rank(trial, score_rows)
        results.append(scores)
        examples.append(shown)
        if isinstance(score_rows, ExpertScores) and score_rows.calibrated:
            domains += score_rows.domains.tolist()
        else:
            threshold = None
    unmatched = [splits[0].queries[number][0] for number in np.flatnonzero(~results[0].scored)]
    return Evaluation(model, dataset, results, examples[0], unmatched, threshold, domains)


def _with_site(plain: Evaluation, splits: Sequence[Trial], scorer: ExpertScorer) -> Evaluation:
    def in_site(trial: Trial) -> ScoreRows:
        return scorer(trial).in_site([sample.camera for sample in first_frames(trial.gallery)])

    learned = run_trials(splits, in_site, f"{plain.model} + site", plain.dataset)
    return dataclasses.replace(plain, with_site=dataclasses.replace(learned, saw_gallery=True))


def _rank(trial: Trial, score_rows: ScoreRows) -> tuple[RankingScores, list[Example]]:
    queries, gallery = first_frames(trial.queries), first_frames(trial.gallery)
    by_expert = score_rows if isinstance(score_rows, ExpertScores) else None
    order = np.argsort(by_expert.domains, kind="stable") if by_expert else np.arange(len(queries))
    wanted = example_queries(len(queries))
    rows_kept = {}

    def ordered_rows(rows: slice) -> np.ndarray:
        block = by_expert(order[rows]) if by_expert else score_rows(rows)
        rows_kept.update({n: np.array(row) for n, row in zip(order[rows].tolist(), block, strict=False) if n in wanted})
        return block

    scores = score_ranking(ordered_rows, [queries[number] for number in order], gallery)[np.argsort(order)]
    judge = AnswerKey(queries, gallery)
    examples = []
    for number, row in sorted(rows_kept.items()):
        right, junk = judge.right_and_junk(queries[number])
        head = best_matches(row, right, np.concatenate([junk, judge.junk]))
        matches = [RankedPicture(gallery[column].picture, score, verdict) for column, score, verdict in head]
        examples.append(Example(queries[number].picture, queries[number].person, matches))
    return scores, examples
