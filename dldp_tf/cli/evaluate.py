"""Scores models, or stored embeddings, on data sets: mAP, CMC and false alarms.

dldp evaluate --model=default,accurate --dataset=market1501 --data_root=DATA --report=scores.html
"""

import inspect
import json
import logging
import sys
from dataclasses import dataclass
from pathlib import Path

from dldp_tf.adaptation.settings import MgnSettings
from dldp_tf.cli.command import GivenFlags, run
from dldp_tf.cli.options import refuse_idle_reranking
from dldp_tf.detection.loading import DetectorSettings
from dldp_tf.evaluation.methods.settings import MethodSettings
from dldp_tf.evaluation.search_settings import SceneSettings
from dldp_tf.outputs import REPORT, OutputKind, check_distinct, check_output
from dldp_tf.quiet import start_tensorflow
from dldp_tf.search.reranking import RerankSettings
from dldp_tf.settings import Settings, setting
from dldp_tf.storage import write_text
from dldp_tf.vgfl.settings import DgmSettings, VgflSettings

_SCORES = OutputKind("a table of scores", rb"model,dataset,map,rank1,")
_LATEX = OutputKind("a table of scores", rb"\\begin\{tabular\}\{ll[lr]+\}\s+\\hline\s+model\s+& data set\s+&")


@dataclass(frozen=True)
class Options(Settings):
    dataset: tuple[str, ...] = setting(
        repeated=True, help="A card's name, or the path of a card, a table or a folder per person. May be repeated."
    )
    data_root: Path | None = setting(None, help="The folder under which cards' names are looked up.")
    model: tuple[str, ...] = setting(
        (), repeated=True, help="A model folder, or a bundled model: default or accurate. May be repeated."
    )
    embeddings: tuple[Path, ...] = setting(
        (), repeated=True, help="An .npz from any program, scored in place of a model. May be repeated."
    )
    ap_rule: str = setting(
        "step", choices=("step", "trapezoid"), help="Today's toolkits use step; the papers use trapezoid."
    )
    tracklets: bool | None = setting(None, help="Rank tracklets, not single pictures. Default: as the set's card says.")
    site: bool = setting(False, help="Add rows that rank as search does, once the unlabelled gallery has been learned.")
    report: Path | None = setting(None, help="An HTML file to write, with curves and ranked matches.")
    csv: Path | None = setting(None, help="A file to write the table of scores to, as CSV.")
    latex: Path | None = setting(None, help="A file to write the table of scores to, as LaTeX.")
    json: bool = setting(False, help="Print one JSON object; with several rows, they are listed under results.")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_distinct(self.report, self.csv, self.latex)
        for output, kind in ((self.report, REPORT), (self.csv, _SCORES), (self.latex, _LATEX)):
            if output:
                check_output(output, kind, (*self.dataset, *self.embeddings))


def main(
    options: Options,
    reranking: RerankSettings,
    scenes: SceneSettings,
    detector: DetectorSettings,
    method: MethodSettings,
    given: GivenFlags,
) -> None:
    _refuse_idle_flags(given, options, reranking, method)
    if method.features == "mgn":
        start_tensorflow()
    from dldp_tf.data.catalogue import count_differences
    from dldp_tf.data.sources import load_dataset
    from dldp_tf.data.spreadsheets import write_csv
    from dldp_tf.data.trials import protocol_of
    from dldp_tf.evaluation import results
    from dldp_tf.evaluation.comparison import Comparison

    names = _listed(options.dataset)
    datasets = [load_dataset(name, options.data_root, need_pictures=not options.embeddings) for name in names]
    for dataset in datasets:
        if differences := count_differences(dataset):
            logging.getLogger("dldp_tf").warning("%s differs from its card: %s.", dataset.name, "; ".join(differences))
    _refuse_idle_scene_flags(given, scenes, {protocol_of(dataset).scenes for dataset in datasets})
    comparison = Comparison(reranking, method, scenes, detector, options.tracklets, options.site)
    if options.embeddings:
        evaluations = comparison.of_files(options.embeddings, _listed(options.model), datasets)
    else:
        evaluations = comparison.of_models(_listed(options.model), datasets)

    if options.json:
        summaries = [evaluation.summary(options.ap_rule) for evaluation in evaluations]
        print(json.dumps(summaries[0] if len(summaries) == 1 else {"results": summaries}, indent=2))
    else:
        print(results.text_table(evaluations, options.ap_rule))
    if options.csv:
        write_csv(options.csv, results.table(evaluations, options.ap_rule))
    if options.latex:
        write_text(options.latex, results.latex_table(evaluations, options.ap_rule))
    if options.report:
        from dldp_tf.evaluation.report import write_report

        write_report(options.report, evaluations, options.ap_rule)


def _refuse_idle_flags(given: GivenFlags, options: Options, reranking: RerankSettings, method: MethodSettings) -> None:
    refuse_idle_reranking(given, reranking)
    if options.site and (reranking.enabled or not method.is_plain):
        given.refuse("site", because="it goes with the plain model, not re-ranking, --features or --method")
    if not method.needs_model:
        given.refuse("model", because=f"--features={method.features} takes the model's place")
    if method.features != "mgn":
        given.refuse(MgnSettings, "mgn_workdir", because="it is for --features=mgn")
        if method.method not in ("dgm", "vgfl"):
            given.refuse(DgmSettings, because="it is for --method=dgm or vgfl")
        if not method.learns:
            given.refuse("components", because="nothing is learned without --method or --align")
    if method.method != "vgfl":
        given.refuse(*inspect.get_annotations(VgflSettings), because="it is for --method=vgfl")


def _refuse_idle_scene_flags(given: GivenFlags, scenes: SceneSettings, kinds: set[str | None]) -> None:
    """`kinds` has each set's person-search protocol, or None for a set of crops."""
    if not any(kinds):
        given.refuse(SceneSettings, DetectorSettings, because="it is for the person-search sets, cuhk_sysu and prw")
    if any(kinds):
        given.refuse("site", because="a site is scored on sets of crops")
    if all(kinds):
        given.refuse("tracklets", because="person search ranks boxes in scenes")
    if scenes.true_boxes:
        given.refuse(DetectorSettings, "boxes_per_image", because="--true_boxes needs no detector")
    if "prw" not in kinds or "original" not in (scenes.protocol or ["original"]):
        given.refuse("boxes_per_image", because="it is for PRW's original protocol")


def _listed(values: tuple[str, ...]) -> list[str]:
    """Commas separate names too, except in a path that exists."""
    return [name for value in values for name in ([value] if Path(value).expanduser().exists() else value.split(","))]


if __name__ == "__main__":
    sys.exit(run(main))
