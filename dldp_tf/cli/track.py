"""Follows the people in a video and writes their boxes as MOTChallenge text.

dldp track --video=camera.mp4 --output=tracks.txt --crops=crops
"""

import sys
from dataclasses import dataclass
from pathlib import Path

from dldp_tf.cli.command import INTERRUPTED, GivenFlags, run
from dldp_tf.cli.options import ModelOption
from dldp_tf.detection.loading import DetectorSettings
from dldp_tf.ingest.inputs import Labels
from dldp_tf.ingest.records import printable
from dldp_tf.settings import setting
from dldp_tf.video.settings import VideoSettings


@dataclass(frozen=True)
class Options(ModelOption):
    video: Path = setting(help="A video file, a folder of frames, or a folder of videos.")
    output: Path = setting(help="The text file to write. For a folder of videos, write {name} for each one's name.")
    crops: Path | None = setting(
        None, help="A folder in which to gather each track's crops and a table for adapt or index."
    )
    camera: str | None = setting(None, help="This video's camera in that table. Default: a camera of its own.")


def main(options: Options, detection: DetectorSettings, settings: VideoSettings, given: GivenFlags) -> int:
    from dldp_tf.ingest.reading import Reader
    from dldp_tf.ingest.track_files import TABLE_FILE, track_videos
    from dldp_tf.runtime.model import load

    if not options.crops:
        given.refuse("camera", because="it names the camera in the table that --crops writes")
    camera = Labels(camera=options.camera).camera
    reader = Reader(load(options.model), detection, settings)
    total = 0
    try:
        for file, tracks in track_videos(options.video, options.output, reader, options.crops, camera, given.names):
            print(f"{tracks} tracks written to {printable(file)}")
            total += tracks
    except KeyboardInterrupt:
        print("Interrupted. This video's tracks are lost; `dldp index` can resume within a video.", file=sys.stderr)
        return INTERRUPTED
    if options.crops and total:
        print(f"Their crops are listed in {options.crops / TABLE_FILE}")
    if gaps := reader.coverage.text():
        print(gaps)
    return 1 if reader.skipped else 0


if __name__ == "__main__":
    sys.exit(run(main))
