"""Turns what a user names as the query into crops of one person."""

import itertools
import logging
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dldp_tf.data.pictures import list_pictures, read_picture
from dldp_tf.errors import InputError
from dldp_tf.ingest.reading import Reader
from dldp_tf.ingest.records import InputFile, printable
from dldp_tf.search.frames import frame_at
from dldp_tf.search.framing import SomeCrops, frame_query
from dldp_tf.settings import Settings, setting
from dldp_tf.video.settings import VIDEO_EXTENSIONS

_LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class QuerySettings(Settings):
    query: tuple[Path, ...] = setting(
        repeated=True,
        help="The person: a crop, a scene, or a video with --at. Repeat it, or name a folder, for several.",
    )
    box: tuple[str, ...] = setting(
        (), repeated=True, help="The person in a query scene, as x,y,width,height in pixels. One for each --query."
    )
    pick: tuple[int, ...] = setting(
        (), repeated=True, minimum=1, help="Instead of --box: the person's number, from the left. One for each --query."
    )
    at: tuple[str, ...] = setting(
        (), repeated=True, help="The moment in a query video, as seconds or as 1:02.5. One for each such --query."
    )

    @property
    def videos(self) -> list[Path]:
        return [path for path in self.query if path.suffix.lower() in VIDEO_EXTENSIONS and not path.is_dir()]


def query_crops(settings: QuerySettings, reader: Reader, gallery: SomeCrops) -> list[np.ndarray]:
    paths = [path for place in settings.query for path in (list_pictures(place) if place.is_dir() else [place])]
    if len(settings.at) != len(settings.videos):
        raise InputError(
            f"the query has {len(settings.videos)} videos and {len(settings.at)} moments; give one --at for each video."
        )
    for name, values in (("box", settings.box), ("pick", settings.pick)):
        if values and len(values) != len(paths):
            raise InputError(
                f"there are {len(paths)} query pictures and {len(values)} of --{name}; give one {name} for each."
            )
    boxes, moments = list(map(_parse_box, settings.box)), iter([*map(_parse_moment, settings.at)])
    pictures = [
        frame_at(InputFile(path, "video", settings=vars(reader.video)), next(moments))
        if path in settings.videos
        else read_picture(path)
        for path in paths
    ]
    crops = []
    for path, picture, pick, box in itertools.zip_longest(paths, pictures, settings.pick, boxes):
        try:
            crops.append(frame_query(picture, gallery, pick, box))
        except InputError as error:
            raise InputError(f"query {printable(path)}: {error}") from None
        if not box and crops[-1].shape != picture.shape:
            sizes = (*picture.shape[1::-1], *crops[-1].shape[1::-1])
            _LOG.info("Query %s was framed, from %dx%d to %dx%d. --box overrides that.", printable(path), *sizes)
    return crops


def _parse_box(text: str) -> list[float]:
    try:
        return [float(side) for side in text.strip("[]() ").split(",")]
    except ValueError:
        raise InputError(f'box is "{text}"; expected x,y,width,height in pixels, such as 120,40,35,90.') from None


def _parse_moment(text: str) -> float:
    try:
        parts = [float(part) for part in text.split(":")]
    except ValueError:
        parts = []
    if not 1 <= len(parts) <= 3 or not all(0 <= part < math.inf for part in parts):
        raise InputError(f'at is "{text}"; expected a time into the video, such as 62.5, 1:02.5 or 0:01:02.')
    return sum(part * 60**place for place, part in enumerate(reversed(parts)))
