"""Finds one person in a gallery: pictures, videos, folders of them, or an index."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dldp_tf.data.pictures import list_pictures, read_picture
from dldp_tf.errors import InputError
from dldp_tf.index.filters import Filters
from dldp_tf.ingest.inputs import InputSettings, list_sources
from dldp_tf.ingest.reading import Reader, looks_like_scene
from dldp_tf.ingest.records import Match, is_index, printable, route, skipped_text
from dldp_tf.search.ranking import RankingSettings, as_probe, cut_query, rank, shortlist_of
from dldp_tf.search.wording import VERDICTS, box_text, when_text
from dldp_tf.settings import setting

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SearchSettings(RankingSettings):
    query: tuple[Path, ...] = setting(
        repeated=True, help="A crop of the person, or a scene with --box. Repeat it, or name a folder, for several."
    )
    gallery: Path = setting(help="Where to look: a folder of pictures or videos, a video, or an index.")
    box: tuple[str, ...] = setting(
        (), repeated=True, help="The person in a query scene, as x,y,width,height in pixels. One for each --query."
    )


@dataclass(frozen=True)
class Results:
    query: list[np.ndarray]  # the crops of the person
    gallery: Path
    gallery_size: int
    matches: list[Match]
    skipped: dict[Path, str]

    def as_json(self) -> dict[str, Any]:
        return {
            "matches": [match.as_json() for match in self.matches],
            "route": [match.as_json() for match in route(self.matches)],
            "gallery": self.gallery_size,
            "skipped": list(map(str, self.skipped)),
        }

    def verdict(self) -> str:
        if not self.matches:
            return "Nobody to compare with: the gallery, or the part of it that the filters leave, shows no people."
        searched = f"Best {len(self.matches)} of {self.gallery_size:,}"
        if self.matches[0].same_person is None:
            return f"{searched}. This model has no threshold, so it cannot say which are the same person."
        same = sum(bool(match.same_person) for match in self.matches)
        more = " There may be more: raise --top_k." if same == len(self.matches) < self.gallery_size else ""
        return f"{searched}; {same or 'none'} judged the same person.{more}"

    def summary(self) -> str:
        rows = [[f"{n}.", f"{m.score:.3f}", VERDICTS[m.same_person], *_place(m)] for n, m in enumerate(self.matches, 1)]
        lines = _aligned(rows)
        if stops := route(self.matches):
            lines += ["", "Route:", *_aligned([_place(match) for match in stops]), ""]
        return "\n".join([*lines, f"{self.verdict()} {skipped_text(self.skipped)}".strip()])


def search(settings: SearchSettings, kinds: InputSettings, filters: Filters, reader: Reader) -> Results:
    query = _query_crops(settings)
    probe = as_probe(query, reader.model)
    if is_index(settings.gallery):
        from dldp_tf.search.index import Index  # FAISS is slow to import.

        shortlist = Index(settings.gallery, reader.model).shortlist(probe, settings.shortlist_length, filters)
    else:
        sources = list_sources([settings.gallery], kinds)
        if filters:
            raise InputError(f"{settings.gallery} is not an index, so it has no cameras or clock times to filter by.")
        shortlist = shortlist_of(reader.batches(sources), probe, settings.shortlist_length)
        if len(reader.skipped) == len(sources):
            raise InputError(f"nothing in {settings.gallery} could be read.")
    matches = rank(shortlist, probe, reader.model, settings)
    return Results(query, settings.gallery, shortlist.gallery_size, matches, reader.skipped)


def _query_crops(settings: SearchSettings) -> list[np.ndarray]:
    paths = [path for place in settings.query for path in (list_pictures(place) if place.is_dir() else [place])]
    if not settings.box:
        crops = [read_picture(path) for path in paths]
        if any(looks_like_scene(crop.shape[1], crop.shape[0]) for crop in crops):
            _log.warning("The query is wider than tall, but is taken as a crop of one person. For a scene, add --box.")
        return crops
    if len(settings.box) != len(paths):
        raise InputError(f"there are {len(paths)} query pictures and {len(settings.box)} boxes; give one box for each.")
    return [cut_query(path, _parse_box(text)) for path, text in zip(paths, settings.box, strict=True)]


def _parse_box(text: str) -> list[float]:
    try:
        return [float(side) for side in text.strip("[]() ").split(",")]
    except ValueError:
        raise InputError(f'box is "{text}"; expected x,y,width,height in pixels, such as 120,40,35,90.') from None


def _place(match: Match) -> list[str]:
    seen = match.appearance
    frame = "" if seen.frame is None else f"frame {seen.frame}"
    return [when_text(seen), seen.source.camera or "", printable(match.path), frame, box_text(seen)]


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width).rstrip() for row in rows
    ]
