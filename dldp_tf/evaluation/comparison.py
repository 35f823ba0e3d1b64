"""Every model on every data set, as `dldp evaluate` runs them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dldp_tf.data.dataset import Dataset
from dldp_tf.data.overlaps import refuse_overlap
from dldp_tf.data.trials import protocol_of
from dldp_tf.detection.loading import DetectorSettings
from dldp_tf.errors import InputError
from dldp_tf.evaluation.benchmark import checked_trials, evaluate, evaluate_embeddings, run_trials
from dldp_tf.evaluation.methods.settings import MethodSettings
from dldp_tf.evaluation.person_search import SceneBenchmark
from dldp_tf.evaluation.results import Evaluation
from dldp_tf.evaluation.search_settings import SceneSettings
from dldp_tf.runtime.card import BUNDLED_MODELS, CARD_FILE, ModelCard, find_model
from dldp_tf.runtime.model import Model, load
from dldp_tf.search.reranking import RerankSettings


@dataclass(frozen=True)
class Comparison:
    reranking: RerankSettings
    method: MethodSettings
    scenes: SceneSettings
    detector: DetectorSettings
    tracklets: bool | None = None
    site: bool = False

    def of_models(self, names: Sequence[str], datasets: Sequence[Dataset]) -> list[Evaluation]:
        """Without names, the bundled model. Every pair is checked before the first is scored."""
        models: dict[str, Model | None] = {self.method.features: None}
        if self.method.needs_model:
            models = {name: load(name) for name in names} or {"default": load()}
        if self.reranking.enabled and not self.method.is_plain:
            raise InputError("re-ranking and query expansion go with the plain model, not --features or --method.")
        searches = {id(dataset): self._scene_benchmark(dataset) for dataset in datasets}
        for dataset in datasets:
            for model in models.values():
                if model and searches[id(dataset)]:
                    refuse_overlap(model.card.sources, dataset)
                elif len(models) * len(datasets) > 1:
                    checked_trials(dataset, model.card if model else None, self.reranking, self.tracklets)
        evaluations = []
        for dataset in datasets:
            for name, model in models.items():
                if model and (search := searches[id(dataset)]):
                    evaluations += search.evaluate(model, self.reranking, name=self._label(name))
                elif model and self.method.is_plain:
                    evaluations.append(evaluate(model, dataset, self.reranking, **self._options(name)))
                else:
                    evaluations.append(self._by_method(name, model, dataset))
        return _rows(evaluations)

    def of_files(self, files: Sequence[Path], names: Sequence[str], datasets: Sequence[Dataset]) -> list[Evaluation]:
        """Stored embeddings, and then those models in `names` that made none of the files."""
        if not self.method.is_plain or any(protocol_of(dataset).scenes for dataset in datasets):
            raise InputError("--embeddings are scored as they are, on crops; leave out --method, or give --model.")
        bundled = [path.parent for path in BUNDLED_MODELS.glob(f"*/{CARD_FILE}")]
        cards = [ModelCard.read(folder) for folder in (*map(find_model, names), *bundled)]
        evaluations = [
            evaluate_embeddings(file, dataset, self.reranking, cards=cards, **self._options(str(file)))
            for dataset in datasets
            for file in files
        ]
        stored = {evaluation.model_id for evaluation in evaluations}
        others = [name for name, card in zip(names, cards, strict=False) if card.model_id not in stored]
        return _rows(evaluations) + (self.of_models(others, datasets) if others else [])

    def _scene_benchmark(self, dataset: Dataset) -> SceneBenchmark | None:
        if not protocol_of(dataset).scenes:
            return None
        if not self.method.is_plain:
            raise InputError(f"{dataset.name} is searched with the plain model; leave out --features and --method.")
        return SceneBenchmark(dataset, self.scenes, self.detector)

    def _by_method(self, name: str, model: Model | None, dataset: Dataset) -> Evaluation:
        from dldp_tf.evaluation.methods.scorer import Matcher  # Slow to import.

        splits = checked_trials(dataset, model.card if model else None, self.reranking, self.tracklets)
        matcher = Matcher(self.method, model)
        return run_trials(
            splits,
            lambda trial: matcher.score_rows(trial.train, trial.queries, trial.gallery),
            self._label(name),
            dataset.name,
        )

    def _options(self, name: str) -> dict[str, Any]:
        return {"name": self._label(name), "tracklets": self.tracklets, "site": self.site}

    def _label(self, name: str) -> str:
        """A row names every step that changed its scores."""
        steps = {
            "aligned": self.method.align,
            self.method.method: self.method.method != "euclidean",
            str(self.method.pooling): self.method.pooling is not None,
            "query expansion": self.reranking.query_expansion,
            "re-ranking": self.reranking.rerank,
        }
        return " + ".join([name, *(step for step, used in steps.items() if used)])


def _rows(evaluations: Sequence[Evaluation]) -> list[Evaluation]:
    return [row for plain in evaluations for row in (plain, plain.with_site) if row]
