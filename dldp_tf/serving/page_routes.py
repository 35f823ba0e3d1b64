"""The page's files. They hold no data, so they need no token."""

from pathlib import Path

from fastapi import APIRouter, Request, Response

_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
PAGE_FILES = {
    "/" if file.name == "index.html" else f"/{file.name}": file
    for file in (Path(__file__).parent / "page").iterdir()
    if file.suffix in _MEDIA_TYPES
}


def page_routes() -> APIRouter:
    async def page(request: Request) -> Response:
        file = PAGE_FILES[request.scope["route"].path]
        return Response(file.read_bytes(), media_type=_MEDIA_TYPES[file.suffix])

    router = APIRouter(include_in_schema=False)
    for path in PAGE_FILES:
        router.get(path)(page)
    return router
