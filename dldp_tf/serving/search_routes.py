"""What the search page asks of the server. Other clients may use it too."""

import asyncio
import functools
import time
from typing import Any, Self

from fastapi import APIRouter, Response
from pydantic import BaseModel, ConfigDict, Field, model_validator
from starlette.exceptions import HTTPException

from dldp_tf import reports
from dldp_tf.data.pictures import Picture, read_picture
from dldp_tf.detection.loading import Detector, DetectorSettings, load_detector
from dldp_tf.errors import InputError
from dldp_tf.index.own_model import OtherModelError
from dldp_tf.index.segments import UnreadableIndexError
from dldp_tf.ingest.records import Appearance, Match, printable
from dldp_tf.search.frames import framed
from dldp_tf.search.index import Index
from dldp_tf.search.ranking import cut_query
from dldp_tf.serving import uploads
from dldp_tf.serving.batching import Batcher
from dldp_tf.serving.deployment import Deployment, Served
from dldp_tf.serving.settings import ServerSettings

_CHANGE_SECONDS = 3  # how long a search waits while the index's folder is being replaced
_CSV_COLUMNS = ("score", "same_person", "path", "camera", "clock", "frame", "time", "first_time", "last_time", "track")


class Upload(BaseModel):
    b64: str = Field(description="The bytes of a picture file, in Base64.")


class QueryPicture(BaseModel):
    """A crop, a scene with a box, or an earlier match."""

    model_config = ConfigDict(extra="forbid")
    b64: str | None = Field(None, description="The bytes of a picture file, in Base64.")
    box: tuple[float, float, float, float] | None = Field(None, description="x, y, width, height in pixels.")
    match: str | None = Field(None, max_length=64, description="The `id` of a match.")

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.b64 is None) == (self.match is None) or (self.match and self.box):
            raise ValueError("expected either b64, with or without a box, or match")
        return self


class SearchRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")
    query: list[QueryPicture] = Field(min_length=1, description="Pictures of one person.")
    top_k: int = Field(10, ge=1, le=1000)
    camera: list[str] = []
    since: str | None = Field(None, description="ISO 8601; without an offset, in the server's time zone.")
    until: str | None = None
    rerank: bool = False
    same_person_only: bool = False


def search_routes(
    deployment: Deployment, batcher: Batcher, limits: ServerSettings, detection: DetectorSettings
) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["Search"], route_class=uploads.counting_route(limits))
    detecting = asyncio.Lock()

    @functools.cache
    def detector() -> Detector:
        try:
            return load_detector(detection)
        except (InputError, OSError) as error:
            raise HTTPException(503, f"The detector is not available: {error}") from error

    async def find(request: SearchRequest) -> tuple[Index, list[Match]]:
        deadline = time.monotonic() + _CHANGE_SECONDS
        while True:
            served = deployment.current
            index = _index_of(served)
            try:
                pictures = await asyncio.to_thread(_query_pictures, request, index, limits)
                query = await batcher.embed(served.model, pictures)
                options = request.model_dump(exclude={"query", "same_person_only"})
                matches = await asyncio.to_thread(index.search, query, **options)
                return index, [m for m in matches if not request.same_person_only or m.same_person is not False]
            except (OtherModelError, UnreadableIndexError) as error:
                if time.monotonic() > deadline:
                    raise HTTPException(503, str(error)) from error
                await asyncio.sleep(0.02)
                await asyncio.to_thread(deployment.refresh)

    @router.post("/search")
    async def search(request: SearchRequest) -> dict[str, Any]:
        """`matches` as `dldp search --json` gives them, each also with an `id` and a `thumbnail`."""
        index, matches = await find(request)
        return {"model_id": index.model.model_id, "matches": await asyncio.to_thread(_with_thumbnails, matches)}

    @router.post("/search.csv", response_class=Response)
    async def search_as_csv(request: SearchRequest) -> Response:
        """The same search as a table for spreadsheets."""
        found = map(_as_json, (await find(request))[1])
        rows = [[n, *map(m.get, _CSV_COLUMNS), *m.get("box", [None] * 4)] for n, m in enumerate(found, 1)]
        text = reports.csv_text([["rank", *_CSV_COLUMNS, "x", "y", "width", "height"], *rows])
        return Response(text.encode("utf-8-sig"), media_type="text/csv")  # Excel needs the mark to read UTF-8.

    @router.post("/detect")
    async def detect(upload: Upload) -> dict[str, Any]:
        """The `boxes` and `scores` of the people in a scene."""
        picture = uploads.from_base64(upload.b64)
        uploads.check_pixels([picture], limits)
        async with detecting:  # one at a time leaves cores and memory for searches
            found = await asyncio.to_thread(lambda: detector().detect(read_picture(picture)))
        return {"boxes": found.boxes.round(1).tolist(), "scores": found.scores.round(3).tolist()}

    @router.get("/index")
    def describe_index() -> dict[str, Any]:
        """What there is to search and to filter by."""
        with _index_of(deployment.current).snapshot() as database:
            return {
                "model_id": database.state().model_id,
                "appearances": database.count(),
                "cameras": database.cameras(),
                "has_clocks": database.has_clocks(),
            }

    @router.get("/matches/{id}/frame", response_class=Response)
    def frame(id: str) -> Response:
        """A JPEG of the match in its frame."""
        seen = _appearance(_index_of(deployment.current), id)
        try:
            return Response(framed(seen, 1920), media_type="image/jpeg")
        except (InputError, OSError) as error:
            raise HTTPException(404, str(error)) from error

    return router


def _index_of(served: Served) -> Index:
    if served.index is None:
        raise HTTPException(404, "This server has no index to search. Start it with dldp serve --index=FOLDER.")
    return served.index


def _appearance(index: Index, id: str) -> Appearance:
    with index.snapshot() as database:
        if seen := database.appearance_by_key(id):
            return seen
    raise HTTPException(404, "That match is no longer in the index; search again.")


def _query_pictures(request: SearchRequest, index: Index, limits: ServerSettings) -> list[Picture]:
    uploads.check_count(len(request.query), limits)
    sent = [(uploads.from_base64(item.b64), item.box) for item in request.query if item.b64 is not None]
    uploads.check_pixels([picture for picture, _ in sent], limits)
    stored = [crop for item in request.query if item.match is not None for crop in _appearance(index, item.match).crops]
    return [*(cut_query(picture, box) if box else picture for picture, box in sent), *stored]


def _as_json(match: Match) -> dict[str, Any]:
    return {**match.as_json(), "path": printable(match.path)}


def _with_thumbnails(matches: list[Match]) -> list[dict[str, Any]]:
    return [
        {**_as_json(match), "id": match.appearance.key, "thumbnail": reports.thumbnail(match.appearance.crop, 256)}
        for match in matches
    ]
