"""Searching the index, and handing the result over."""

import asyncio
import dataclasses
import tempfile
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, Self

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse
from pydantic import Field, model_validator
from starlette.exceptions import HTTPException

from dldp_tf import reports
from dldp_tf.data.pictures import read_picture
from dldp_tf.errors import InputError
from dldp_tf.index.own_model import OtherModelError
from dldp_tf.index.segments import UnreadableIndexError
from dldp_tf.ingest.reading import Reader
from dldp_tf.ingest.records import Match, printable
from dldp_tf.runtime.embeddings import Embeddings
from dldp_tf.search.cases import MATCH_COLUMNS, table_row, write_case
from dldp_tf.search.framing import frame_query
from dldp_tf.search.results import Results
from dldp_tf.search.wording import zone_text
from dldp_tf.serving import uploads
from dldp_tf.serving.deployment import Served
from dldp_tf.serving.service import Body, Key, Service, card, index_of, stored
from dldp_tf.serving.settings import ServerSettings
from dldp_tf.site.threshold import FALSE_ALARM_RATE

_CHANGE_SECONDS = 3  # how long a search waits while the index's folder is being replaced
_MOST_MATCHES = 1000
_LARGE_CROP = 2**21  # bytes; it waits for its batch at the size that the model would give it


class QueryPicture(Body):
    """A crop, a scene with a box, or an earlier match."""

    b64: str | None = Field(None, description="The bytes of a picture file, in Base64.")
    box: tuple[float, float, float, float] | None = Field(None, description="x, y, width, height in pixels.")
    pick: int | None = Field(None, ge=1, description="Instead of box: the person's number, from the left.")
    name: str | None = Field(None, max_length=255, description="What errors call it.")
    match: Key | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.b64 is None) == (self.match is None) or sum(map(bool, (self.match, self.box, self.pick))) > 1:
            raise ValueError("expected either b64, alone or with box or pick, or match")
        return self


class Scoring(Body):
    query: list[QueryPicture] = Field([], description="Pictures of one person. Each weighs the same.")
    rerank: bool = False
    false_alarm_rate: float = Field(FALSE_ALARM_RATE, gt=0, lt=1, description="As in `dldp search`.")
    site: bool = Field(True, description="Use what the index has learned of its site.")


class SearchRequest(Scoring):
    confirmed: list[Key] = Field([], max_length=_MOST_MATCHES, description="Matches that count as such pictures.")
    rejected: list[Key] = Field([], max_length=_MOST_MATCHES, description="Matches that are someone else.")
    top_k: int = Field(10, ge=1, le=_MOST_MATCHES)
    camera: list[str] = Field([])
    since: str | None = Field(None, description="ISO 8601; without an offset, in the server's time zone.")
    until: str | None = None
    same_person_only: bool = False

    @model_validator(mode="after")
    def _names_someone(self) -> Self:
        if not (self.query or self.confirmed):
            raise ValueError("expected a picture in query, or a match in confirmed")
        return self


class CaseRequest(Scoring):
    confirmed: list[Key] = Field(min_length=1, max_length=_MOST_MATCHES, description="The matches to hand over.")
    blur: bool = Field(True, description="Blur other people.")


class Keys(Body):
    ids: list[Key]


def search_routes(service: Service) -> APIRouter:
    router = service.router("Search")
    handing_over = asyncio.Lock()  # one at a time leaves cores and memory for searches
    decoding = asyncio.Semaphore(2)  # a small file can hold many pixels

    async def find(request: SearchRequest) -> tuple[Served, Results, list[list]]:
        deadline = time.monotonic() + _CHANGE_SECONDS
        while True:
            served = service.deployment.current
            try:
                async with decoding:
                    groups = await asyncio.to_thread(_query_pictures, request, served, service.settings)
                query = await _embedded(service, served, groups)
                options = request.model_dump(exclude={"query", "same_person_only"})
                results = await asyncio.to_thread(index_of(served).results, query, **options)
                kept = [m for m in results.matches if not request.same_person_only or m.same_person is not False]
                return served, dataclasses.replace(results, matches=kept), groups
            except (OtherModelError, UnreadableIndexError) as error:
                if time.monotonic() > deadline:
                    raise HTTPException(503, str(error)) from error
                await asyncio.sleep(0.02)
                await asyncio.to_thread(service.deployment.refresh)

    @router.post("/search")
    async def search(request: SearchRequest) -> dict[str, Any]:
        """What `dldp search --json` gives. Each match also has an `id` and a `thumbnail`."""
        served, results, _ = await find(request)
        return {"model_id": served.model.model_id, **await asyncio.to_thread(_as_json, results)}

    @router.post("/search.csv", response_class=Response)
    async def search_as_csv(request: SearchRequest) -> Response:
        """The same search as a table for spreadsheets."""
        matches = (await find(request))[1].matches
        rows = [table_row(match) | _withheld(match) | {"rank": rank} for rank, match in enumerate(matches, 1)]
        text = reports.csv_text([MATCH_COLUMNS, *([row.get(column) for column in MATCH_COLUMNS] for row in rows)])
        return Response(text.encode("utf-8-sig"), media_type="text/csv")  # Excel needs the mark to read UTF-8.

    @router.post("/case", response_class=Response)
    async def case(request: CaseRequest) -> Response:
        """A ZIP file of the confirmed matches, holding what `dldp search --clips` writes.

        Ranks, scores and verdicts are those of `query` alone, in the whole index.
        """
        _, results, groups = await find(SearchRequest.model_validate({"confirmed": request.confirmed, "top_k": 1}))
        confirmed, results = results.confirmed, dataclasses.replace(results, matches=[])
        if request.query:
            scoring = {name: getattr(request, name) for name in Scoring.model_fields}
            _, results, groups = await find(SearchRequest(**scoring, top_k=_MOST_MATCHES))
        async with handing_over:
            archive = await asyncio.to_thread(_zipped_case, request, confirmed, results, groups, service.reader)
        headers = {"Content-Disposition": 'attachment; filename="case.zip"'}
        return StreamingResponse(_read_once(archive), headers=headers, media_type="application/zip")

    @router.post("/matches/missing")
    def missing(request: Keys) -> dict[str, list[str]]:
        """Those of some matches that are no longer in the index."""
        with service.index.snapshot() as database:
            return {"missing": [key for key in request.ids if database.appearance_by_key(key) is None]}

    @router.get("/index")
    def describe_index() -> dict[str, Any]:
        """What there is to search and to filter by, and what the server accepts."""
        settings = service.settings
        with service.index.snapshot() as database:
            return {
                "model_id": database.state().model_id,
                "appearances": database.count(),
                "cameras": database.cameras(),
                "has_clocks": database.has_clocks(),
                "time_zone": _zone_all_year(),
                "allow_changes": settings.allow_changes,
                "limits": {"body_bytes": settings.max_body_mb * 2**20, "pixels": settings.max_pixels},
            }

    return router


