"""Puts the server together and runs it."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from dldp_tf.detection.loading import DetectorSettings
from dldp_tf.errors import InputError
from dldp_tf.index.segments import UnreadableIndexError
from dldp_tf.ingest.reading import Reader
from dldp_tf.serving.batching import Batcher
from dldp_tf.serving.connections import impatient_protocol
from dldp_tf.serving.deployment import Deployment
from dldp_tf.serving.footage_routes import footage_routes, scene_detector
from dldp_tf.serving.guard import Guard, error_reply
from dldp_tf.serving.metrics import Metrics
from dldp_tf.serving.page_routes import page_routes
from dldp_tf.serving.people_routes import people_routes
from dldp_tf.serving.protocol import protocol_routes
from dldp_tf.serving.search_routes import search_routes
from dldp_tf.serving.service import Service
from dldp_tf.serving.settings import ServerSettings

_POLL_SECONDS = 1.0


def create_app(model: str | None, settings: ServerSettings, detection: DetectorSettings | None) -> FastAPI:
    """A detector that is asked for is loaded at once, so that a slip stops the start; the default one on first use."""
    token = settings.token()
    metrics = Metrics()
    deployment = Deployment(model, settings.index, metrics)
    batcher = Batcher(metrics)
    service = Service(deployment, batcher, settings, Reader(deployment.current.model, detection or DetectorSettings()))
    if detection:
        scene_detector(service.reader)

    async def watch() -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            await asyncio.to_thread(deployment.refresh)

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        watcher = asyncio.create_task(watch())
        yield
        watcher.cancel()

    app = FastAPI(
        title="dldp",
        version=version("dldp-tf"),
        lifespan=lifespan,
        # The interactive pages load scripts from other hosts.
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.add_middleware(Guard, token=token, limits=settings, metrics=metrics)
    for kind in (InputError, HTTPException, RequestValidationError, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _as_error_reply)
    app.include_router(protocol_routes(deployment, batcher, settings))
    for routes in (search_routes, people_routes, footage_routes):
        app.include_router(routes(service))
    app.include_router(page_routes())

    @app.get("/health", tags=["Operation"])
    async def health() -> dict:
        """Answers while the server is up, also under overload and without the token."""
        return {"status": "ok"}

    @app.get("/metrics", tags=["Operation"], response_class=Response)
    async def prometheus() -> Response:
        """Prometheus metrics."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app


async def _as_error_reply(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return error_reply(error.status_code, error.detail)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return error_reply(400, f"{'.'.join(map(str, first['loc'])):.100}: {first['msg']}")
    if isinstance(error, UnreadableIndexError):
        return error_reply(503, str(error))
    if isinstance(error, InputError | ClientDisconnect):
        return error_reply(400, str(error))
    return error_reply(500, "Internal error; the server's log has the cause.")


class Server:
    """Listens from the moment that it is made, and answers once `run` is called."""

    def __init__(self, model: str | None, settings: ServerSettings, detection: DetectorSettings | None = None) -> None:
        app = create_app(model, settings, detection)
        ipv6 = ":" in settings.host
        try:
            family = socket.AF_INET6 if ipv6 else socket.AF_INET
            self._socket = socket.create_server((settings.host, settings.port), family=family)
        except OSError as error:
            raise InputError(f"cannot listen there: {error.strerror}. Choose another --port or --host.") from error
        # Or a reply's second packet waits 40 ms for the first one's acknowledgement.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://{f'[{settings.host}]' if ipv6 else settings.host}:{self._socket.getsockname()[1]}"
        config = uvicorn.Config(
            app, http=impatient_protocol(), log_config=None, access_log=False, proxy_headers=False, ws="none"
        )
        self._uvicorn = uvicorn.Server(config)

    def run(self) -> None:
        """Returns after `stop` or a signal, once the requests in progress are answered."""
        self._uvicorn.run([self._socket])

    def stop(self) -> None:
        self._uvicorn.should_exit = True
