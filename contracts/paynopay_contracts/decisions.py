"""What the engine publishes: a decision for each item, and a reject for each event it refuses."""

from collections.abc import Iterable
from datetime import datetime
from hashlib import sha256
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

Action = Literal["pay", "return", "review"]
Arm = Literal["champion", "challenger"]
Wait = Literal["late_postings", "clearing", "grace"]

# What `decided_by` says when no rule decided. A rule may not take one of these as its id.
BUILT_IN_DECIDERS = frozenset(
    {"settled", "force_pay", "funds", "limit", "model", "fallback", "override", "deadline"}
)

FallbackCause = Literal[
    "no_model", "other_currency", "short_history", "scoring_fault", "rule_fault", "no_balance"
]
RejectCause = Literal[
    "invalid",
    "wrong_partition",
    "currency",
    "future",
    "too_late",
    "amount_changed",
    "id_reused",
    "account_full",
    "no_open_review",
    "items_open",
    "bundle_unusable",
    "unapproved",
    "internal_error",
]

_FEATURES_SCHEMA = {
    "type": ["object", "null"],
    "additionalProperties": {"type": ["number", "null"]},
}
NO_FEATURES = msgspec.Raw(b"null")
FromTheRequest = Annotated[
    str | msgspec.UnsetType, Meta(description="The request's, if it had one.")
]
IfAHold = Annotated[Literal[True] | msgspec.UnsetType, Meta(description="Only on a hold.")]
IfAnIncrement = Annotated[
    int | msgspec.UnsetType, Meta(description="Only on an increment of a hold: its number.")
]
IfHalted = Annotated[
    Literal[True] | msgspec.UnsetType, Meta(description="Only if it was decided during a halt.")
]


class Trial(Struct, frozen=True, gc=False):
    """A challenger decides for this share of the accounts, and the champion for the rest."""

    champion_id: str
    challenger_id: str
    share: float

    def arm_of(self, account_id: str) -> Arm:
        """A wider share keeps the challenger's accounts, and another challenger draws anew."""
        digest = sha256(f"{self.challenger_id}:{account_id}".encode()).digest()
        return "challenger" if int.from_bytes(digest[:6]) < self.share * 2**48 else "champion"

    def bundle_id_of(self, account_id: str) -> str:
        return self.challenger_id if self.arm_of(account_id) == "challenger" else self.champion_id


class Fee(Struct, frozen=True, gc=False):
    """One fee on one item. The customer pays the amount and the tax."""

    id: str
    amount_minor: int
    tax_rate: float = 0.0
    tax_minor: int = 0
    waived_minor: int = 0
    waiver: Annotated[str | None, Meta(description="Why some or all of it was waived.")] = None
    price: Annotated[
        dict[str, dict[str, Any]] | msgspec.UnsetType,
        Meta(description="As the policy gives it, unless it is a flat amount."),
    ] = msgspec.UNSET


class PendingFee(Fee, frozen=True, kw_only=True):
    """A fee that is quoted, and not to be posted. A charge will say what becomes of it."""

    waits_for: list[Wait]
    until: Annotated[
        datetime,
        Meta(description="The end of its grace, or of a hold's reservation; or its item's time."),
    ]
    late_posting_seconds: Annotated[int, Meta(description="It waits this much past `until`.")]
    grace_business_days: int = 0


PendingFees = Annotated[
    list[PendingFee] | msgspec.UnsetType, Meta(description="Only if a fee waits. Not in the total.")
]

Sweep = Annotated[
    int | msgspec.UnsetType,
    Meta(description="What to move in from savings. Only if the request had `linked_minor`."),
]


class Driver(Struct, frozen=True, gc=False):
    """A group of features that moved the chance of cure from that of a usual item."""

    code: str
    direction: Literal["raises", "lowers"]
    text: str


class OpenReview(Struct, gc=False):
    """What an officer needs. The fees are worked out again when the review ends."""

    deadline: datetime
    default: Literal["pay", "return"]
    fees_if_paid: list[Fee]
    fees_if_returned: list[Fee]
    return_code: str


