"""Scores detection and re-identification together, on CUHK-SYSU and PRW."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dldp_tf.data.dataset import Dataset, Sample
from dldp_tf.data.overlaps import refuse_overlap
from dldp_tf.data.pictures import read_picture
from dldp_tf.data.readers import cuhk_sysu, prw
from dldp_tf.data.trials import protocol_of
from dldp_tf.detection.loading import Detections, DetectorSettings, load_detector
from dldp_tf.errors import InputError
from dldp_tf.evaluation import search_protocols as protocols
from dldp_tf.evaluation.results import Evaluation, Example, RankedPicture, best_matches, example_queries
from dldp_tf.evaluation.scorers import ExpertScores
from dldp_tf.evaluation.search_protocols import Found, LabelledSearch, ListedSearch, Verdicts, crop_of
from dldp_tf.evaluation.search_settings import PROTOCOLS, SceneSettings
from dldp_tf.metrics.ranking import RankingScores, checked_rows, score_query
from dldp_tf.progress import progress
from dldp_tf.runtime.interpreters import usable_cores
from dldp_tf.runtime.model import Model
from dldp_tf.search.reranking import RerankSettings

_PLAIN = RerankSettings()


class _Run(NamedTuple):
    name: str
    searches: Sequence[ListedSearch | LabelledSearch]
    kept: np.ndarray  # a mask of the detections
    depth: float = np.inf


class SceneBenchmark:
    """Checks its input when it is made, and detects once for all protocols and models."""

    def __init__(self, dataset: Dataset, settings: SceneSettings, detector: DetectorSettings) -> None:
        self.dataset, self._settings, self._detector = dataset, settings, detector
        kind = protocol_of(dataset).scenes
        if kind not in PROTOCOLS:
            raise InputError(f"{dataset.name} is not a person-search benchmark; expected cuhk_sysu or prw.")
        self._protocols = settings.protocol or PROTOCOLS[kind][:1]
        if unknown := [name for name in self._protocols if name not in PROTOCOLS[kind]]:
            raise InputError(f'{dataset.name} has no protocol "{unknown[0]}"; expected {", ".join(PROTOCOLS[kind])}.')
        self._scenes = (cuhk_sysu if kind == "cuhk_sysu" else prw).gallery_scenes(dataset.root)
        if missing := [scene for scene in self._scenes if not scene.is_file()]:
            raise InputError(f"{dataset.name} lacks {len(missing):,} of its test scenes, such as {missing[0]}.")
        self._lists = {
            name: cuhk_sysu.query_lists(dataset.root, "100" if name == "whole" else name)
            for name in self._protocols
            if kind == "cuhk_sysu"
        }

    def evaluate(self, model: Model, reranking: RerankSettings = _PLAIN, *, name: str = "model") -> list[Evaluation]:
        refuse_overlap(model.card.sources, self.dataset)
        found, _ = self._detections
        runs = list(self._runs())
        used = np.flatnonzero(np.logical_or.reduce([run.kept for run in runs]))
        if not len(used):
            raise InputError(f"the detector found nobody in {self.dataset.name}; lower --min_score.")
        queries = list(dict.fromkeys(search.query.picture for run in runs for search in run.searches))
        embeddings = model.embed([*queries, *map(found.crop, used.tolist())])
        query_rows = {picture: row for row, picture in enumerate(queries)}
        detection_rows = np.zeros(len(found), int)
        detection_rows[used] = len(queries) + np.arange(len(used))
        evaluations = []
        for run in runs:
            rows = np.array([query_rows[search.query.picture] for search in run.searches])
            scorer = ExpertScores(embeddings, rows, detection_rows[run.kept], reranking)
            scores, examples = _rank(run, found, scorer)
            label = f"{self.dataset.name} ({run.name}{', true boxes' if self._settings.true_boxes else ''})"
            unmatched = [run.searches[number].query for number in np.flatnonzero(~scores.scored).tolist()]
            threshold = model.card.threshold if scorer.calibrated else None
            evaluations.append(Evaluation(name, label, [scores], examples, unmatched, threshold, scorer.domains))
        return evaluations

    @functools.cached_property
    def _detections(self) -> tuple[Found, float]:
        """All candidates, and the score from which one counts as a person."""
        if self._settings.true_boxes:
            rows = defaultdict(list)
            for crop in map(crop_of, self.dataset.split("gallery")):
                rows[crop.scene].append([*crop.box, 1])
            return Found(self._scenes, [Detections.from_rows(rows[scene]) for scene in self._scenes]), 1
        detector = load_detector(self._detector)

        def detect(scene: Path) -> Detections:
            return detector.candidates(read_picture(scene), str(scene))

        workers = ThreadPoolExecutor(usable_cores())
        try:
            each = workers.map(detect, self._scenes)
            detections = list(progress(each, label="detecting", unit="scenes", total=len(self._scenes)))
        finally:
            workers.shutdown(cancel_futures=True)
        return Found(self._scenes, detections), detector.min_score

    def _runs(self) -> Iterator[_Run]:
        found, min_score = self._detections
        confident = found.scores >= min_score
        queries, truths = self.dataset.split("query"), self.dataset.split("gallery")
        for name in self._protocols:
            if name in self._lists:
                searches = [_listed_search(listed, found, name == "whole") for listed in self._lists[name]]
                yield _Run(f"gallery {name}" if name.isdigit() else name, searches, confident)
            elif name != "original":
                yield _Run(name, protocols.prw_later(queries, truths, found, name == "later_cross_camera"), confident)
            elif self._settings.true_boxes:
                yield _Run(name, protocols.prw_original(queries, truths, found), confident, protocols.PRW_DEPTH)
            else:
                labelled = protocols.prw_original(queries, truths, found)
                for wanted in self._settings.boxes_per_image:
                    kept = found.best(wanted)  # Fewer, if the detector has no more candidates.
                    label = f"{name}, {kept.sum() / len(found.scenes):.1f} boxes per image"
                    yield _Run(label, labelled, kept, protocols.PRW_DEPTH)


def _listed_search(listed: cuhk_sysu.QueryList, found: Found, whole: bool) -> ListedSearch:
    scenes = np.array([found.number_of[scene] for scene in listed.scenes], np.int32)
    if whole:
        unlisted = np.ones(len(found.scenes), bool)
        unlisted[[*scenes, found.number_of[listed.query.scene]]] = False
        scenes = np.concatenate([scenes, np.flatnonzero(unlisted)], dtype=np.int32)
    return ListedSearch(Sample(listed.query, listed.person), scenes, listed.truths)


def _rank(run: _Run, found: Found, scorer: ExpertScores) -> tuple[RankingScores, list[Example]]:
    order = np.argsort(scorer.domains, kind="stable")
    wanted = example_queries(len(order))
    results, examples, gallery = {}, {}, 0
    rows = checked_rows(lambda rows: scorer(order[rows]), len(order), int(run.kept.sum()))
    scores = np.zeros(len(found), np.float32)
    for number, row in zip(order.tolist(), rows, strict=True):
        search = run.searches[number]
        scores[run.kept] = row
        verdicts = search.judge(found, run.kept, scores)
        wrong = np.sort(np.repeat(scores, verdicts.times_wrong))
        results[number] = score_query(scores[verdicts.right], wrong, verdicts.matches, run.depth)
        gallery = max(gallery, len(verdicts.right) + len(wrong))
        if number in wanted:
            examples[number] = _example(search.query, found, scores, verdicts)
    people = [search.query.person for search in run.searches]
    ranking = RankingScores.collect([results[number] for number in sorted(results)], people, gallery)
    return ranking, [examples[number] for number in sorted(examples)]


def _example(query: Sample, found: Found, scores: np.ndarray, verdicts: Verdicts) -> Example:
    ranked = np.union1d(verdicts.right, np.flatnonzero(verdicts.times_wrong))
    head = best_matches(scores[ranked], np.searchsorted(ranked, verdicts.right), np.empty(0, int))
    matches = [RankedPicture(found.crop(ranked[column]), score, verdict) for column, score, verdict in head]
    return Example(query.picture, query.person, matches)
