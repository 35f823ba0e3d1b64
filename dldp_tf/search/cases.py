"""Hands matches over: a folder with a clip of each, a table with each source's hash, and the report."""

import csv
import dataclasses
import functools
import hashlib
import logging
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from dldp_tf import reports
from dldp_tf.data.pictures import list_pictures, read_picture
from dldp_tf.errors import InputError
from dldp_tf.ingest.reading import Reader
from dldp_tf.ingest.records import Appearance, Match, printable
from dldp_tf.outputs import REPORT, OutputKind, check_output
from dldp_tf.progress import progress
from dldp_tf.search.blurring import blurred_still, people_in
from dldp_tf.search.frames import as_jpeg, check_source, frame_of, outlined
from dldp_tf.search.report import write_search_report
from dldp_tf.search.wording import zone_text
from dldp_tf.settings import Settings, setting
from dldp_tf.storage import private_folder

if TYPE_CHECKING:
    from dldp_tf.search.results import Results

TABLE_FILE, REPORT_FILE = "matches.csv", "report.html"
CASE_TABLE = OutputKind("the table of a case", rb"(\xef\xbb\xbf)?rank,file,file_sha256,path,sha256,")
MATCH_COLUMNS = (
    "rank", "score", "same_person", "path", "camera", "clock", "frame", "time", "first_time", "last_time", "track",
    "x", "y", "width", "height", "first_clock", "last_clock", "person", "time_zone", "judged_by",
)  # fmt: skip
_FILE_COLUMNS = ("rank", "file", "file_sha256", "path", "sha256")
_COLUMNS = (
    *dict.fromkeys(_FILE_COLUMNS + MATCH_COLUMNS),
    "clip_first_time",
    "clip_last_time",
    "others_blurred",
    "problem",
)
_REPORT_SIDE = 560
_STILL_SIDE = 3840

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CaseSettings(Settings):
    clips: Path | None = setting(
        None,
        help="A folder to hand over: a boxed MP4 of each match that is judged the same person, a CSV with each "
        "source's SHA-256, and the report.",
    )
    clip_ranks: tuple[int, ...] = setting((), minimum=1, help="Hand over the matches with these ranks, such as 1,2,5.")
    blur: bool = setting(True, help="Blur other people in the clips; --noblur shows them.")

    def ranks_among(self, matches: Sequence[Match]) -> list[int]:
        if beyond := [rank for rank in self.clip_ranks if rank > len(matches)]:
            raise InputError(f"clip_ranks has {beyond[0]}, but there are {len(matches)} matches; see --top_k.")
        return sorted(set(self.clip_ranks)) or [rank for rank, match in enumerate(matches, 1) if match.same_person]


def table_row(match: Match) -> dict[str, Any]:
    """What every table of matches says of one, but for its rank."""
    row, start = match.as_json(), match.appearance.source.start
    row |= dict(zip(("x", "y", "width", "height"), row.get("box", ()), strict=False))
    return row | {
        "path": printable(match.path),
        "time_zone": None if start is None else zone_text(start),
        "judged_by": "user" if match.confirmed else None if match.same_person is None else "model",
    }


