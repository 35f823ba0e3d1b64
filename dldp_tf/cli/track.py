"""Follows the people in a video and writes their boxes as MOTChallenge text."""

import sys
from dataclasses import dataclass
from pathlib import Path

from dldp_tf.cli.command import INTERRUPTED, run
from dldp_tf.cli.options import ModelOption
from dldp_tf.detection.loading import DetectorSettings
from dldp_tf.settings import setting
from dldp_tf.video.settings import VideoSettings


@dataclass(frozen=True)
class Options(ModelOption):
    video: Path = setting(help="A video file or a folder of frames.")
    output: Path = setting(help="The text file to write.")
    crops: Path | None = setting(None, help="A folder in which to gather each track's crops and a table for adapt.")
    camera: str | None = setting(None, help="This video's camera in that table. Default: a camera of its own.")


def main(options: Options, detection: DetectorSettings, settings: VideoSettings) -> int:
    from dldp_tf.ingest.track_files import TABLE_FILE
    from dldp_tf.ingest.tracking import track_video
    from dldp_tf.runtime.model import load

    model = load(options.model)
    try:
        done = track_video(options.video, options.output, model, detection, settings, options.crops, options.camera)
    except KeyboardInterrupt:
        print("Interrupted. Nothing was written; `dldp index` can resume within a video.", file=sys.stderr)
        return INTERRUPTED
    notes = [f"{done.tracks} tracks written to {options.output} in {done.seconds:.1f} s"]
    if options.crops and done.tracks:
        notes.append(f"their crops are listed in {options.crops / TABLE_FILE}")
    if done.damaged:
        notes.append(f"{done.damaged} damaged packets or frames were skipped")
    print("; ".join(notes))
    return 0


if __name__ == "__main__":
    sys.exit(run(main))
