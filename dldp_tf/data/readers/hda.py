"""HDA: its ready-made crops or, without those, boxes cut from its video."""

import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dldp_tf.data.cards import Card, Layout
from dldp_tf.data.dataset import Sample
from dldp_tf.data.pictures import read_picture
from dldp_tf.data.scenes import under_box
from dldp_tf.errors import InputError

_BOXES_PER_PERSON = 10  # as DLDP's 850 boxes of 85 people suggest
_HEADER_BYTES = 1024
_TRACK = re.compile(
    r"lbl='person(?P<person>\d+)' str=(?P<first>\d+).*?pos\s*=\s*\[(?P<boxes>.*?)\].*?occl\s*=\s*\[(?P<occluded>.*?)\]",
    re.DOTALL,
)


@dataclass(frozen=True, slots=True)
class VideoCrop:
    video: Path
    frame: int
    offset: int  # of the frame in the file
    box: tuple[float, ...]

    def __str__(self) -> str:
        return f"{self.video}@{self.frame}:{','.join(f'{value:g}' for value in self.box)}"

    def pixels(self) -> np.ndarray:
        with self.video.open("rb") as file:
            file.seek(self.offset)
            (length,) = struct.unpack("<I", file.read(4))
            return under_box(read_picture(file.read(length - 4)), self.box)


def read(top: Path, layout: Layout, card: Card) -> Iterator[Sample]:
    return _ready_crops(top / layout.holds) if layout.holds.endswith("allT.txt") else _video_crops(top)


def _ready_crops(table: Path) -> Iterator[Sample]:
    try:
        rows = np.loadtxt(
            table.read_text(encoding="utf-8-sig").replace(",", " ").splitlines(), ndmin=2, usecols=range(3)
        )
    except ValueError as error:
        raise InputError(f"{table}: {error}; expected rows of camera, frame, person and occlusion.") from error
    for number, (camera, frame, person) in enumerate(rows.astype(int).tolist(), 1):
        yield Sample(table.with_name(f"T{number:06d}.png"), str(person), str(camera), frame=frame)


def _video_crops(top: Path) -> Iterator[Sample]:
    # Sorted, so that camNN_rev1.txt replaces camNN.txt.
    annotations = {path.name[3:5]: path for path in sorted((top / "hda_annotations").glob("cam[0-9][0-9]*.txt"))}
    sightings = defaultdict(list)
    for camera, path in annotations.items():
        video = top / "hda_image_sequences_matlab" / f"camera{camera}.seq"
        offsets = _frame_offsets(video)
        for track in _TRACK.finditer(path.read_text(encoding="latin-1")):
            boxes = zip(track["boxes"].split(";"), track["occluded"].split(), strict=False)
            for frame, (box, occluded) in enumerate(boxes, int(track["first"])):
                if occluded == "0" and frame <= len(offsets):
                    crop = VideoCrop(video, frame, offsets[frame - 1], tuple(map(float, box.split())))
                    sightings[int(track["person"])].append((crop, int(camera)))
    for person, seen in sorted(sightings.items()):
        for position in np.unique(np.linspace(0, len(seen) - 1, _BOXES_PER_PERSON).round().astype(int)):
            crop, camera_number = seen[position]
            yield Sample(crop, str(person), str(camera_number), frame=crop.frame)


def _frame_offsets(video: Path) -> list[int]:
    """Where each frame of a Norpix file starts: a length that counts itself, a JPEG, then 8 or 16 more bytes."""
    offsets = []
    with video.open("rb") as file:
        try:
            *_, image_format, count = struct.unpack_from("<7I", file.read(_HEADER_BYTES), 548)
            if image_format not in (102, 201):
                raise InputError(f"{video} has image format {image_format}; expected JPEG (102 or 201).")
            offset, trailer = _HEADER_BYTES, 0
            for _ in range(count):
                offsets.append(offset)
                file.seek(offset)
                offset += struct.unpack("<I", file.read(4))[0]
                if not trailer:
                    file.seek(offset + 8 + 4)
                    trailer = 8 if file.read(2) == b"\xff\xd8" else 16
                offset += trailer
        except struct.error as error:
            raise InputError(f"{video} is cut short after {len(offsets)} frames; download it again.") from error
    return offsets
