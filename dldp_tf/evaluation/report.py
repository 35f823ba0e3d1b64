"""The HTML report of `evaluate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from dldp_tf import reports
from dldp_tf.data.pictures import Picture
from dldp_tf.errors import InputError
from dldp_tf.evaluation.results import MEASURES, SITE_NOTE, Evaluation, score_cells, threshold_sentence
from dldp_tf.metrics import bootstrap, verification

_CMC_RANKS = 50
_SKIPPED_SHOWN = 24


def write_report(
    path: Path,
    evaluations: Sequence[Evaluation],
    ap_rule: str = "step",
    *,
    template: str = "evaluation/templates/report.html",
    title: str = "Evaluation",
    **values: Any,
) -> None:
    """Another `template` extends the usual one, and takes further `values`."""
    reports.write_report(
        path,
        template,
        title=title,
        ap_rule=ap_rule,
        measures=list(MEASURES.values()),
        results=[_result(evaluation, ap_rule) for evaluation in evaluations],
        curves={name: reports.figure_uri(figure) for name, figure in _curves(evaluations, ap_rule).items()},
        site_note=SITE_NOTE if any(evaluation.saw_gallery for evaluation in evaluations) else "",
        thumbnail=_thumbnail,
        **values,
    )


def _result(evaluation: Evaluation, ap_rule: str) -> dict[str, Any]:
    summary = evaluation.summary(ap_rule)
    return {
        "summary": summary,
        "cells": score_cells(summary),
        "interval": bootstrap.interval(evaluation.scores, "map", ap_rule),
        "threshold": summary["same_person"] and threshold_sentence(summary["same_person"]),
        "examples": evaluation.examples,
        "skipped": evaluation.skipped[:_SKIPPED_SHOWN],
    }


def _curves(evaluations: Sequence[Evaluation], ap_rule: str) -> dict[str, Figure]:
    """Two figures, so that a narrow screen can stack them."""
    figures = {name: Figure(figsize=(4.6, 3.6)) for name in ("CMC", "ROC")}
    cmc, roc = (figure.subplots() for figure in figures.values())
    false_alarms = np.geomspace(0.1, 100, 60)
    lines = []
    for evaluation in evaluations:
        ranks = np.arange(1, min(_CMC_RANKS, evaluation.scores.gallery) + 1)
        (line,) = cmc.plot(ranks, evaluation.scores.cmc(ranks))
        lines.append(line)
        if not evaluation.saw_gallery:
            roc.plot(false_alarms, verification.roc(evaluation.scores, false_alarms), color=line.get_color())
        if rates := evaluation.summary(ap_rule)["same_person"]:
            roc.plot(max(rates["false_alarms"], 0.1), rates["hits"], "o", color=line.get_color(), clip_on=False)
    cmc.set(title="CMC", xlabel="rank", ylabel="queries with a hit (%)", ylim=(0, 101))
    roc.set(title="ROC", xlabel="false alarms (% of searches)", ylabel="hits (%)", xscale="log", ylim=(0, 101))
    roc.xaxis.set_major_formatter("{x:g}")
    for axes in (cmc, roc):
        axes.grid(alpha=0.3)
    for text in cmc.legend(lines, [f"{each.model} on {each.dataset}" for each in evaluations]).get_texts():
        text.set_parse_math(False)
    return figures


def _thumbnail(picture: Picture) -> str | None:
    try:
        return reports.thumbnail(picture)
    except InputError:  # Stored embeddings may come without their pictures.
        return None
