"""What the HTTP API sends besides answers, and its OpenAPI document."""

from collections import defaultdict
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from paynopay_contracts.answers import Answer
from paynopay_contracts.charges import Charge
from paynopay_contracts.decisions import RejectCause
from paynopay_contracts.events import (
    MAX_EVENT_BYTES,
    REPEAT_WINDOW_DAYS,
    USUAL_ITEM_TYPE,
    AccountUpdate,
    DebitRequest,
    HoldReleased,
    Id,
    Increment,
    ItemClosed,
    Ordinal,
    Posting,
)
from paynopay_contracts.limits import AccountLimit
from paynopay_contracts.schemas import allow_nulls

OtherEvent = Posting | ItemClosed | HoldReleased | AccountUpdate
MAX_WAIT_MS = 30_000

STATUSES = {
    "invalid": (400, "The request is malformed, and was not written to the log."),
    "unauthorized": (401, "The token is missing or unknown."),
    "forbidden": (403, "The API takes only the bank's own events."),
    "not_found": (404, f"No request for the item was taken in the last {REPEAT_WINDOW_DAYS} days."),
    "no_limit": (404, "No event has given the account's balance in a currency of the policy."),
    "wrong_method": (405, "The path takes another method."),
    "slow_body": (408, "The body did not arrive in time, and was not written to the log."),
    "answer_gone": (410, "The item was decided, and its decision is no longer on the topics."),
    "charges_gone": (410, "Some charges after this place are no longer on their topic."),
    "too_large": (413, f"The body is longer than {MAX_EVENT_BYTES:,} bytes."),
    "not_json": (415, "The Content-Type is not application/json."),
    "rejected": (422, "The engine rejected the request, which gets no decision."),
    "too_many": (429, "The caller's rate is used up. Nothing was written to the log."),
    "unavailable": (503, "Kafka cannot be used just now. This call wrote nothing to the log."),
    "overloaded": (503, "The workers are too far behind. This call wrote nothing to the log."),
    "timeout": (504, "Time ran out. An event may be in the log: send it again, or close its item."),
}

REPEAT_HEADER = "Idempotent-Replayed"
ItemStatus = Annotated[
    Literal["open", "posted", "closed"], Meta(description="What the bank has done with the item.")
]


class Standing(Answer, kw_only=True):
    """An item's latest decision. Where the bank then did otherwise, it shows what the bank did."""

    status: ItemStatus


class Problem(Struct, kw_only=True):
    """The body of every reply whose status is 400 or more."""

    error: Annotated[str, Meta(extra_json_schema={"enum": list(STATUSES)})]
    detail: str
    cause: Annotated[RejectCause | UnsetType, Meta(description="If it was rejected.")] = UNSET
    status: ItemStatus | UnsetType = UNSET
    close: Annotated[
        ItemClosed | UnsetType,
        Meta(description="If a request timed out: the event to send if you give the item up."),
    ] = UNSET


class Accepted(Struct):
    """An event's place in the log. If the engine rejects it, the reject names this place."""

    source_partition: int
    source_offset: int


class Queued(Accepted):
    """The place of a request for the item, which the workers have yet to reach."""

    status: Literal["waiting"] = "waiting"


class Waiting(Struct, kw_only=True, forbid_unknown_fields=True):
    """The query of a POST."""

    timeout_ms: Annotated[int, Meta(ge=1, le=MAX_WAIT_MS, description="How long to wait.")] = 2_000


class ItemQuery(Waiting, kw_only=True):
    """The query of a GET."""

    account_id: Id
    item_id: Id
    presentment: Ordinal = 1
    increment: Increment = 0


class LimitQuery(Waiting, kw_only=True):
    """The query of a GET for an account's limit."""

    account_id: Id
    item_type: Id = USUAL_ITEM_TYPE


class ChargesQuery(Waiting, kw_only=True):
    """The query of a GET for charges."""

    after: Annotated[str, Meta(description="A page's `next`. Without it, from the oldest.")] = ""


