"""Finds a person in a folder of pictures, a video or an index. Exits with 1 if a file had to be skipped.

dldp search --query=person.jpg --gallery=camera.mp4 --report=found.html
"""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

from dldp_tf.cli.command import GivenFlags, run
from dldp_tf.cli.options import ModelOption, refuse_idle_reranking
from dldp_tf.detection.loading import DetectorSettings
from dldp_tf.errors import InputError
from dldp_tf.index.filters import Filters
from dldp_tf.index.own_model import model_for
from dldp_tf.ingest.inputs import InputSettings
from dldp_tf.ingest.reading import Reader
from dldp_tf.ingest.records import is_index, printable
from dldp_tf.outputs import REPORT, check_output
from dldp_tf.runtime.model import Model
from dldp_tf.search.cases import CaseSettings, check_case_folder, write_case
from dldp_tf.search.report import write_search_report
from dldp_tf.search.searching import SearchSettings, search
from dldp_tf.settings import setting
from dldp_tf.video.settings import VideoSettings

_FOR_A_QUERY_VIDEO = ("frame_rate", "rotate")


@dataclass(frozen=True)
class Options(ModelOption):
    report: Path | None = setting(None, help="An .html file to write, with thumbnails and a timeline.")
    json: bool = setting(False, help="Print one JSON object instead of a table.")

    def __post_init__(self) -> None:
        if self.report and self.report.suffix.lower() not in (".html", ".htm"):
            raise InputError(f'report is "{self.report}"; expected the name of an .html file.')


def main(
    settings: SearchSettings,
    options: Options,
    kinds: InputSettings,
    filters: Filters,
    case: CaseSettings,
    detection: DetectorSettings,
    video: VideoSettings,
    given: GivenFlags,
) -> int:
    for_gallery = GivenFlags(given.names - set(_FOR_A_QUERY_VIDEO if settings.videos else ()))
    if is_index(settings.gallery):
        because = "an index has read its files already (to read them anew, give it to dldp index)"
        for_gallery.refuse(InputSettings, DetectorSettings, VideoSettings, because=because)
    refuse_idle_reranking(given, settings)
    _check_outputs(settings, options, case, given)
    model = Model(model_for(settings.gallery, options.model))
    if model.card.threshold is None and not settings.site:
        given.refuse("false_alarm_rate", because="this model has no threshold, and --nosite learns none")
    reader = Reader(model, detection, video)
    results = search(settings, kinds, filters, reader, for_gallery.names)
    print(json.dumps(results.as_json()) if options.json else results.summary())
    if options.report:
        write_search_report(options.report, results)
        print(f"Report: {printable(options.report)}", file=sys.stderr)
    problems = []
    if case.clips:
        ranks = case.ranks_among(results.matches)
        if not ranks:
            advice = "No match is judged the same person; name some with --clip_ranks."
            print(f"Nothing was written to {printable(case.clips)}. {advice}", file=sys.stderr)
            return 1
        replaced = " They replace an earlier case." if check_case_folder(case.clips) else ""
        problems = write_case(case.clips, results, ranks, reader, blur=case.blur)
        print(f"Matches handed over in {printable(case.clips)}: {len(ranks)}.{replaced}", file=sys.stderr)
    return 1 if results.skipped or problems else 0


def _check_outputs(settings: SearchSettings, options: Options, case: CaseSettings, given: GivenFlags) -> None:
    inputs = [*settings.query, settings.gallery]
    if options.report:
        check_output(options.report, REPORT, inputs)
    if not case.clips:
        given.refuse(CaseSettings, because="there is no --clips")
        return
    check_case_folder(case.clips, inputs)
    if beyond := [rank for rank in case.clip_ranks if rank > settings.top_k]:
        raise InputError(f"clip_ranks has {beyond[0]}, but top_k is {settings.top_k}; raise it.")
    # That report shows other people unblurred.
    if options.report and options.report.resolve().is_relative_to(case.clips.resolve()):
        raise InputError(f"{case.clips} gets a report of its own; put --report elsewhere, or leave it out.")


if __name__ == "__main__":
    sys.exit(run(main))
