"""Writes events to the log, and waits for what the workers say of them. Only they decide."""

import asyncio
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from paynopay_contracts.answers import Answer
from paynopay_contracts.api import Accepted, ItemQuery, LimitQuery, Queued
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import DebitRequest, Inquiry, encode_event
from paynopay_contracts.limits import AccountLimit
from paynopay_contracts.replies import Reply
from paynopay_engine.api.backlog import Backlog
from paynopay_engine.api.callers import Allowance
from paynopay_engine.api.decisions import Item, Search, Wanted, item_of
from paynopay_engine.api.inbox import Heard, Inbox, resolve_from_thread
from paynopay_engine.servers.gateway import Gateway
from paynopay_engine.servers.log import LogError, partition_of

logger = logging.getLogger(__name__)

_SEARCHES_AT_ONCE = 4
_SLOW_SECONDS = 0.25  # with no reply to an inquiry, after which its item is sought in the backlog
_MIN_SHEDDING_SECONDS = 2  # of delay: a caller with less patience does not make a stall
_PROBES_A_SECOND = 2  # the calls that are let through to a stalled partition, to see it recover


class UnconfirmedError(Exception):
    """The event may be in the log, and no answer can be given."""


class OverloadedError(Exception):
    """The event was not written, as its caller would be gone before the workers reached it."""


class Found(NamedTuple):
    answer: Answer | None  # None if there is no decision, or it is not on these topics
    reply: Reply | None = None  # the worker's, if the answer is an earlier event's


class Exchange:
    """Its coroutines all run on one event loop, and go on until they are cancelled.

    Each raises LogError only if it surely wrote nothing. Deadlines are by the monotonic clock.
    """

    def __init__(self, gateway: Gateway) -> None:
        self.gateway, self._partitions = gateway, range(gateway.log.partitions)
        self._inbox = Inbox(len(self._partitions))
        self.hear = self._inbox.hear
        self._probes = [Allowance(_PROBES_A_SECOND, time.monotonic) for _ in self._partitions]
        self._backlogs = [Backlog(gateway, number) for number in self._partitions]
        self._reading: dict[int, asyncio.Future[None]] = {}
        # Apart, so that no search waits behind a backlog, or behind a scan for an old item.
        self._searches = ThreadPoolExecutor(_SEARCHES_AT_ONCE)
        self._scans, self._backlog_thread = ThreadPoolExecutor(1), ThreadPoolExecutor(1)

    @property
    def delay_seconds(self) -> float:
        return max(map(self._inbox.delay_seconds, self._partitions))

    async def send(self, account_id: str, event: bytes) -> Accepted:
        loop, partition = asyncio.get_running_loop(), self._partition_of(account_id)
        landed: asyncio.Future[int | None] = loop.create_future()
        self.gateway.send(partition, account_id, event, partial(resolve_from_thread, landed))
        if (offset := await landed) is None:
            raise UnconfirmedError
        return Accepted(partition, offset)

    async def decide(self, request: DebitRequest, event: bytes, deadline: float) -> Found:
        """Write a request, and give its answer, or that of the request which it repeats."""
        if self._is_overloaded(request.account_id, deadline):
            raise OverloadedError
        said = await self._ask(request.account_id, event)
        if isinstance(said, Answer):
            return Found(said)
        return Found(await self._decision(item_of(request), said, deadline, first=True), said)

    async def look_up(self, query: ItemQuery, deadline: float) -> Found | Queued:
        """Ask the item's worker. If that is slow, say at least whether the item waits for it."""
        item = account_id, item_id, presentment, increment = item_of(query)
        if self._is_overloaded(account_id, deadline):
            if queued := await self._in_backlog(item):
                return queued
            raise OverloadedError
        inquiry = Inquiry(
            account_id=account_id,
            time=datetime.now(UTC),
            item_id=item_id,
            presentment=presentment,
            increment=increment,
        )
        asking = asyncio.create_task(self._ask(account_id, encode_event(inquiry)))
        try:
            patience = min(_SLOW_SECONDS, (deadline - time.monotonic()) / 4)
            while not (await asyncio.wait([asking], timeout=patience))[0]:
                if (queued := await self._in_backlog(item)) and not asking.done():
                    return queued
                patience = _SLOW_SECONDS
        finally:
            asking.cancel()
        reply = asking.result()
        assert isinstance(reply, Reply)
        answer = await self._decision(item, reply, deadline, first=False) if reply.decided else None
        return Found(answer, reply)

    async def limit(self, query: LimitQuery, deadline: float) -> AccountLimit | None:
        if self._is_overloaded(account_id := query.account_id, deadline):
            raise OverloadedError
        inquiry = Inquiry(account_id=account_id, time=datetime.now(UTC), item_type=query.item_type)
        reply = await self._ask(account_id, encode_event(inquiry))
        assert isinstance(reply, Reply)
        return reply.limit

    async def _ask(self, account_id: str, event: bytes) -> Heard:
        place = await self.send(account_id, event)
        return await self._inbox.wait(place.source_partition, place.source_offset)

    async def _decision(
        self, item: Item, reply: Reply, deadline: float, *, first: bool
    ) -> Answer | None:
        wanted = Wanted(reply.source_partition, item, first, reply.decided_at, reply.source_offset)
        threads = self._scans if reply.decided_at is None else self._searches

        def search() -> Answer | None:
            # A reply may overtake the answer that it points to, which has since been heard.
            return self._inbox.recall(wanted) or Search(self.gateway, wanted, deadline).answer()

        try:
            loop = asyncio.get_running_loop()
            return self._inbox.recall(wanted) or await loop.run_in_executor(threads, search)
        except LogError as fault:
            logger.warning("%s", fault)
            raise UnconfirmedError from None

    async def _in_backlog(self, item: Item) -> Queued | None:
        """One reading serves all the calls that are waiting on a partition."""
        if self._inbox.has_decided(item):  # so what waits is only a retry
            return None
        number, loop = self._partition_of(item[0]), asyncio.get_running_loop()
        backlog = self._backlogs[number]
        if not (reading := self._reading.get(number)) or reading.done():
            reading = loop.run_in_executor(self._backlog_thread, _read_on, backlog)
            self._reading[number] = reading
        await asyncio.wait([reading], timeout=_SLOW_SECONDS)
        offset = backlog.offsets.get(item)
        return None if offset is None else Queued(number, offset)

    def _is_overloaded(self, account_id: str, deadline: float) -> bool:
        number = self._partition_of(account_id)
        patience = max(_MIN_SHEDDING_SECONDS, deadline - time.monotonic())
        return self._inbox.delay_seconds(number) > patience and not self._probes[number].take()

    def _partition_of(self, account_id: str) -> int:
        return partition_of(account_id, len(self._partitions))


def _read_on(backlog: Backlog) -> None:
    try:
        backlog.read_on()
    except PaynopayError as fault:  # the worker's reply may still come
        logger.warning("%s", fault)
