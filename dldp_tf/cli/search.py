"""Finds a person in a folder of pictures, a video or an index. Exits with 1 if a file had to be skipped."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

from dldp_tf.cli.command import run
from dldp_tf.cli.options import ModelOption
from dldp_tf.detection.loading import DetectorSettings
from dldp_tf.errors import InputError
from dldp_tf.index.filters import Filters
from dldp_tf.index.own_model import model_for
from dldp_tf.ingest.inputs import InputSettings
from dldp_tf.ingest.reading import Reader
from dldp_tf.runtime.model import Model
from dldp_tf.search.report import write_search_report
from dldp_tf.search.searching import SearchSettings, search
from dldp_tf.settings import setting
from dldp_tf.video.settings import VideoSettings


@dataclass(frozen=True)
class Options(ModelOption):
    report: Path | None = setting(None, help="An .html file to write, with thumbnails and a timeline.")
    json: bool = setting(False, help="Print one JSON object instead of a table.")

    def __post_init__(self) -> None:
        # Or a slip could overwrite the query or the footage.
        if self.report and (self.report.suffix.lower() not in (".html", ".htm") or self.report.is_dir()):
            raise InputError(f'report is "{self.report}"; expected the name of an .html file.')


def main(
    settings: SearchSettings,
    options: Options,
    kinds: InputSettings,
    filters: Filters,
    detection: DetectorSettings,
    video: VideoSettings,
) -> int:
    model = Model(model_for(settings.gallery, options.model))
    results = search(settings, kinds, filters, Reader(model, detection, video))
    print(json.dumps(results.as_json()) if options.json else results.summary())
    if options.report:
        write_search_report(options.report, results)
        print(f"Report: {options.report}", file=sys.stderr)
    return 1 if results.skipped else 0


if __name__ == "__main__":
    sys.exit(run(main))
