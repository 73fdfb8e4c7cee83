"""uvicorn's connection, with limits for clients that send no request, or never finish its head."""

import asyncio
import resource
from contextlib import suppress
from typing import Any, ClassVar

import uvloop
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

SILENT_SECONDS = 5
_MAX_HEAD_BYTES = 64 * 1024
_MAX_FILES = 65_536
_OTHER_FILES = 128  # that are kept for Kafka's clients and all else


def max_connections() -> int:
    """Take as many open files as we may: many systems start a process with 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MAX_FILES if hard == resource.RLIM_INFINITY else min(hard, _MAX_FILES)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return files - min(files // 2, max(_OTHER_FILES, files // 8))


class Loop(uvloop.Loop):
    """A silent client of HTTPS never gets as far as a `Connection`."""

    async def create_server(self, *arguments: Any, **options: Any) -> Any:
        if options.get("ssl"):
            options["ssl_handshake_timeout"] = SILENT_SECONDS
        return await super().create_server(*arguments, **options)


class Connection(HttpToolsProtocol):
    limit: ClassVar[int] = _MAX_FILES

    _head_bytes = 0
    _head_timer: asyncio.TimerHandle | None = None

    @property
    def _is_unused(self) -> bool:
        return self.cycle is None or self.cycle.response_complete

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_head()
        if len(self.connections) > self.limit:
            self._make_room()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_awaiting()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._head_timer:
            self._head_bytes += len(data)
            if self._head_bytes > _MAX_HEAD_BYTES:
                self.transport.abort()
        elif self._is_unused:  # the late body of a refused call stopped the keep-alive timer
            self.timeout_keep_alive_task = self.loop.call_later(
                self.timeout_keep_alive, self.timeout_keep_alive_handler
            )

    def on_message_begin(self) -> None:
        self._await_head()
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._stop_awaiting()
        super().on_headers_complete()

    def _await_head(self) -> None:
        if not self._head_timer:
            self._head_timer = self.loop.call_later(SILENT_SECONDS, self.transport.abort)
            self._since = self.loop.time()

    def _stop_awaiting(self) -> None:
        if self._head_timer:
            self._head_timer.cancel()
        self._head_timer, self._head_bytes = None, 0

    def _make_room(self) -> None:
        """Close a tenth of the connections: those silent for longest, then those kept alive."""
        unused = [one for one in self.connections if isinstance(one, Connection) and one._is_unused]
        unused.sort(key=lambda one: (one is self, not one._head_timer, one._since))
        for one in unused[: max(1, self.limit // 10)]:
            self.connections.discard(one)
            one.transport.abort()
