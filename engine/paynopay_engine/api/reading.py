"""Reads an HTTP request's query and event, or says what is wrong with them."""

import asyncio
from typing import TypeVar, get_args

import msgspec
from starlette.requests import ClientDisconnect, Request

from paynopay_contracts.api import OtherEvent, Problem, Waiting
from paynopay_contracts.events import (
    MAX_EVENT_BYTES,
    NOT_A_FLAG,
    DebitRequest,
    Event,
    InvalidEventError,
    encode_event,
    parse_event,
)

Query = TypeVar("Query", bound=Waiting)

BODY_SECONDS = 10
_REQUEST_TYPE = msgspec.Raw(b'"debit_request"')
_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class RefusedError(Exception):
    def __init__(self, error: str, detail: str) -> None:
        self.problem = Problem(error=error, detail=detail)


def read_query(request: Request, kind: type[Query]) -> Query:
    given = request.query_params.multi_items()
    if len(dict(given)) < len(given):
        raise RefusedError("invalid", "the query names a parameter twice")
    try:
        return msgspec.convert(dict(given), kind, strict=False)
    except msgspec.ValidationError as error:
        raise RefusedError("invalid", f"check the query: {error}") from None


async def read_debit(request: Request) -> tuple[DebitRequest, bytes]:
    event, data = _parse(await _body(request), {"type": _REQUEST_TYPE})
    if not isinstance(event, DebitRequest):
        raise RefusedError("invalid", "this path takes a debit_request: see /v1/events")
    if not isinstance(event.dry_run, bool):
        raise RefusedError("invalid", NOT_A_FLAG)
    return event, data


async def read_other_event(request: Request) -> tuple[OtherEvent, bytes]:
    event, data = _parse(await _body(request), {})
    if isinstance(event, DebitRequest):
        raise RefusedError("invalid", "send a debit_request to /v1/decisions")
    if not isinstance(event, OtherEvent):
        taken = ", ".join(str(kind.__struct_config__.tag) for kind in get_args(OtherEvent))
        raise RefusedError("forbidden", f"the API takes only these types of event: {taken}")
    return event, data


async def _body(request: Request) -> bytes:
    # A page in a browser cannot send this type elsewhere without asking, and is never told yes.
    if request.headers.get("content-type", "").split(";")[0].strip().lower() != "application/json":
        raise RefusedError("not_json", "send the header Content-Type: application/json")
    body = b""
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                if len(body := body + chunk) > MAX_EVENT_BYTES:
                    raise RefusedError(
                        "too_large", f"an event is {MAX_EVENT_BYTES:,} bytes at most"
                    )
    except (TimeoutError, ClientDisconnect):
        raise RefusedError("slow_body", f"the body did not come in {BODY_SECONDS} s") from None
    return body


def _parse(body: bytes, defaults: dict[str, msgspec.Raw]) -> tuple[Event, bytes]:
    """Give the event, and the one line for the log, which keeps any fields of the bank's own."""
    try:
        fields = defaults | _decode_fields(body.decode("utf-8-sig"))
        data = msgspec.json.format(encode_event(fields), indent=-1)
        return parse_event(data), data
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise RefusedError(
            "invalid", f"the body must be one JSON object in UTF-8: {error}"
        ) from None
    except InvalidEventError as error:
        raise RefusedError("invalid", str(error)) from None
