"""The short answer to a request, which is published before its decision is committed."""

from collections.abc import Callable
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from paynopay_contracts.decisions import (
    Action,
    Decision,
    Fee,
    FromTheRequest,
    OpenReview,
    Reject,
    RejectCause,
)
from paynopay_contracts.events import Id, Ordinal

Parsed = TypeVar("Parsed")

_IfRejected = Meta(description="Only if the request was rejected.")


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
    source_partition: int
    source_offset: int
    traceparent: FromTheRequest = UNSET
    reference: FromTheRequest = UNSET

    @property
    def subject(self) -> tuple[object, ...]:
        """What it answers in its partition: an event has one answer, and may also end reviews."""
        if self.revision == 1:
            return (self.source_offset,)
        return self.source_offset, self.account_id, self.item_id, self.presentment


def answer_of(output: Decision | Reject) -> Answer | None:
    """Shorten a decision or a reject. Any rejected event but a request has no answer."""
    return answer_to_item(output) if isinstance(output, Decision) else _answer_to_reject(output)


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
        source_partition=decision.source_partition,
        source_offset=decision.source_offset,
        traceparent=decision.traceparent,
        reference=decision.reference,
    )


class _Rejected(Struct):
    """The ids of a request that may be invalid, each of which is read by itself."""

    type: Literal["debit_request"]
    account_id: msgspec.Raw = msgspec.Raw(b"null")
    item_id: msgspec.Raw = msgspec.Raw(b"null")
    presentment: msgspec.Raw = msgspec.Raw(b"null")


_parse_rejected = msgspec.json.Decoder(_Rejected).decode
_parse_id, _parse_ordinal = msgspec.json.Decoder(Id).decode, msgspec.json.Decoder(Ordinal).decode


def _answer_to_reject(reject: Reject) -> Answer | None:
    if not (request := _if_valid(_parse_rejected, (reject.event or "").encode())):
        return None
    return Answer(
        account_id=_if_valid(_parse_id, request.account_id),
        item_id=_if_valid(_parse_id, request.item_id),
        presentment=_if_valid(_parse_ordinal, request.presentment) or 1,
        action="reject",
        cause=reject.cause,
        detail=reject.detail,
        source_partition=reject.source_partition,
        source_offset=reject.source_offset,
    )


def _if_valid(parse: Callable[[bytes], Parsed], data: bytes | msgspec.Raw) -> Parsed | None:
    try:
        return parse(bytes(data))
    except (msgspec.DecodeError, RecursionError):
        return None


parse_answer = msgspec.json.Decoder(Answer).decode
