"""What the HTTP API sends besides answers, and its OpenAPI document."""

from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from paynopay_contracts.answers import Answer
from paynopay_contracts.decisions import RejectCause
from paynopay_contracts.events import (
    MAX_EVENT_BYTES,
    REPEAT_WINDOW_DAYS,
    AccountUpdate,
    DebitRequest,
    Id,
    ItemClosed,
    Ordinal,
    Posting,
)
from paynopay_contracts.schemas import allow_nulls

OtherEvent = Posting | ItemClosed | AccountUpdate

STATUSES = {
    "invalid": (400, "The request is malformed, and was not written to the log."),
    "unauthorized": (401, "The token is missing or unknown."),
    "forbidden": (403, "The API takes only the bank's own events."),
    "not_found": (404, f"The item has no decision from the last {REPEAT_WINDOW_DAYS} days."),
    "wrong_method": (405, "The path takes another method."),
    "slow_body": (408, "The body did not arrive in time, and was not written to the log."),
    "answer_gone": (410, "It repeats an item whose decision is no longer on the topics."),
    "too_large": (413, f"The body is longer than {MAX_EVENT_BYTES:,} bytes."),
    "not_json": (415, "The Content-Type is not application/json."),
    "rejected": (422, "The engine rejected the request, which gets no decision."),
    "too_many": (429, "The caller's rate is used up. Nothing was written to the log."),
    "unavailable": (503, "Kafka cannot be used just now. Nothing was written to the log."),
    "timeout": (504, "Time ran out. An event may be in the log: send it again, or close its item."),
}


class Problem(Struct, kw_only=True):
    """The body of every reply whose status is 400 or more."""

    error: Annotated[str, Meta(extra_json_schema={"enum": list(STATUSES)})]
    detail: str
    cause: Annotated[RejectCause | UnsetType, Meta(description="If it was rejected.")] = UNSET
    close: Annotated[
        ItemClosed | UnsetType,
        Meta(description="If a request timed out: the event to send if you give the item up."),
    ] = UNSET


class Accepted(Struct):
    """An event's place in the log. If the engine rejects it, the reject names this place."""

    source_partition: int
    source_offset: int


class Waiting(Struct, kw_only=True, forbid_unknown_fields=True):
    """The query of a POST."""

    timeout_ms: Annotated[int, Meta(ge=1, le=30_000, description="How long to wait.")] = 2_000


class ItemQuery(Waiting, kw_only=True):
    """The query of a GET."""

    account_id: Id
    item_id: Id
    presentment: Ordinal = 1


_ANY = "invalid", "unauthorized", "too_many", "unavailable", "timeout"
_WITH_BODY = *_ANY, "slow_body", "too_large", "not_json"


def openapi(version: str) -> dict[str, Any]:
    kinds = DebitRequest, OtherEvent, Answer, Accepted, Problem
    (request, other, answer, accepted, problem), schemas = msgspec.json.schema_components(
        kinds, ref_template="#/components/schemas/{name}"
    )
    for kind in (DebitRequest, Posting, ItemClosed, AccountUpdate):
        allow_nulls(schemas[kind.__name__])
    schemas["DebitRequest"]["required"].remove("type")

    def operation(
        name: str, summary: str, query: type[Waiting], good: dict[str, Any], *errors: str
    ) -> dict[str, Any]:
        bad = {str(STATUSES[one][0]): _json(problem, STATUSES[one][1]) for one in errors}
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

    decide = operation(
        "decide",
        "Decide an item. A retry gets the first answer.",
        Waiting,
        {"200": _json(answer, "The item's first answer.")},
        *(*_WITH_BODY, "rejected", "answer_gone"),
    )
    look_up = operation(
        "lookUp",
        "Give an item's standing decision.",
        ItemQuery,
        {"200": _json(answer, "Its highest revision.")},
        *(*_ANY, "not_found"),
    )
    send = operation(
        "sendEvent",
        "Send a posting, a closure or an account's attributes.",
        Waiting,
        {"202": _json(accepted, "The log has it.")},
        *(*_WITH_BODY, "forbidden"),
    )
    decide["requestBody"] = _json(request, "A debit request.") | {"required": True}
    send["requestBody"] = _json(other, "One event.") | {"required": True}
    return {
        "openapi": "3.1.0",
        "info": {"title": "paynopay", "version": version},
        "security": [{"token": []}, {"certificate": []}],
        "paths": {"/v1/decisions": {"post": decide, "get": look_up}, "/v1/events": {"post": send}},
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
