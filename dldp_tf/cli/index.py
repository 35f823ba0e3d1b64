"""Adds crops, tracklets, scenes or video to an index, keeps it current, or erases from it.

    dldp index --index=site --input=gate/ --camera=gate --start=gate-%Y%m%d-%H%M%S

A flag that is left out keeps the value that each file was read with; a changed one reads the file again. With only
--index, it says what the index holds. Exits with 1 if a file had to be skipped.
"""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

from dldp_tf.cli.command import GivenFlags, run
from dldp_tf.cli.options import ModelOption
from dldp_tf.detection.loading import DetectorSettings
from dldp_tf.errors import InputError
from dldp_tf.ingest.inputs import InputSettings, Labels
from dldp_tf.settings import setting
from dldp_tf.video.settings import VideoSettings

REMEMBERED = ("detector",)


@dataclass(frozen=True)
class Options(ModelOption):
    index: Path = setting(help="The index's folder. The first --input makes it.")
    input: tuple[Path, ...] = setting(
        (),
        repeated=True,
        help="A picture, a video, a folder of them, or a table with path,camera,tracklet. May be repeated.",
    )
    follow: bool = setting(
        False,
        help="Keep adding what is recorded to the --input folders, one for each camera, and print a JSON line for "
        "each new appearance.",
    )
    reset: bool = setting(False, help="Detector and video flags that are left out go back to their defaults.")
    restore: bool = setting(False, help="Add the files of --input even if they were erased.")
    restore_people: bool = setting(False, help="Bring back the appearances in --input that dldp forget erased.")
    remove: tuple[Path, ...] = setting(
        (),
        repeated=True,
        help="A file, folder or table to erase from the index, with its copies; with --camera, only that camera's. "
        "May be repeated.",
    )
    older_than: str | None = setting(
        None, help="Erase the files that ended longer ago than this, such as 30d or 12h; with --camera, only its own."
    )
    prune: bool = setting(False, help="Drop the files that are no longer on disk; with --camera, only its own.")
    rebuild: bool = setting(False, help="Move the index to --model, from its stored crops and without detecting again.")

    def __post_init__(self) -> None:
        if self.remove and self.input:
            raise InputError("--remove names what to erase, and --input what to add; give one of them at a time.")


def main(
    options: Options,
    kinds: InputSettings,
    labels: Labels,
    detection: DetectorSettings,
    video: VideoSettings,
    given: GivenFlags,
) -> int:
    _refuse_idle_flags(options, given)
    from dldp_tf.index.plans import Request
    from dldp_tf.index.removing import age_in_seconds
    from dldp_tf.search.index import Index

    index, camera = Index(options.index, options.model), labels.camera
    request = Request.of(
        *(kinds, labels, detection, video),
        given=given.names,
        reset=options.reset,
        restore=options.restore,
        restore_people=options.restore_people,
        older_than=None if options.older_than is None else age_in_seconds(options.older_than),
        strict=True,
    )
    if options.remove:
        print(f"Files erased: {index.remove(options.remove, camera=camera):,}.")
    if options.rebuild:
        index.rebuild()
        print(f"Rebuilt with the model {index.model.model_id}.", file=sys.stderr)
    if options.follow:
        for seen in index.follow_as_asked(options.input, request, prune=options.prune):
            print(json.dumps({"key": seen.key, **seen.as_json()}), flush=True)
    # Adding comes first, so that a file which has only moved is not pruned.
    added = index.add_as_asked(options.input, request) if options.input else None
    if options.older_than:
        print(f"Files erased by age: {index.remove_older_than(options.older_than, camera=camera):,}.")
    if options.prune:
        print(f"Files pruned: {index.prune(camera=camera):,}.")
    if given.names == {"index"}:
        index.learn_if_missing()
    if added:
        print(added.summary(gaps=False))
    print(index.summary())
    return 1 if added and added.skipped else 0


def _refuse_idle_flags(options: Options, given: GivenFlags) -> None:
    if options.remove:
        given.refuse("older_than", "prune", because="--remove erases all that it names")
    if not options.input:
        reading = (
            InputSettings,
            DetectorSettings,
            VideoSettings,
            "start",
            "follow",
            "reset",
            "restore",
            "restore_people",
        )
        given.refuse(*reading, because="it goes with --input")
        if not options.rebuild:
            given.refuse("model", because="it goes with --input or --rebuild")
        if not (options.remove or options.older_than or options.prune):
            given.refuse("camera", because="it goes with --input, --remove, --older_than or --prune")
    if options.follow:
        given.refuse("restore", "restore_people", because="it would undo every later erasure; run it without --follow")


if __name__ == "__main__":
    sys.exit(run(main))