class ChargesPage(Struct):
    """Some committed charges, each account's in order."""

    charges: list[Charge]
    next: Annotated[str, Meta(description="Where to go on from, now or later.")]
    more: Annotated[bool, Meta(description="The topic already holds more.")]


_ANY = "invalid", "unauthorized", "too_many", "unavailable", "timeout"
_WITH_BODY = *_ANY, "slow_body", "too_large", "not_json"


def openapi(version: str) -> dict[str, Any]:
    references, schemas = msgspec.json.schema_components(
        (
            DebitRequest,
            OtherEvent,
            Answer,
            Standing,
            Accepted,
            Queued,
            ChargesPage,
            AccountLimit,
            Problem,
        ),
        ref_template="#/components/schemas/{name}",
    )
    request, other, answer, standing, accepted, queued, page, limit, problem = references
    for kind in (DebitRequest, *get_args(OtherEvent)):
        allow_nulls(schemas[kind.__name__])
    schemas["DebitRequest"]["required"].remove("type")

    def operation(
        name: str, summary: str, query: type[Waiting], good: dict[str, Any], *errors: str
    ) -> dict[str, Any]:
        meanings = defaultdict[str, list[str]](list)
        for status, meaning in map(STATUSES.__getitem__, errors):
            meanings[str(status)].append(meaning)
        bad = {status: _json(problem, " Or: ".join(some)) for status, some in meanings.items()}
        fields = msgspec.json.schema(query)["$defs"][query.__name__]
        parameters = [
            {"name": key, "in": "query", "required": key in fields["required"], "schema": schema}
            for key, schema in fields["properties"].items()
        ]
        responses = dict(sorted((good | bad).items()))
        return {
            "operationId": name,
            "summary": summary,
            "parameters": parameters,
            "responses": responses,
        }

    repeat = {"description": "On a repeat of an earlier request.", "schema": {"const": "true"}}
    decide = operation(
        "decide",
        "Decide an item. A retry gets the first answer.",
        Waiting,
        {"200": _json(answer, "The item's first answer.") | {"headers": {REPEAT_HEADER: repeat}}},
        *(*_WITH_BODY, "rejected", "answer_gone", "overloaded"),
    )
    look_up = operation(
        "lookUp",
        "Say how an item stands.",
        ItemQuery,
        {"200": _json(standing, "It is decided."), "202": _json(queued, "It is waiting.")},
        *(*_ANY, "not_found", "answer_gone", "overloaded"),
    )
    send = operation(
        "sendEvent",
        "Send a posting, a closure or an account's attributes.",
        Waiting,
        {"202": _json(accepted, "The log has it.")},
        *(*_WITH_BODY, "forbidden"),
    )
    charges = operation(
        "listCharges",
        "List how pending fees have ended.",
        ChargesQuery,
        {"200": _json(page, "The next charges, if any.")},
        *(*_ANY, "charges_gone"),
    )
    limits = operation(
        "getLimit",
        "Say what an account can spend. This changes nothing.",
        LimitQuery,
        {"200": _json(limit, "The largest item that would now be paid.")},
        *(*_ANY, "no_limit", "overloaded"),
    )
    decide["requestBody"] = _json(request, "A debit request.") | {"required": True}
    send["requestBody"] = _json(other, "One event.") | {"required": True}
    return {
        "openapi": "3.1.0",
        "info": {"title": "paynopay", "version": version},
        "security": [{"token": []}, {"certificate": []}],
        "paths": {
            "/v1/decisions": {"post": decide, "get": look_up},
            "/v1/events": {"post": send},
            "/v1/charges": {"get": charges},
            "/v1/limits": {"get": limits},
        },
        "components": {
            "schemas": schemas,
            "securitySchemes": {
                "token": {"type": "http", "scheme": "bearer"},
                "certificate": {"type": "mutualTLS"},
            },
        },
    }


def _json(schema: dict[str, Any], description: str) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
