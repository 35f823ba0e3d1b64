"""Closes connections that hold a socket without making a request. Uvicorn would wait for them for ever."""

import asyncio
import os
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

HEADER_SECONDS = 10
_MOST_HEADER_BYTES = 2**20


def most_waiting() -> int:
    """Half of the files that this process may open; the rest is for requests, the index and footage."""
    return os.sysconf("SC_OPEN_MAX") // 2 if hasattr(os, "sysconf") else 256


def impatient_protocol() -> type[asyncio.Protocol]:
    """One server's HTTP protocol. When too many connections wait, the one that has waited longest makes room."""
    waiting: dict[HttpToolsProtocol, asyncio.TimerHandle] = {}  # the oldest first

    class Protocol(HttpToolsProtocol):
        _header_bytes: int | None = None

        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            self._start_waiting()

        def data_received(self, data: bytes) -> None:
            super().data_received(data)
            if self._header_bytes is not None:
                self._header_bytes += len(data)
                if self._header_bytes > _MOST_HEADER_BYTES:
                    give_up(self)

        def on_message_begin(self) -> None:
            super().on_message_begin()
            self._header_bytes = 0

        def on_headers_complete(self) -> None:
            self._header_bytes = None
            stop_waiting(self)
            super().on_headers_complete()

        def on_response_complete(self) -> None:
            if not (self.pipeline or self.transport.is_closing()):
                self._start_waiting()
            super().on_response_complete()

        def connection_lost(self, exc: Exception | None) -> None:
            stop_waiting(self)
            super().connection_lost(exc)

        def _start_waiting(self) -> None:
            stop_waiting(self)
            waiting[self] = self.loop.call_later(HEADER_SECONDS, give_up, self)
            if len(waiting) > most_waiting():
                give_up(next(iter(waiting)))

    def stop_waiting(connection: HttpToolsProtocol) -> None:
        if timer := waiting.pop(connection, None):
            timer.cancel()

    def give_up(connection: HttpToolsProtocol) -> None:
        stop_waiting(connection)
        connection.transport.close()  # A reply that is still on its way is sent first.

    return Protocol
