"""Tracks that cross from one recorded segment into the next.

Such a track is one appearance, listed under its first segment. It has a leg in each segment, so that erasing a
segment takes just that leg's crops with it.
"""

import dataclasses
from collections.abc import Collection, Sequence
from typing import NamedTuple

from dldp_tf.index.database import PLACE, Database, Held, place_of, trail_bytes
from dldp_tf.ingest.records import Appearance

_MOST_CROPS = 8
_MOST_LEGS = 64  # someone who never leaves must not grow without end


class Place(NamedTuple):
    box: str
    frame: int
    time: float
    first_time: float
    last_time: float
    track: int


@dataclasses.dataclass(frozen=True)
class Leg:
    source: int
    shift: float  # seconds from the start of the appearance's own segment to the start of this one
    place: Place
    trail: bytes | None
    crops: Sequence[bytes]
    former_id: int | None = None  # that the appearance had before a join


def leg_of(seen: Appearance, source_row: int, shift: float = 0) -> Leg:
    return Leg(source_row, shift, Place(*place_of(seen)), trail_bytes(seen.trail), seen.crops)


def legs_of(database: Database, id: int) -> list[Leg]:
    """In the order of time. A track from format 1 has none."""
    query = f"SELECT source, shift, trail, former_id, crops, {PLACE} FROM legs WHERE appearance = ? ORDER BY rowid"
    crops, legs = database.crops(id), []
    for source, shift, trail, former_id, count, *place in database.run(query, (id,)):
        legs.append(Leg(source, shift, Place(*place), trail, crops[:count], former_id))
        crops = crops[count:]
    return sorted(legs, key=lambda leg: leg.shift)


def put_legs(database: Database, legs: Sequence[Leg]) -> int:
    """Stores one appearance, and returns its id."""
    first, last = legs[0], legs[-1]
    place = first.place._replace(last_time=round(last.shift - first.shift + last.place.last_time, 6))
    insert = f"INSERT INTO appearances (source, {PLACE}) VALUES (?, ?, ?, ?, ?, ?, ?)"
    id = database.run(insert, (first.source, *place)).lastrowid or 0
    # The longest leg leads, as its best crop is the one to show.
    for leg in sorted(legs, key=lambda leg: leg.place.first_time - leg.place.last_time):
        crops = leg.crops[: max(_MOST_CROPS // len(legs), 1)] if len(legs) > 1 else leg.crops
        database.run_many("INSERT INTO crops VALUES (?, ?)", [(id, crop) for crop in crops])
        values = id, leg.source, leg.shift - first.shift, len(crops), *leg.place, leg.trail, leg.former_id
        database.run("INSERT INTO legs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", values)
    return id


def joined(database: Database, previous: Held, seen: Appearance, source_row: int) -> tuple[int, list[Leg]] | None:
    """The appearance in the previous segment that `seen` continues, and the legs of the two together."""
    id = database.value("SELECT appearance FROM legs WHERE source = ? AND track = ?", (previous.row, seen.joins))
    if id is None:
        return None
    earlier = legs_of(database, id)
    if earlier[-1].source != previous.row or len(earlier) >= _MOST_LEGS:
        return None
    before, now = previous.source.start, seen.source.start
    step = previous.source.duration or 0 if before is None or now is None else now - before
    return id, [*earlier, leg_of(seen, source_row, earlier[-1].shift + step)]


def left_over(database: Database, source_rows: Collection[int]) -> dict[int, list[Leg]]:
    """For each appearance that lies only partly in these sources, its other legs."""
    query = """
        SELECT own.appearance FROM legs own JOIN legs other ON other.appearance = own.appearance
        WHERE own.source = ? AND other.source != own.source"""
    going = set(source_rows)
    ids = sorted({id for row in going for (id,) in database.run(query, (row,))})
    return {id: rest for id in ids if (rest := [leg for leg in legs_of(database, id) if leg.source not in going])}
