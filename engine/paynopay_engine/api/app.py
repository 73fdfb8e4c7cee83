"""The API's paths, and what holds for all of them."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    generate_latest,
)
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from paynopay_contracts.api import (
    REPEAT_HEADER,
    STATUSES,
    ChargesQuery,
    ItemQuery,
    LimitQuery,
    Problem,
    Queued,
    Waiting,
    openapi,
)
from paynopay_contracts.decisions import encode_output
from paynopay_contracts.events import REPEAT_WINDOW_DAYS, DebitRequest, ItemClosed
from paynopay_engine import VERSION
from paynopay_engine.api.callers import Callers
from paynopay_engine.api.charges import charges_after
from paynopay_engine.api.exchange import Exchange, OverloadedError, UnconfirmedError
from paynopay_engine.api.metrics import ApiMetrics
from paynopay_engine.api.reading import RefusedError, read_debit, read_other_event, read_query
from paynopay_engine.api.standing import standing_of, status_of
from paynopay_engine.servers.log import LogError

logger = logging.getLogger(__name__)

_MAX_CALLS = 5_000  # at once
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_HEADERS_BY_ERROR = {
    "unauthorized": {"WWW-Authenticate": "Bearer"},
    "too_many": {"Retry-After": "1"},
    "unavailable": {"Retry-After": "1"},
    "overloaded": {"Retry-After": "1"},
    "too_large": {"Connection": "close"},  # or the rest of the body would be read
    "slow_body": {"Connection": "close"},
}


class Api:
    def __init__(self, exchange: Exchange, callers: Callers, stopping: Callable[[], bool]) -> None:
        self._exchange, self._callers, self._stopping = exchange, callers, stopping
        self._calls = 0  # that have yet to be replied to
        self._metrics = ApiMetrics(self._is_ready, lambda: self._calls, exchange)
        document = openapi(VERSION)
        self.app = Starlette(
            routes=[
                Route("/v1/decisions", self._decisions, methods=["GET", "POST"]),
                Route("/v1/events", self._events, methods=["POST"]),
                Route("/v1/charges", self._charges, methods=["GET"]),
                Route("/v1/limits", self._limits, methods=["GET"]),
                Route("/openapi.json", lambda _: _json(200, document)),
                Route("/healthz", lambda _: PlainTextResponse("ok\n")),
                Route("/readyz", self._readiness),
                Route("/metrics", self._scrape),
            ],
            exception_handlers={HTTPException: _no_such_call},
        )
        self.app.router.redirect_slashes = False

    async def _decisions(self, request: Request) -> Response:
        if request.method == "POST":
            return await self._call("decide", self._decide, request)
        return await self._call("look_up", self._look_up, request)

    async def _events(self, request: Request) -> Response:
        return await self._call("send_event", self._send_event, request)

    async def _charges(self, request: Request) -> Response:
        return await self._call("list_charges", self._list_charges, request)

    async def _limits(self, request: Request) -> Response:
        return await self._call("get_limit", self._get_limit, request)

    async def _call(
        self, name: str, handle: Callable[[Request], Awaitable[Response]], request: Request
    ) -> Response:
        began = time.perf_counter()
        self._calls += 1
        try:
            self._admit(name, request)
            response = await handle(request)
        except RefusedError as refusal:
            response = _problem(refusal.problem)
        except LogError as fault:
            logger.warning("%s", fault)
            response = _problem(_UNAVAILABLE)
        except OverloadedError:
            response = _problem(_OVERLOADED)
        except (Exception, asyncio.CancelledError) as error:
            response = _problem(_unanswered(error))
        finally:
            self._calls -= 1
        self._metrics.count(name, response.status_code, time.perf_counter() - began)
        return response

    def _admit(self, name: str, request: Request) -> None:
        if not (allowance := self._callers.find(request.headers.get("authorization", ""))):
            raise RefusedError("unauthorized", "send the header Authorization: Bearer TOKEN")
        if not allowance.take():
            raise RefusedError("too_many", "too many calls in this second")
        if self._exchange.gateway.problem:
            raise RefusedError(_UNAVAILABLE.error, _UNAVAILABLE.detail)
        if self._calls > _MAX_CALLS and name != "send_event":  # which waits for no worker
            raise OverloadedError

    async def _decide(self, request: Request) -> Response:
        seconds = read_query(request, Waiting).timeout_ms / 1000
        debit, event = await read_debit(request)
        try:
            async with asyncio.timeout(seconds):
                found = await self._exchange.decide(debit, event, time.monotonic() + seconds)
        except (LogError, OverloadedError):
            raise
        except (Exception, asyncio.CancelledError) as error:
            return _problem(_unanswered(error, None if debit.dry_run else debit))
        if not (answer := found.answer):
            raise RefusedError("answer_gone", _GONE)
        if answer.cause:
            return _problem(
                Problem(error="rejected", cause=answer.cause, detail=answer.detail or "")
            )
        response = _json(200, answer)
        if found.reply:
            response.headers[REPEAT_HEADER] = "true"
        return response

    async def _look_up(self, request: Request) -> Response:
        item = read_query(request, ItemQuery)
        async with asyncio.timeout(seconds := item.timeout_ms / 1000):
            found = await self._exchange.look_up(item, time.monotonic() + seconds)
        if isinstance(found, Queued):
            return _json(202, found)
        assert found.reply
        if found.answer:
            return _json(200, standing_of(found.answer, found.reply))
        error, detail = ("answer_gone", _GONE) if found.reply.decided else ("not_found", _UNKNOWN)
        return _problem(Problem(error=error, detail=detail, status=status_of(found.reply)))

    async def _send_event(self, request: Request) -> Response:
        seconds = read_query(request, Waiting).timeout_ms / 1000
        event, data = await read_other_event(request)
        async with asyncio.timeout(seconds):
            return _json(202, await self._exchange.send(event.account_id, data))

    async def _list_charges(self, request: Request) -> Response:
        query = read_query(request, ChargesQuery)
        async with asyncio.timeout(seconds := query.timeout_ms / 1000):
            asked = self._exchange.gateway, query.after, time.monotonic() + seconds
            return _json(200, await asyncio.to_thread(charges_after, *asked))

    async def _get_limit(self, request: Request) -> Response:
        query = read_query(request, LimitQuery)
        async with asyncio.timeout(seconds := query.timeout_ms / 1000):
            limit = await self._exchange.limit(query, time.monotonic() + seconds)
        if not limit:
            raise RefusedError("no_limit", "the account's balance is not known: check its id")
        return _json(200, limit)

    def _is_ready(self) -> bool:
        """Workers that stall do not count: they stall for every copy, and closures must get in."""
        return not (self._exchange.gateway.problem or self._stopping())

    async def _readiness(self, _: Request) -> Response:
        ready = self._is_ready()
        return PlainTextResponse("ready\n" if ready else "not ready\n", 200 if ready else 503)

    async def _scrape(self, _: Request) -> Response:
        return Response(generate_latest(self._metrics.registry), media_type=CONTENT_TYPE_LATEST)


_UNAVAILABLE = Problem(error="unavailable", detail="Kafka cannot be used: the API's log says why")
_OVERLOADED = Problem(
    error="overloaded",
    detail="the workers are too far behind, so this call wrote nothing: send it again. An earlier"
    " call that timed out is still in the log",
)
_GONE = "the item was decided, but not on these topics"
_UNKNOWN = (
    f"no request for this item was taken in the account's last {REPEAT_WINDOW_DAYS} days: none was"
    " sent, or it was rejected"
)


def _unanswered(error: BaseException, debit: DebitRequest | None = None) -> Problem:
    """Tell a caller whose event may be in the log, whatever has ended its call."""
    if not isinstance(error, TimeoutError | UnconfirmedError | asyncio.CancelledError):
        logger.error("a call failed", exc_info=error)
    if not debit:
        return Problem(error="timeout", detail="time ran out: try again")
    # At the request's own time, the closure settles the item whichever of the two comes first.
    close = ItemClosed(
        account_id=debit.account_id,
        time=debit.time,
        item_id=debit.item_id,
        presentment=debit.presentment,
        increment=debit.increment,
        outcome="cancelled",
    )
    detail = (
        "no answer came in time, and the item may still be decided and reserved. Send the request"
        " again, or give the item up by sending `close` to /v1/events"
    )
    return Problem(error="timeout", detail=detail, close=close)


def _no_such_call(_: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    name = "wrong_method" if error.status_code == 405 else "not_found"
    response = _problem(Problem(error=name, detail="there is no such call: see /openapi.json"))
    response.headers.update(error.headers or {})
    return response


def _problem(problem: Problem) -> Response:
    response = _json(STATUSES[problem.error][0], problem)
    response.headers.update(_HEADERS_BY_ERROR.get(problem.error, {}))
    return response


def _json(status: int, body: object) -> Response:
    return Response(encode_output(body) + b"\n", status, _HEADERS, "application/json")
