"""A client of the HTTP API for loads. A library's would be the slow part."""

import asyncio
import json
import random
import time
from collections.abc import Callable, Coroutine, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar
from urllib.parse import urlencode, urlsplit

Sent = TypeVar("Sent")
Got = TypeVar("Got")

_TIMEOUT_SECONDS = 5  # for the API's reply, which by default it gives within 2
_TRY_AGAIN = {429, 503, 504}


class Reply(NamedTuple):
    status: int
    head: bytes
    body: bytes

    @property
    def is_repeat(self) -> bool:
        return b"idempotent-replayed: true" in self.head


class Client:
    """Calls one copy of the API, on connections that are kept alive."""

    def __init__(self, url: str, token: str) -> None:
        self._address = urlsplit(url)
        self._idle = list[tuple[asyncio.StreamReader, asyncio.StreamWriter]]()
        self._head = (
            f"%b HTTP/1.1\r\nHost: {self._address.netloc}\r\nAuthorization: Bearer {token}\r\n"
            "Content-Type: application/json\r\nContent-Length: %d\r\n\r\n"
        ).encode()

    async def decide(self, request: bytes) -> Reply:
        return await self._call(b"POST /v1/decisions", request)

    async def look_up(self, request: bytes) -> Reply:
        fields = json.loads(request)
        query = urlencode({name: fields[name] for name in ("account_id", "item_id")})
        return await self._call(f"GET /v1/decisions?{query}".encode(), b"")

    async def _call(self, line: bytes, body: bytes) -> Reply:
        while self._idle and self._idle[-1][0].at_eof():
            self._idle.pop()[1].close()
        address = self._address.hostname, self._address.port
        reader, writer = self._idle.pop() if self._idle else await asyncio.open_connection(*address)
        try:
            writer.write(self._head % (line, len(body)) + body)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
        except BaseException:
            writer.close()
            raise
        self._idle.append((reader, writer))
        return Reply(int(head[9:12]), head, body)


async def until_answered(copies: Sequence[Client], request: bytes) -> Reply:
    """Retry as the manual says, each time on any copy, as behind a load balancer."""
    while True:
        with suppress(OSError, EOFError):
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                reply = await random.choice(copies).decide(request)
            if reply.status not in _TRY_AGAIN:
                return reply
            if reply.status == 504:
                continue
        await asyncio.sleep(1)


def at_rate(
    each: Iterable[Sent], rate: float, call: Callable[[Sent, float], Coroutine[None, None, Got]]
) -> list[Got]:
    """Start calls at a fixed rate, whatever becomes of the earlier ones. Each gets its due time."""

    def start_all(loop: asyncio.AbstractEventLoop) -> list[Got]:
        """Keep time on a thread: the loop's own timers are only good to a millisecond."""
        start, started = time.perf_counter(), []
        for number, one in enumerate(each):
            time.sleep(max(0, (due := start + number / rate) - time.perf_counter()))
            started.append(asyncio.run_coroutine_threadsafe(call(one, due), loop))
        return [one.result(300) for one in started]

    async def run() -> list[Got]:
        return await asyncio.to_thread(start_all, asyncio.get_running_loop())

    return asyncio.run(run())
