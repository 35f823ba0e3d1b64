"""The result of one model on one data set, and tables of several."""

import dataclasses
import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from tabulate import tabulate

from dldp_tf.data.dataset import Sample
from dldp_tf.data.pictures import Picture
from dldp_tf.metrics import verification
from dldp_tf.metrics.ranking import RANKS, RankingScores
from dldp_tf.site.threshold import cutoff

MEASURES = {"map": "mAP", **{f"rank{rank}": f"rank-{rank}" for rank in RANKS}}
SITE_NOTE = "Rows with + site have seen the unlabelled gallery, as an index has. Compare only the others with papers."
_ROC_POINTS = (1, 5, 10, 50)  # false alarms, in percent
_EXAMPLES = 12
_RANKS_SHOWN = 10


class RankedPicture(NamedTuple):
    picture: Picture
    score: float
    verdict: str  # right or wrong


class Example(NamedTuple):
    query: Picture
    person: str | None
    matches: list[RankedPicture]


@dataclasses.dataclass(frozen=True, eq=False)
class Evaluation:
    model: str
    dataset: str
    trials: list[RankingScores]
    examples: Sequence[Example] = ()  # of the first trial, as are the skipped queries
    skipped: Sequence[Sample] = ()
    threshold: dict[str, Any] | None = None  # the model's, if it applies to these scores
    domains: Sequence[int] | np.ndarray = ()  # of each query, for the threshold
    model_id: str = ""  # as stored embeddings give it
    saw_gallery: bool = False  # it learned from the gallery, without labels
    with_site: "Evaluation | None" = None

    @functools.cached_property
    def scores(self) -> RankingScores:
        return RankingScores.concatenate(self.trials)

    def summary(self, ap_rule: str = "step") -> dict[str, Any]:
        """What `evaluate --json` prints. Scores are means over the trials, and queries are summed."""
        summary = {"model": self.model, "dataset": self.dataset, **self.scores.summary(ap_rule)}
        if len(self.trials) > 1:
            each = [trial.summary(ap_rule) for trial in self.trials]
            values = {name: [trial[name] for trial in each] for name in MEASURES}
            summary |= {name: float(np.mean(column)) for name, column in values.items()}
            summary["trials"] = len(each)
            summary["deviation"] = {name: float(np.std(column, ddof=1)) for name, column in values.items()}
        hit_rates = verification.roc(self.scores, np.array(_ROC_POINTS)).tolist()
        summary["roc"] = [{"false_alarms": x, "hits": y} for x, y in zip(_ROC_POINTS, hit_rates, strict=True)]
        summary |= {"same_person": None, "saw_gallery": self.saw_gallery}
        if self.saw_gallery:  # A site that has learned a person cannot stand for one from which they are absent.
            summary["roc"] = []
        if self.threshold:
            searches = zip(self.domains, self.scores.wrong, strict=True)
            cutoffs = np.array([cutoff(self.threshold, domain, strangers) for domain, strangers in searches])
            false_alarms, hits = verification.rates(self.scores, cutoffs)
            target = 100 * self.threshold["false_alarm_rate"]
            summary["same_person"] = {"target_false_alarms": target, "false_alarms": false_alarms, "hits": hits}
        return summary


def example_queries(count: int) -> set[int]:
    """Which queries a report shows: evenly spaced, and so not picked for their results."""
    return set(np.linspace(0, count - 1, _EXAMPLES).round().astype(int).tolist())


def best_matches(scores: np.ndarray, right: np.ndarray, junk: np.ndarray) -> list[tuple[int, float, str]]:
    """The first ranks of one query as (column, score, verdict), with ties broken as in its scores. Junk has no rank."""
    is_right = np.zeros(len(scores), bool)
    is_right[right] = True
    ranked = np.delete(np.arange(len(scores)), junk.astype(int))
    head = ranked[np.lexsort((is_right[ranked], -scores[ranked]))][:_RANKS_SHOWN]
    verdicts = np.where(is_right[head], "right", "wrong")
    return list(zip(head.tolist(), scores[head].tolist(), verdicts.tolist(), strict=True))


def table(evaluations: Sequence[Evaluation], ap_rule: str = "step") -> list[list[Any]]:
    """A header and one row for each evaluation."""
    columns = ["model", "dataset", *MEASURES, "ap_rule", "queries", "skipped_queries", "gallery"]
    summaries = [evaluation.summary(ap_rule) for evaluation in evaluations]
    return [columns, *([round(s[c], 2) if c in MEASURES else s[c] for c in columns] for s in summaries)]


def text_table(evaluations: Sequence[Evaluation], ap_rule: str = "step") -> str:
    summaries = [evaluation.summary(ap_rule) for evaluation in evaluations]
    counts = ("queries", "skipped_queries", "gallery")
    rows = [[*score_cells(summary), *(f"{summary[name]:,}" for name in counts)] for summary in summaries]
    lines = [_tabulated(rows, [*_headings(ap_rule), "queries", "skipped", "gallery"], "plain")]
    if any(summary["skipped_queries"] for summary in summaries):
        lines.append("Skipped queries have no true match in the gallery, and are left out of the scores.")
    if any(summary["saw_gallery"] for summary in summaries):
        lines.append(SITE_NOTE)
    lines += [
        f"{summary['model']} on {summary['dataset']}: {threshold_sentence(summary['same_person'])}"
        for summary in summaries
        if summary["same_person"]
    ]
    return "\n".join(lines)


def latex_table(evaluations: Sequence[Evaluation], ap_rule: str = "step") -> str:
    """A tabular that needs no package."""
    rows = [[*map(_latex, score_cells(evaluation.summary(ap_rule)))] for evaluation in evaluations]
    return _tabulated(rows, _headings(ap_rule), "latex_raw") + "\n"


def score_cells(summary: dict[str, Any]) -> list[str]:
    spread = {name: f" ± {value:.1f}" for name, value in summary.get("deviation", {}).items()}
    return [summary["model"], summary["dataset"], *(f"{summary[name]:.1f}{spread.get(name, '')}" for name in MEASURES)]


def threshold_sentence(rates: dict[str, float]) -> str:
    return (
        f"same_person confirms the right person in {rates['hits']:.1f}% of searches, and a stranger in "
        f"{rates['false_alarms']:.1f}% of those for someone absent (calibrated for {rates['target_false_alarms']:g}%)."
    )


def _headings(ap_rule: str) -> list[str]:
    return ["model", "data set", f"mAP ({ap_rule})", *list(MEASURES.values())[1:]]


def _tabulated(rows: list[list[str]], headings: list[str], style: str) -> str:
    alignment = ("left", "left", *["right"] * (len(headings) - 2))
    return tabulate(rows, headings, style, disable_numparse=True, colalign=alignment)


def _latex(text: str) -> str:
    """tabulate's own escaping misses ±, and a [ or * that would join the previous row's line break."""
    commands = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
    commands |= {"[": "{[}", "*": "{*}", "<": "$<$", ">": "$>$", "|": "$|$"}
    return re.sub(r"[\\~^±\[*<>|&%$#_{}]", lambda match: commands.get(match[0], "\\" + match[0]), text)
