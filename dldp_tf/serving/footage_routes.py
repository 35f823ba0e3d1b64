"""Pixels: the people in a client's scene, and a match in its frame or its stretch of video."""

import asyncio
import io
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from PIL import Image
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from dldp_tf.data.pictures import read_picture
from dldp_tf.detection.detector import Detector
from dldp_tf.errors import InputError
from dldp_tf.ingest.reading import Reader
from dldp_tf.ingest.records import Appearance, InputFile, printable
from dldp_tf.search.clips import MARGIN_SECONDS, write_clip
from dldp_tf.search.frames import as_jpeg, check_source, frame_at, frame_of, outlined
from dldp_tf.serving import uploads
from dldp_tf.serving.service import Service, stored

LONGEST_CLIP = 60  # seconds
_FRAME_SIDE, _CLIP_SIDE, _PLAIN_SIDE = 1920, 1280, 8192
Seconds = Annotated[float | None, Query(ge=0, le=1e8, description="Seconds into the source.")]
Leg = Annotated[int, Query(ge=0, description="Which of the match's files, from 0.")]


class Upload(BaseModel):
    b64: str = Field(description="The bytes of a picture file, in Base64.")


def scene_detector(reader: Reader) -> Detector:
    """The one for clients' scenes."""
    detector = reader.detector_for(InputFile(Path("upload"), "scene"))
    if detector.looks_up:
        raise InputError(f"{reader.detection.detector} holds boxes, which cannot find anyone in a new picture.")
    return detector


def footage_routes(service: Service) -> APIRouter:
    router = service.router("Footage")
    # One of each at a time leaves cores and memory for searches.
    decoding, encoding = asyncio.Lock(), asyncio.Lock()

    def checked(upload: Upload) -> bytes:
        picture = uploads.from_base64(upload.b64)
        uploads.check_pixels([picture], service.settings, ["The picture"])
        return picture

    @router.post("/detect")
    async def detect(upload: Upload) -> dict[str, Any]:
        """The `boxes` and `scores` of the people in a scene."""
        picture = checked(upload)
        async with decoding:
            try:
                detector = await asyncio.to_thread(scene_detector, service.reader)
            except (InputError, OSError) as error:
                raise HTTPException(503, f"The detector is not available: {error}") from error
            found = await asyncio.to_thread(lambda: detector.detect(read_picture(picture)))
        return {"boxes": found.boxes.round(1).tolist(), "scores": found.scores.round(3).tolist()}

    @router.post("/picture", response_class=Response)
    async def as_browsers_read_it(upload: Upload) -> Response:
        """Any picture that the server reads, such as HEIC, as an upright JPEG."""
        picture = checked(upload)
        async with decoding:
            jpeg = await asyncio.to_thread(lambda: as_jpeg(Image.fromarray(read_picture(picture)), 95))
        return Response(jpeg, media_type="image/jpeg")

    def legs_of(id: str) -> list[Appearance]:
        index = service.index
        [seen] = stored(index, [id])
        with index.snapshot() as database:
            return database.legs(seen)

    def leg_of(id: str, number: int) -> Appearance:
        if number >= len(legs := legs_of(id)):
            raise HTTPException(404, f"That match has {len(legs)} legs, numbered from 0.")
        return legs[number]

    @router.get("/matches/{id}/legs")
    def legs(id: str) -> dict[str, Any]:
        """The match's place in each file. It has several if its track was joined across recorded segments."""
        return {"legs": [leg.as_json() | {"path": printable(leg.source.path)} for leg in legs_of(id)]}

    @router.get("/matches/{id}/frame", response_class=Response)
    def frame(id: str, plain: bool = False, time: Seconds = None, leg: Leg = 0) -> Response:
        """A JPEG of the match in its frame. With `plain` it has no box, and `time` may name another moment."""
        seen = leg_of(id, leg)
        if time is not None and not (plain and seen.source.kind == "video"):
            raise InputError("time applies only to a plain frame of a video.")
        try:
            if time is not None:
                check_source(seen.source)
            image = Image.fromarray(frame_of(seen) if time is None else frame_at(seen.source, time))
        except (InputError, OSError) as error:
            raise HTTPException(404, str(error)) from error
        jpeg = (
            as_jpeg(outlined(image, None, _PLAIN_SIDE), 95)
            if plain
            else as_jpeg(outlined(image, seen.box, _FRAME_SIDE))
        )
        return Response(jpeg, media_type="image/jpeg")

    @router.get("/matches/{id}/clip", response_class=Response)
    async def clip(id: str, start: Seconds = None, end: Seconds = None, leg: Leg = 0) -> Response:
        """An H.264 MP4 of the match with its box, up to a minute long. Nobody is blurred."""
        seen = await asyncio.to_thread(leg_of, id, leg)
        start = max((seen.first_time or 0) - MARGIN_SECONDS, 0) if start is None else start
        end = min((seen.last_time or 0) + MARGIN_SECONDS, start + LONGEST_CLIP) if end is None else end
        if not 0 < end - start <= LONGEST_CLIP + 1e-6:
            raise InputError(f"start is {start:g} and end is {end:g}; expected a stretch of up to {LONGEST_CLIP} s.")
        file = io.BytesIO()
        try:
            async with encoding:
                options: dict[str, Any] = {"blur": False, "span": (start, end), "longest_side": _CLIP_SIDE}
                await asyncio.to_thread(write_clip, file, seen, service.reader, **options)
        except (InputError, OSError) as error:
            raise HTTPException(404, str(error)) from error
        return Response(file.getvalue(), media_type="video/mp4")

    return router