def _zone_all_year() -> str:
    """Footage may be from another season than today."""
    names = sorted({zone_text(time.time() - days * 86_400) for days in (0, 91, 182, 273)})
    return names[0] if len(names) == 1 else f"{' or '.join(names)}, by season"


def _query_pictures(request: SearchRequest, served: Served, limits: ServerSettings) -> list[list]:
    """A group for each item of the query: a picture alone, or a match's crops."""
    index = index_of(served)
    uploads.check_count(len(request.query), limits)
    sent = [
        (printable(item.name or f"Picture {n}"), item) for n, item in enumerate(request.query) if item.b64 is not None
    ]
    files = [uploads.from_base64(item.b64) for _, item in sent]
    uploads.check_pixels(files, limits, [name for name, _ in sent])
    groups: list[list] = []
    for (name, item), file in zip(sent, files, strict=True):
        try:
            crop = frame_query(file, index.some_crops, item.pick, item.box)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        size = served.model.card.height, served.model.card.width
        groups.append([crop if crop.nbytes < _LARGE_CROP else read_picture(crop, size)])
    return groups + [
        list(seen.crops) for seen in stored(index, [item.match for item in request.query if item.match is not None])
    ]


async def _embedded(service: Service, served: Served, groups: list[list]) -> Embeddings | None:
    """A row for each group, so that a match's eight crops do not outweigh the user's one picture."""
    embedded = await asyncio.gather(*(service.batcher.embed(served.model, group) for group in groups))
    return Embeddings.concatenate([group.pooled() for group in embedded]) if embedded else None


def _withheld(match: Match) -> dict[str, Any]:
    """A confirmed match is part of the query, so its score and verdict would only echo the user."""
    return {"score": None, "same_person": None} if match.confirmed else {}


def _as_json(results: Results) -> dict[str, Any]:
    cards = {
        m.appearance.key: card(m.appearance, m.as_json() | _withheld(m)) for m in [*results.confirmed, *results.matches]
    }
    return results.as_json() | {
        "matches": [cards[match.appearance.key] for match in results.matches],
        "route": [cards[match.appearance.key] for match in results.route],
        "not_covered_text": results.coverage.text(),
    }


def _zipped_case(
    request: CaseRequest, confirmed: list[Match], results: Results, groups: list[list], reader: Reader
) -> IO[bytes]:
    """The file has no name, so nothing is left behind however the reply ends."""
    scored = set(request.confirmed) - {item.match for item in request.query}  # never against itself
    matches = [dataclasses.replace(match, confirmed=match.appearance.key in scored) for match in results.matches]
    ranks = {match.appearance.key: rank for rank, match in enumerate(matches, 1) if match.confirmed}
    unranked = [match for match in confirmed if match.appearance.key not in ranks]
    results = dataclasses.replace(results, query=[read_picture(group[0]) for group in groups], matches=matches)
    file = tempfile.TemporaryFile()  # noqa: SIM115
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(file, "w") as archive:
        write_case(Path(folder), results, list(ranks.values()), reader, blur=request.blur, unranked=unranked)
        for path in sorted(Path(folder).iterdir()):
            archive.write(path, f"case/{path.name}")
    return file


def _read_once(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        yield from iter(lambda: file.read(2**20), b"")
