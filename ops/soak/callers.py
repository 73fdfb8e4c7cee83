"""Two copies of the HTTP API, and callers who retry until one of them answers."""

import asyncio
import json
import random
import secrets
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from ops.bench.http_client import Client, Reply, until_answered
from ops.soak.process import ApiProcess

_PER_SECOND = 40
_ACCOUNTS = 500
_AGAIN_SHARE = 0.1  # of the calls are for an item of any age that was answered before


@dataclass
class Call:
    request: bytes
    is_again: bool
    began: float
    ended: float | None = None
    reply: Reply | None = None


class Callers:
    def __init__(self, options: Sequence[str], folder: Path, name: str) -> None:
        self._folder, self._name, self._numbers = folder, name, count(1)
        self._token = secrets.token_hex()
        (tokens := folder / f"{name}-tokens").write_text(self._token)
        self._options = [*options, f"--name={name}", f"--tokens-file={tokens}"]
        self.copies: list[ApiProcess] = []
        self._clients: list[Client] = []  # as a load balancer has them, which is slow to drop one
        self.calls: list[Call] = []
        self._waiting: dict[Future[None], Call] = {}
        self._loop, self._stopping = asyncio.new_event_loop(), threading.Event()
        self._sender = threading.Thread(target=self._send, daemon=True)

    def start_copy(self) -> ApiProcess:
        log = self._folder / f"{self._name}-api-{next(self._numbers)}.log"
        self.copies.append(ApiProcess(self._options, log))
        return self.copies[-1]

    def balance(self) -> bool:
        """Send calls to the copies that there are now, if all of them have started."""
        if not all(urls := [copy.url for copy in self.copies]):
            return False
        self._clients[:] = [Client(url, self._token) for url in filter(None, urls)]
        return True

    def begin(self) -> None:
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._sender.start()

    def waiting_since(self, moment: float) -> int:
        """Count the callers who began before this and have no answer, or raise what ended one."""
        waiting = 0
        for future, call in list(self._waiting.items()):
            if future.done():
                future.result()
                del self._waiting[future]
            else:
                waiting += call.began < moment
        return waiting

    def stop(self) -> None:
        """Begin no more calls."""
        self._stopping.set()
        if self._sender.is_alive():
            self._sender.join()

    def close(self) -> None:
        self.stop()
        self._loop.call_soon_threadsafe(self._loop.stop)
        for copy in self.copies:
            copy.kill()

    def _send(self) -> None:
        rng = random.Random(0)
        while not self._stopping.wait(1 / _PER_SECOND):
            earlier = rng.choice(self.calls) if self.calls and rng.random() < _AGAIN_SHARE else None
            if earlier and earlier.ended:
                call = Call(earlier.request, True, time.monotonic())
            else:
                call = Call(self._request(rng), False, time.monotonic())
            self.calls.append(call)
            self._waiting[asyncio.run_coroutine_threadsafe(self._call(call), self._loop)] = call

    def _request(self, rng: random.Random) -> bytes:
        fields = {
            "account_id": f"caller-{rng.randrange(_ACCOUNTS)}",
            "time": "2000-01-03T12:00:00Z",
            "item_id": f"{self._name}-{len(self.calls)}",
            "amount_minor": rng.randrange(1, 100_00),
            "currency": "EUR",
            "item_type": "direct_debit",
            "available_minor": 200_00,
        }
        return json.dumps(fields).encode()

    async def _call(self, call: Call) -> None:
        call.reply = await until_answered(self._clients, call.request)
        call.ended = time.monotonic()
