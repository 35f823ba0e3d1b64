"""What `dldp track` writes: MOTChallenge text, and crops with a table for `adapt` and `index`."""

import contextlib
import dataclasses
import hashlib
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import TextIO

import numpy as np

from dldp_tf.data.dataset import Sample
from dldp_tf.data.folders import picture_names
from dldp_tf.data.tables import read_table, write_table
from dldp_tf.errors import InputError
from dldp_tf.ingest.detectors import detection_for, expanded
from dldp_tf.ingest.flags import refuse_idle_flags
from dldp_tf.ingest.inputs import InputSettings
from dldp_tf.ingest.reading import Reader
from dldp_tf.ingest.records import InputFile
from dldp_tf.outputs import TRACKS, OutputKind, check_distinct, check_output
from dldp_tf.storage import atomic, exclusive, private_folder
from dldp_tf.tracking.appearances import FinishedTrack
from dldp_tf.video.settings import VIDEO_EXTENSIONS

TABLE_FILE = "tracklets.csv"
TRACKLET_TABLE = OutputKind("a table of tracklets", rb"path,person,camera,split,tracklet,frame\r\n[^\n]*_\d{7}\.jpg,")

_FRAMES_AT_ONCE = 10_000  # bounds the memory that boxes for every frame take


def track_videos(
    place: Path,
    output: Path,
    reader: Reader,
    crops: Path | None = None,
    camera: str | None = None,
    given: Collection[str] = (),
) -> Iterator[tuple[Path, int]]:
    """Writes each video's tracks, and yields the file with their number. With `crops`, tracklets go there too.

    `place` is a video or a folder of frames; or a folder of videos, if `output` holds `{name}` for each one's name.
    """
    several = "{name}" in str(output)
    if place.is_dir() and not several and picture_names(place, VIDEO_EXTENSIONS) and not picture_names(place):
        raise InputError(
            f"{place} holds videos; write {{name}} for each one's name, as in --output=tracks/{{name}}.txt."
        )
    sources = reader.sources([place], InputSettings(frames=not several))
    videos = [source for source in sources if source.kind == "video"]
    if not videos:
        raise InputError(f"{place} holds no video; track follows people through a video or a folder of frames.")
    reader.coverage.passed_over += [source.path for source in sources if source.kind != "video"]
    refuse_idle_flags(given, videos, reader)
    outputs = [Path(expanded(str(output), source.path)) for source in videos]
    boxes = [detection_for(dataclasses.replace(s, settings=reader.settings_of(s))).detector for s in videos]
    table = crops and crops / TABLE_FILE
    check_distinct(*outputs, table)
    for file in outputs:
        check_output(file, TRACKS, [place, *boxes])
    if table:
        check_output(table, TRACKLET_TABLE, [place, *boxes])
    reader.check(videos)
    for source, file in zip(videos, outputs, strict=True):
        try:
            yield file, _track(source, file, reader, crops, camera)
        except InputError as error:
            if len(videos) == 1:
                raise
            reader.skip(source.path, error)


def _track(video: InputFile, output: Path, reader: Reader, crops: Path | None, camera: str | None) -> int:
    tracks = []
    with tracklet_writer(crops, video.path, camera) if crops else contextlib.nullcontext() as save:
        for findings in dataclasses.replace(reader, strict=True).batches([video], checked=True):
            for track in findings.tracks:
                tracks.append(sightings(track))
                if save:
                    save(track)
        with atomic(output) as draft, draft.open("w", encoding="ascii") as file:
            write_mot(file, tracks)
    return len(tracks)


def sightings(appearance: FinishedTrack) -> np.ndarray:
    """Rows of frame, track, box and score, without the crops."""
    tracks = np.full(len(appearance.frames), appearance.track)
    return np.column_stack([appearance.frames, tracks, appearance.boxes, appearance.scores])


def write_mot(file: TextIO, tracks: Sequence[np.ndarray]) -> None:
    """Writes `sightings` in the order of frames. Frames between two sightings get a box on the line between them."""
    spans = np.array([track[[0, -1], 0] for track in tracks], int).reshape(-1, 2)
    for start in range(1, spans.max(initial=0) + 1, _FRAMES_AT_ONCE):
        end = start + _FRAMES_AT_ONCE
        parts = [np.empty((0, 7))]
        for index in np.flatnonzero((spans[:, 0] < end) & (spans[:, 1] >= start)).tolist():
            frames = np.arange(max(start, spans[index, 0]), min(end, spans[index, 1] + 1))
            track = tracks[index]
            parts.append(np.column_stack([frames, *(np.interp(frames, track[:, 0], column) for column in track.T[1:])]))
        rows = np.vstack(parts)
        rows[:, 2:4] += 1  # MOTChallenge counts pixels from 1
        np.savetxt(file, rows[np.lexsort((rows[:, 1], rows[:, 0]))], "%d,%d,%.2f,%.2f,%.2f,%.2f,%.3f,-1,-1,-1")


@contextlib.contextmanager
def tracklet_writer(folder: Path, video: Path, camera: str | None = None) -> Iterator[Callable[[FinishedTrack], None]]:
    """Yields a function that saves an appearance's crops. If the block finishes, they join `folder`'s table.

    The table gathers many videos. What an earlier run wrote for the same video is replaced.
    """
    folder, video = folder.resolve(), video.resolve()
    if folder.is_relative_to(video):
        raise InputError(f"{folder} is inside {video}, where crops would pass for frames; choose another folder.")
    # Recorders reuse file names from camera to camera, so the whole path tells videos apart.
    stem = re.sub(r"[^A-Za-z0-9]+", "_", video.stem)[:40]
    name = f"{stem}-{hashlib.sha256(os.fsencode(video)).hexdigest()[:8]}"
    table, home = folder / TABLE_FILE, folder / name
    private_folder(folder)
    with exclusive(folder):
        earlier = read_table(table, need_pictures=False).samples if table.exists() else ()
        samples = [sample for sample in earlier if Path(str(sample.picture)).parent != home]
        with atomic(home) as draft:
            draft.mkdir()

            def save(appearance: FinishedTrack) -> None:
                for crop in sorted(appearance.crops, key=lambda crop: crop.frame):
                    file_name = f"{appearance.track:05}_{crop.frame:07}.jpg"
                    (draft / file_name).write_bytes(crop.jpeg)
                    tracklet = f"{name}-{appearance.track}"
                    samples.append(Sample(home / file_name, None, camera or name, tracklet=tracklet, frame=crop.frame))

            yield save
            shutil.rmtree(home, ignore_errors=True)
        if samples:
            write_table(table, samples)
        else:
            table.unlink(missing_ok=True)
