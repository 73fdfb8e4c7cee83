"""What becomes of a decision's pending fees: each is charged or waived, once."""

from datetime import datetime
from hashlib import sha256
from typing import Annotated, Literal

import msgspec
from msgspec import UNSET, Meta, Struct

from paynopay_contracts.decisions import Fee, FromTheRequest, IfAnIncrement

# The first is a cause to charge, and the others are causes to waive.
ChargeCause = Literal[
    "overdrawn",
    "late_credit",
    "back_in_credit",
    "cleared_in_credit",
    "not_cleared",
    "same_hold",
    "not_paid",
    "not_returned",
]


class Charge(Struct, kw_only=True, gc=False):
    """The end of those pending fees of a decision that have the same days of grace."""

    format_version: Literal[1] = 1
    charge_id: str
    decision_id: str
    account_id: str
    item_id: str
    presentment: int
    time: datetime
    currency: str
    cause: ChargeCause
    reason: str
    fees: list[Fee]
    total_fees_minor: Annotated[int, Meta(description="To be posted, with tax. 0 if waived.")]
    bundle_id: str
    engine_version: str
    source_partition: int
    source_offset: int
    traceparent: FromTheRequest = UNSET
    reference: FromTheRequest = UNSET
    increment: IfAnIncrement = UNSET


def charge_id(decision_id: str, grace_business_days: int) -> str:
    return sha256(f"{decision_id}:{grace_business_days}".encode()).hexdigest()[:32]


parse_charge = msgspec.json.Decoder(Charge).decode
