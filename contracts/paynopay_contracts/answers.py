"""The short answer to a request, which is published before its decision is committed."""

import re
from collections.abc import Callable
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from paynopay_contracts.charges import Charge
from paynopay_contracts.decisions import (
    Action,
    Decision,
    Fee,
    FromTheRequest,
    IfAHold,
    IfAnIncrement,
    IfHalted,
    OpenReview,
    PendingFees,
    Reject,
    RejectCause,
    RequestIds,
    Sweep,
)
from paynopay_contracts.events import Id, Ordinal

Parsed = TypeVar("Parsed")

_IfRejected = Meta(description="Only if the request was rejected.")
# No JSON parser reads past a fault, so a rejected message is only scanned: for its brackets, its
# strings, and its members that hold a string or a number. A string that is left open is one too.
_STRING = rb'"(?:[^"\\]|\\.)*+"?'
_TOKEN = re.compile(
    rb"[][{}]|(?P<name>%b)(?:\s*+:\s*+(?P<value>%b|[-+.\w]+))?" % (_STRING, _STRING), re.DOTALL
)
_parse_id, _parse_ordinal = msgspec.json.Decoder(Id).decode, msgspec.json.Decoder(Ordinal).decode


class Answer(Struct, kw_only=True, gc=False):
    """What a bank needs in order to act. Each field is that of the decision or the reject."""

    format_version: Literal[1] = 1
    decision_id: str | None = None
    account_id: Annotated[str | None, Meta(description="Null if it could not be read.")]
    item_id: Annotated[str | None, Meta(description="Null if it could not be read.")]
    presentment: int
    revision: int = 1
    action: Action | Literal["reject"]
    return_code: str | None = None
    currency: str | None = None
    fees: list[Fee] = []
    total_fees_minor: int = 0
    customer_message: str | None = None
    review: Annotated[OpenReview | UnsetType, Meta(description="Only on a review.")] = UNSET
    cause: Annotated[RejectCause | UnsetType, _IfRejected] = UNSET
    detail: Annotated[str | UnsetType, _IfRejected] = UNSET
    halted: IfHalted = UNSET
    source_partition: int
    source_offset: int
    traceparent: FromTheRequest = UNSET
    reference: FromTheRequest = UNSET
    hold: IfAHold = UNSET
    increment: IfAnIncrement = UNSET
    pending_fees: PendingFees = UNSET
    sweep_minor: Sweep = UNSET
    dry_run: Annotated[
        Literal[True] | UnsetType, Meta(description="Only on a dry run, which has no decision.")
    ] = UNSET

    @property
    def subject(self) -> tuple[object, ...]:
        """What it answers in its partition: an event has one answer, and may also end reviews."""
        if self.revision == 1:
            return (self.source_offset,)
        return self.source_offset, self.account_id, self.item_id, self.presentment


def answer_of(output: Decision | Charge | Reject) -> Answer | None:
    """Shorten a decision or a rejected request. No other output has an answer."""
    if isinstance(output, Decision):
        return answer_to_item(output)
    return _answer_to_reject(output) if isinstance(output, Reject) else None


def answer_to_item(decision: Decision) -> Answer:
    return Answer(
        decision_id=decision.decision_id,
        account_id=decision.account_id,
        item_id=decision.item_id,
        presentment=decision.presentment,
        revision=decision.revision,
        action=decision.action,
        return_code=decision.return_code,
        currency=decision.currency,
        fees=decision.fees,
        total_fees_minor=decision.total_fees_minor,
        customer_message=decision.customer_message,
        review=decision.review or UNSET,
        halted=decision.halted,
        source_partition=decision.source_partition,
        source_offset=decision.source_offset,
        traceparent=decision.traceparent,
        reference=decision.reference,
        hold=decision.hold,
        increment=decision.increment,
        pending_fees=decision.pending_fees,
        sweep_minor=decision.sweep_minor,
    )


def request_ids(data: bytes) -> RequestIds | None:
    """Find the ids in a message that is meant as a request, however broken the rest of it is."""
    members = _members(data)
    if _if_valid(_parse_id, members.get(b'"type"', b"")) != "debit_request":
        return None
    return RequestIds(
        _if_valid(_parse_id, members.get(b'"account_id"', b"")),
        _if_valid(_parse_id, members.get(b'"item_id"', b"")),
        _if_valid(_parse_ordinal, members.get(b'"presentment"', b"")) or 1,
        _if_valid(_parse_ordinal, members.get(b'"increment"', b"")) or UNSET,
    )


def _members(data: bytes) -> dict[bytes, bytes]:
    depth, members = 0, {}
    for token in _TOKEN.finditer(data):
        if token["value"] and depth == 1:
            members[token["name"]] = token["value"]
        depth += (token[0] in b"[{") - (token[0] in b"]}")
        if not depth and members:
            break
    return members


def _answer_to_reject(reject: Reject) -> Answer | None:
    data = reject.event_base64 or (reject.event or "").encode()
    if not (ids := reject.request or request_ids(data)):
        return None
    return refusal(reject, ids, dry_run=_members(data).get(b'"dry_run"') == b"true")


def refusal(reject: Reject, ids: RequestIds, *, dry_run: bool) -> Answer:
    return Answer(
        account_id=ids.account_id,
        item_id=ids.item_id,
        presentment=ids.presentment,
        increment=ids.increment,
        action="reject",
        cause=reject.cause,
        detail=reject.detail,
        source_partition=reject.source_partition,
        source_offset=reject.source_offset,
        dry_run=dry_run or UNSET,
    )


def _if_valid(parse: Callable[[bytes], Parsed], data: bytes) -> Parsed | None:
    try:
        return parse(data)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None


parse_answer = msgspec.json.Decoder(Answer).decode
