"""What it costs to ask the API again, and how its callers fare when the worker stalls."""

import asyncio
import signal
import time
from collections.abc import Awaitable, Callable, Sequence

import numpy as np

from ops.bench.http_client import Client, Reply, at_rate, until_answered
from ops.bench.trial import Running

_WARM_UP = 20  # calls, which open connections
_PAUSE_SECONDS = 0.01
_LEAD_SECONDS, FREEZE_SECONDS, _AFTER_SECONDS = 3, 6, 6
STALL_SECONDS = _LEAD_SECONDS + FREEZE_SECONDS + _AFTER_SECONDS


def asking_again(api: Running, client: Client, decided: Sequence[bytes]) -> dict[str, float]:
    """Time calls one after another, on a copy that started after these requests were decided."""

    async def timed(
        name: str, call: Callable[[bytes], Awaitable[Reply]], requests: Sequence[bytes], status: int
    ) -> dict[str, float]:
        seconds, cpu_before = [], api.cpu_seconds
        for request in requests:
            await asyncio.sleep(_PAUSE_SECONDS)
            began = time.perf_counter()
            reply = await call(request)
            seconds.append(time.perf_counter() - began)
            if reply.status != status or reply.is_repeat != (name == "retry"):
                raise RuntimeError(f"a {name} got {reply.body!r}")
        median, slow = np.percentile(seconds[_WARM_UP:], [50, 99]) * 1000
        cpu_ms = (api.cpu_seconds - cpu_before) / len(requests) * 1000
        return {f"{name}_p50_ms": median, f"{name}_p99_ms": slow, f"{name}_cpu_ms": cpu_ms}

    async def all_kinds() -> dict[str, float]:
        unknown = [request.replace(b'"item_id":"', b'"item_id":"no ') for request in decided]
        return (
            await timed("retry", client.decide, decided, 200)
            | await timed("get", client.look_up, decided, 200)
            | await timed("unknown", client.look_up, unknown, 404)
        )

    return asyncio.run(all_kinds()) | {"memory_mb": api.memory_mb}


def through_a_stall(
    worker: Running, api: Running, client: Client, requests: Sequence[bytes], rate: int
) -> dict[str, float]:
    """Freeze the worker under a steady load of callers who retry until they are answered."""
    freeze_at, thaw_at = _LEAD_SECONDS * rate, (_LEAD_SECONDS + FREEZE_SECONDS) * rate
    signals, memory_mb = {freeze_at: signal.SIGSTOP, thaw_at: signal.SIGCONT}, []

    async def ask(numbered: tuple[int, bytes], due: float) -> tuple[float, float]:
        if (number := numbered[0]) in signals:
            memory_mb.append(api.memory_mb)
            worker.process.send_signal(signals[number])
        if (reply := await until_answered([client], numbered[1])).status != 200:
            raise RuntimeError(f"a request got {reply.body!r}")
        return due, time.perf_counter()

    dues, ends = np.array(at_rate(enumerate(requests), rate, ask)).T
    return {
        "last_answer_seconds": ends[:thaw_at].max() - dues[thaw_at],  # after the thaw
        "later_longest_seconds": (ends - dues)[thaw_at:].max(),
        "memory_before_mb": memory_mb[0],
        "memory_after_mb": api.memory_mb,
    }