def check_case_folder(folder: Path, inputs: Iterable[Path] = ()) -> list[Path]:
    """Refuses a folder that holds anything but an earlier case, and returns that case's files. Call it early."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; expected a folder for the clips.")
    check_output(folder / TABLE_FILE, CASE_TABLE)
    check_output(folder / REPORT_FILE, REPORT)
    if not folder.exists():
        return []
    if held := [place for place in inputs if place.resolve().is_relative_to(folder.resolve())]:
        raise InputError(f"{folder} holds {held[0]}, which is an input; choose another folder for the clips.")
    files = [path for path in folder.iterdir() if not path.name.startswith(".")]
    listed = {}
    if earlier_case := (folder / TABLE_FILE).exists():
        with (folder / TABLE_FILE).open(encoding="utf-8-sig", errors="replace", newline="") as table:
            listed = {row["file"]: row["file_sha256"] for row in csv.DictReader(table)}
    for path in files:
        earlier_clip = path.name in listed and path.is_file() and _sha256(path) == listed[path.name]
        if not (earlier_clip or (earlier_case and path.name in (TABLE_FILE, REPORT_FILE))):
            raise InputError(
                f"{folder} holds {path.name}, which dldp did not write there; choose a new or empty folder."
            )
    return files


def write_case(
    folder: Path,
    results: "Results",
    ranks: Sequence[int],
    reader: Reader,
    *,
    blur: bool = True,
    unranked: Sequence[Match] = (),
) -> list[str]:
    """Hands over the matches with these ranks, from 1, and returns why any has only its stored crop.

    No confirmation may have had a part in `results`, whose scores and verdicts are given as the model's. `unranked`
    are further matches of the user's, which get neither. An earlier case is replaced once this one is whole.
    With nothing to hand over, the folder is left alone.
    """
    if not (ranks or unranked):
        return []
    chosen: dict[int | str, Match] = {rank: results.matches[rank - 1] for rank in ranks}
    chosen |= {f"u{n}": dataclasses.replace(match, same_person=None) for n, match in enumerate(unranked, 1)}
    # Only the user can have chosen a match that the model did not accept.
    matches = [dataclasses.replace(m, confirmed=m.confirmed or not m.same_person) for m in chosen.values()]
    earlier = check_case_folder(folder, [match.path for match in matches])
    private_folder(folder)
    hash_of = functools.cache(_sha256)
    rows, frames = [], {}
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as name:
        draft = Path(name)
        for rank, match in progress(list(zip(chosen, matches, strict=True)), label="clips", unit="matches"):
            standing = {"rank": rank} if isinstance(rank, int) else {"score": None}
            legs = _legs(results.gallery, match.appearance)
            for number, leg in enumerate(legs, 1):
                place = (f"{rank:03}" if isinstance(rank, int) else rank) + f"_{number:02}" * (len(legs) > 1)
                stem = draft / "-".join([place, *re.findall(r"\w+", leg.source.path.stem)])[:60]
                facts, still = _hand_over(stem, leg, reader, blur, hash_of)
                rows.append(table_row(dataclasses.replace(match, appearance=leg)) | standing | facts)
                if still and number == 1:
                    frames[rank] = still
        table = reports.csv_text([_COLUMNS, *([row.get(column) for column in _COLUMNS] for row in rows)])
        (draft / TABLE_FILE).write_bytes(table.encode("utf-8-sig"))  # Excel needs the mark to read UTF-8.
        handed_over = dataclasses.replace(results, matches=matches)
        write_search_report(draft / REPORT_FILE, handed_over, frames=frames, ranks=list(chosen))
        for path in earlier:
            path.unlink()
        for path in list(draft.iterdir()):
            path.replace(folder / path.name)
    return [str(row["problem"]) for row in rows if "problem" in row]


def _legs(gallery: Path, seen: Appearance) -> list[Appearance]:
    """A track that an index has joined across recorded segments gets a clip and a hash for each."""
    if seen.key is None:
        return [seen]
    from dldp_tf.index.connection import connect  # FAISS is slow to import.

    with connect(gallery) as database:
        return database.legs(seen)


def _hand_over(
    stem: Path, seen: Appearance, reader: Reader, blur: bool, hash_of: Callable[[Path], str]
) -> tuple[dict[str, Any], bytes | None]:
    """Writes one file. Returns what the table says of it, and a JPEG for the report."""
    facts: dict[str, Any] = {"path": printable(seen.source.path)}
    try:
        # A tracklet's digest covers all its pictures, of which an index names only one, and may have no file at all.
        if seen.source.kind != "tracklet":
            check_source(seen.source)
        if seen.source.kind != "tracklet" or seen.source.path.is_file():
            facts["sha256"] = hash_of(seen.source.path)
        file, image, more = _write_match(stem, seen, reader, blur)
        still = as_jpeg(outlined(image, None, _REPORT_SIDE))
    except (InputError, OSError) as error:
        _log.warning("Only the crop is handed over: %s", printable(error))
        stem.with_suffix(".mp4").unlink(missing_ok=True)
        file, still, more = stem.with_suffix(".jpg"), None, {"problem": printable(error)}
        file.write_bytes(as_jpeg(Image.fromarray(read_picture(seen.crop)), 95))
    return facts | more | {"file": file.name, "file_sha256": _sha256(file)}, still


def _write_match(stem: Path, seen: Appearance, reader: Reader, blur: bool) -> tuple[Path, Image.Image, dict[str, Any]]:
    """A clip, or a picture if the source is one. Returns the file, a still of it, and what the table says of it."""
    from dldp_tf.search.clips import detector_of, write_clip  # Only a hand-over waits for PyAV.

    if seen.source.kind == "video":
        clip = write_clip(stem.with_suffix(".mp4"), seen, reader, blur=blur)
        times = {"clip_first_time": round(clip.first_time, 3), "clip_last_time": round(clip.last_time, 3)}
        return stem.with_suffix(".mp4"), clip.still, {**times, "others_blurred": blur}
    pixels = frame_of(seen)
    image, blur = Image.fromarray(pixels), blur and seen.box is not None
    if blur:
        people = people_in(pixels, os.fspath(seen.source.path), detector_of(seen.source, reader))
        image = blurred_still(image, np.array(seen.box), people)
    image = outlined(image, seen.box, _STILL_SIDE)
    stem.with_suffix(".jpg").write_bytes(as_jpeg(image, 95))
    return stem.with_suffix(".jpg"), image, {"others_blurred": blur}


def _sha256(path: Path) -> str:
    """As `sha256sum` prints it; for a folder of frames, of its pictures one after another."""
    whole = hashlib.sha256()
    for part in list_pictures(path) if path.is_dir() else [path]:
        with part.open("rb") as file:
            hashlib.file_digest(file, lambda: whole)
    return whole.hexdigest()