class Decision(Struct, kw_only=True, gc=False):
    """What becomes of one item, and why. The highest revision stands."""

    format_version: Literal[1] = 1
    decision_id: str
    account_id: str
    item_id: str
    presentment: int
    revision: int = 1
    time: datetime
    item_type: str
    amount_minor: int
    currency: str
    action: Action
    decided_by: str
    fallback_cause: FallbackCause | None = None
    balance_used_minor: int
    balance_unknown: Annotated[
        bool | msgspec.UnsetType,
        Meta(description="No event has given the account's balance, so the figures take it as 0."),
    ] = msgspec.UNSET
    unposted_minor: Annotated[
        int | msgspec.UnsetType,
        Meta(description="How much of the balance used is linked savings and incoming entries."),
    ] = msgspec.UNSET
    in_doubt_minor: Annotated[
        int, Meta(description="Items counted here that the bank's balance may already include.")
    ] = 0
    added_overdraft_minor: int
    limit_cell: Annotated[
        str | msgspec.UnsetType, Meta(description="The cell of the matrix that gave its limit.")
    ] = msgspec.UNSET
    probability: float | None = None
    expected_pay_minor: int | None = None
    expected_return_minor: int | None = None
    drivers: Annotated[
        list[Driver] | msgspec.UnsetType,
        Meta(description="The strongest first. Absent if unscored, or the model gives none."),
    ] = msgspec.UNSET
    explore_chance: Annotated[
        float | msgspec.UnsetType,
        Meta(description="Where the model would return it: the chance that `explore` pays it."),
    ] = msgspec.UNSET
    fees: list[Fee] = []
    total_fees_minor: int = 0
    return_code: str | None = None
    reservation_days: Annotated[
        int | None, Meta(description="How long a payment stays reserved, if nothing settles it.")
    ] = None
    review: OpenReview | None = None
    officer: str | None = None
    recommended_by: Annotated[
        str | msgspec.UnsetType, Meta(description="Whose recommendation the officer approved.")
    ] = msgspec.UNSET
    bound_by_answer: Annotated[
        bool | msgspec.UnsetType,
        Meta(description="An earlier worker's answer overruled this bundle's choice or wording."),
    ] = msgspec.UNSET
    reasons: list[str]
    customer_message: str
    deposit_to_cover_minor: int
    bundle_id: str
    arm: Annotated[Arm | msgspec.UnsetType, Meta(description="Only in a trial.")] = msgspec.UNSET
    trial: Trial | msgspec.UnsetType = msgspec.UNSET
    halted: IfHalted = msgspec.UNSET
    engine_version: Annotated[str | None, Meta(description="Absent from those of 0.1.0.")] = None
    source_partition: int
    source_offset: int
    # Left as JSON: it is most of the message, and most readers never look inside.
    features: Annotated[msgspec.Raw, Meta(extra_json_schema=_FEATURES_SCHEMA)]
    traceparent: FromTheRequest = msgspec.UNSET
    reference: FromTheRequest = msgspec.UNSET
    hold: IfAHold = msgspec.UNSET
    increment: IfAnIncrement = msgspec.UNSET
    pending_fees: PendingFees = msgspec.UNSET
    sweep_minor: Sweep = msgspec.UNSET

    def feature_values(self) -> dict[str, float | None] | None:
        values: dict[str, float | None] | None = msgspec.json.decode(self.features)
        return values


class RequestIds(Struct, gc=False):
    """What names a rejected request. An id that could not be read is null."""

    account_id: str | None
    item_id: str | None
    presentment: int
    increment: IfAnIncrement = msgspec.UNSET


class Reject(Struct, kw_only=True, gc=False):
    """An event that changed nothing. A rejected request gets no decision."""

    format_version: Literal[1] = 1
    cause: RejectCause
    detail: str
    source_partition: int
    source_offset: int
    event: Annotated[str | None, Meta(description="The event's bytes, if they are UTF-8.")] = None
    event_base64: Annotated[bytes | None, Meta(description="Its bytes, if they are not.")] = None
    truncated: Annotated[bool, Meta(description="Only the first 64 KiB are given.")] = False
    request: Annotated[
        RequestIds | msgspec.UnsetType,
        Meta(description="Only on a truncated request, whose ids may lie in the part cut off."),
    ] = msgspec.UNSET


def total_minor(fees: Iterable[Fee]) -> int:
    return sum(fee.amount_minor + fee.tax_minor for fee in fees)


def item_key(item_id: str, presentment: int) -> str:
    """Name an item within its account. Reviews and pending fees are stored under this."""
    return f"{presentment}:{item_id}"


def split_key(key: str) -> tuple[str, int]:
    presentment, _, item_id = key.partition(":")
    return item_id, int(presentment)


def item_digest(account_id: str, item_id: str, presentment: int) -> bytes:
    """Hash an item's ids. Stored accounts know it by this, so a change needs a new state format."""
    # The lengths keep ("ab", "c") apart from ("a", "bc").
    text = f"{len(account_id)}:{account_id}:{len(item_id)}:{item_id}:{presentment}:1"
    return sha256(text.encode()).digest()[:12]


def part_digest(item: bytes, part: int | str) -> bytes:
    """Give the digest of a hold's increment, by its number, or of a release, by its id.

    Its first 64 bits are the hold's, by which an account finds them all. Increment 0 is the hold.
    """
    if not part:
        return item
    text = f"#{part}" if isinstance(part, int) else f":{part}"
    return item[:8] + sha256(item + text.encode()).digest()[:4]


def decision_id(item: bytes, requested_at: float, revision: int) -> str:
    """Make an id from an item's digest. The time keeps apart items that are sent under one id."""
    return sha256(b"%b%d:%d" % (item, requested_at, revision)).hexdigest()[:32]


encode_output = msgspec.json.Encoder().encode
parse_decision = msgspec.json.Decoder(Decision).decode
parse_reject = msgspec.json.Decoder(Reject).decode
