"""Decides who is answered at all, and how much and how long they may send."""

import asyncio
import hmac
import time
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dldp_tf.serving.metrics import Metrics
from dldp_tf.serving.page_routes import PAGE_FILES
from dldp_tf.serving.settings import ServerSettings, is_loopback

UPLOAD_SECONDS = 30
_WITHOUT_TOKEN = {*PAGE_FILES, "/health"}  # none of them holds data
_ALWAYS_ANSWERED = {*PAGE_FILES, "/health", "/metrics"}
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data: blob:; "
        b"media-src blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


def error_reply(status: int, message: str) -> JSONResponse:
    """TensorFlow Serving's shape of an error, on every route."""
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(status)
    return JSONResponse({"error": message.encode(errors="backslashreplace").decode()}, status, headers)


class Guard:
    """Plain ASGI middleware, which costs a fraction of Starlette's request-and-response kind."""

    def __init__(self, app: ASGIApp, token: bytes | None, limits: ServerSettings, metrics: Metrics) -> None:
        self._app = app
        self._token = token
        self._max_requests = limits.max_requests
        self._max_bytes = limits.max_body_mb * 2**20
        self._too_large = f"The request is larger than the limit of {limits.max_body_mb} MiB."
        self._metrics = metrics
        self._in_progress = 0
        metrics.in_progress.set_function(lambda: self._in_progress)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status, received, arriving = time.monotonic(), 500, 0, True

        async def receive_within_limits() -> Message:
            nonlocal received, arriving
            if not arriving:  # A long reply listens for the client's leaving.
                return await receive()
            try:
                async with asyncio.timeout(started + UPLOAD_SECONDS - time.monotonic()):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, f"The request did not arrive within {UPLOAD_SECONDS} seconds.") from None
            received += len(message.get("body", b""))
            arriving = message.get("more_body", False)
            if received > self._max_bytes:
                raise HTTPException(413, self._too_large)
            return message

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        answer = self._refusal(scope) or self._app
        self._in_progress += 1
        try:
            await answer(scope, receive_within_limits, send_with_headers)
        finally:
            self._in_progress -= 1
            route = getattr(scope.get("route"), "name", "none")
            self._metrics.requests.labels(route, status).inc()
            self._metrics.seconds.labels(route).observe(time.monotonic() - started)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = Headers(scope=scope)
        if self._token is None:
            if not _from_this_site(headers):
                return error_reply(403, "Without a token, this server answers only localhost and its own page.")
        elif scope["path"] not in _WITHOUT_TOKEN:
            scheme, _, token = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(token.encode("latin-1"), self._token):
                return error_reply(401, 'This server needs its token, sent as "Authorization: Bearer TOKEN".')
        if int(headers.get("content-length", 0)) > self._max_bytes:
            return error_reply(413, self._too_large)
        if self._in_progress >= self._max_requests and scope["path"] not in _ALWAYS_ANSWERED:
            return error_reply(503, "The server is busy; try again shortly.")
        return None


def _from_this_site(headers: Headers) -> bool:
    """A foreign page shows in Origin or Sec-Fetch-Site or, if it has pointed its own name at this machine, in Host."""
    if headers.get("sec-fetch-site") in ("cross-site", "same-site") and headers.get("sec-fetch-dest") != "document":
        return False
    host = headers.get("host", "")
    try:
        local = is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False
    return local and headers.get("origin") in (None, f"http://{host}")
