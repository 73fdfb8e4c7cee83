"""Writes a request to the log, and waits for its answer. Only the workers decide."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TypeVar

import msgspec

from paynopay_contracts.answers import Answer, parse_answer
from paynopay_contracts.api import Accepted, ItemQuery
from paynopay_contracts.events import DebitRequest
from paynopay_engine.api.lookup import Item, Lookup, item_of
from paynopay_engine.servers.gateway import Gateway
from paynopay_engine.servers.log import Committed, LogError, partition_of

Found = TypeVar("Found")

# A repeat gets no answer of its own. It is known for one when the workers have committed past it.
_REPEAT_CHECK_SECONDS = 0.05
_LOOKUPS_AT_ONCE = 4


class UnconfirmedError(Exception):
    """Kafka has not said whether it has the event."""


class Exchange:
    """Its coroutines go on until they are cancelled. All run on one event loop."""

    def __init__(self, gateway: Gateway) -> None:
        self.gateway, self._log = gateway, gateway.log
        self._waiting = defaultdict[Item, list[asyncio.Queue[Answer]]](list)
        self._loop: asyncio.AbstractEventLoop | None = None
        self._asking_group: dict[int, asyncio.Future[Committed]] = {}
        self._group_thread, self._lookups = (
            ThreadPoolExecutor(1),
            ThreadPoolExecutor(_LOOKUPS_AT_ONCE),
        )

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def hear(self, data: bytes) -> None:
        """Take an answer, on any thread."""
        if self._loop and self._waiting:
            with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                answer = parse_answer(data)
                for heard in tuple(self._waiting.get(item_of(answer), ())):
                    self._loop.call_soon_threadsafe(heard.put_nowait, answer)

    async def send(self, account_id: str, event: bytes) -> Accepted:
        """Write an event. Raises LogError if it surely was not, or else UnconfirmedError."""
        self._loop = loop = asyncio.get_running_loop()
        partition, landed = (
            partition_of(account_id, self._log.partitions),
            asyncio.Queue[int | None](),
        )
        self.gateway.send(partition, account_id, event, partial(_put_from_thread, loop, landed))
        if (offset := await landed.get()) is None:
            raise UnconfirmedError
        return Accepted(partition, offset)

    async def ask(self, request: DebitRequest, event: bytes, deadline: float) -> Answer | None:
        """Write a request, and give its answer: None if it repeats one whose answer is gone."""
        item, heard = (
            (request.account_id, request.item_id, request.presentment),
            asyncio.Queue[Answer](),
        )
        self._waiting[item].append(heard)
        try:
            place = await self.send(request.account_id, event)
            while True:
                if answer := await _own_answer(heard, place.source_offset):
                    return answer
                with suppress(LogError):  # it is in the log, so only time can end the wait
                    if await self._is_committed(place) and heard.empty():
                        lookup = Lookup(self._log, *item, deadline)
                        return await self._search(partial(lookup.for_request, place.source_offset))
        finally:
            self._waiting[item].remove(heard)
            if not self._waiting[item]:
                del self._waiting[item]

    async def standing(self, item: ItemQuery, deadline: float) -> Answer | None:
        lookup = Lookup(self._log, item.account_id, item.item_id, item.presentment, deadline)
        return await self._search(lookup.standing)

    async def _is_committed(self, place: Accepted) -> bool:
        """Ask the group once for all who wait on a partition."""
        number, loop = place.source_partition, asyncio.get_running_loop()
        if not (asking := self._asking_group.get(number)) or asking.done():
            asking = loop.run_in_executor(self._group_thread, self._log.last_committed, number)
            self._asking_group[number] = asking
        return (await asyncio.shield(asking)).offset > place.source_offset

    async def _search(self, search: Callable[[], Found]) -> Found:
        return await asyncio.get_running_loop().run_in_executor(self._lookups, search)


async def _own_answer(heard: asyncio.Queue[Answer], offset: int) -> Answer | None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_REPEAT_CHECK_SECONDS):
            while (answer := await heard.get()).subject != (offset,):
                pass
            return answer
    return None


def _put_from_thread(
    loop: asyncio.AbstractEventLoop, queue: asyncio.Queue[int | None], value: int | None
) -> None:
    with suppress(RuntimeError):  # the server has stopped
        loop.call_soon_threadsafe(queue.put_nowait, value)
