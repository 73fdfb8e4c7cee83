"""The input log's events. Unknown fields are ignored, so that producers can add their own."""

import re
from codecs import BOM_UTF8
from collections.abc import Sequence
from datetime import datetime
from itertools import accumulate
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from paynopay_contracts.money import MAX_MINOR
from paynopay_contracts.spellings import as_category

MAX_EVENT_BYTES = 64 * 1024
MAX_DEPTH = 128
MAX_ATTRIBUTES = 1_000
MAX_REASON = 1_000
MAX_REFERENCE = 256
REPEAT_WINDOW_DAYS = 35
USUAL_ITEM_TYPE = "direct_debit"

Id = Annotated[str, Meta(min_length=1, max_length=256)]
Reason = Annotated[str, Meta(max_length=MAX_REASON)]
Time = Annotated[datetime, Meta(tz=True)]
Minor = Annotated[int, Meta(ge=-MAX_MINOR, le=MAX_MINOR)]
CurrencyCode = Annotated[str, Meta(min_length=3, max_length=3)]
BundleId = Annotated[str, Meta(pattern=r"^[0-9a-f]{16}$", max_length=16)]
Ordinal = Annotated[int, Meta(ge=1, le=1_000_000)]
Increment = Annotated[int, Meta(ge=0, le=1_000_000)]
Held = Annotated[
    int, Meta(ge=0, le=MAX_MINOR, description="What `available_minor` has had taken off for holds.")
]
BalanceSeq = Annotated[int, Meta(ge=0, le=2**63 - 1)]
AttributeValue = (
    bool
    | Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
    | Annotated[float, Meta(ge=-1e30, le=1e30)]
    | Annotated[str, Meta(max_length=1_000)]
)
AttributeChanges = Annotated[dict[Id, AttributeValue | None], Meta(max_length=MAX_ATTRIBUTES)]

# W3C Trace Context. Neither id is all zeros, and only a later version than 00 may go on.
_TRACEPARENT = re.compile(
    r"(?!ff|00.{54})[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}"
    r"(?:-[!-~]{0,200})?"
)
NOT_A_FLAG = "`dry_run` must be true or false, with no quotes"


class _Event(Struct, tag_field="type", kw_only=True, omit_defaults=True, gc=False):
    format_version: Literal[1] = 1


class DebitRequest(_Event, tag="debit_request", kw_only=True):
    """The bank asks whether to pay an item.

    `available_minor` is the balance before it. Without one, the account's newest is used.
    """

    account_id: Id
    time: Time
    item_id: Id
    amount_minor: Annotated[int, Meta(gt=0, le=MAX_MINOR)]
    currency: CurrencyCode
    item_type: Id
    available_minor: Minor | None = None
    presentment: Ordinal = 1
    balance_seq: BalanceSeq | None = None
    held_minor: Held = 0
    linked_minor: Annotated[
        int, Meta(ge=0, le=MAX_MINOR, description="Savings that the bank may sweep in.")
    ] = 0
    incoming_minor: Annotated[
        Minor, Meta(description="The sum of entries that are sure, and not yet posted.")
    ] = 0
    hold: bool = False  # an authorisation, whose amount may change before it clears
    increment: Increment = 0  # from 1, it asks for this much more on the hold of its id
    decide_by: Time | None = None
    force_pay: bool = False
    no_review: bool = False  # it cannot wait for one, and takes the default at once
    # The engine rejects any value but a boolean. It cannot be invalid here, since a log from before
    # this field may hold a decided request that has anything under its name.
    dry_run: Annotated[
        Any,
        Meta(description="Only ask, and change nothing.", extra_json_schema={"type": "boolean"}),
    ] = False
    attributes: AttributeChanges | None = None
    # Where the history came from. These change no decision; bundles and reports repeat them.
    synthetic: bool = False
    floor_minor: Minor = 0
    time_zone: Annotated[Any, Meta(description="The IANA name of the bank's. Else ignored.")] = None
    # The caller's own, which each decision repeats. Once read, each is text or None: producers
    # may use these names for other things, and a label is no reason to leave an item undecided.
    traceparent: Annotated[Any, Meta(description="W3C Trace Context. Else ignored.")] = None
    reference: Annotated[
        Any, Meta(description=f"Text of 1 to {MAX_REFERENCE} characters. Else ignored.")
    ] = None

    def __post_init__(self) -> None:
        self.currency = self.currency.upper()
        if self.increment:
            self.hold = self.no_review = True
        if self.dry_run is None:
            self.dry_run = False
        if (parent := self.traceparent) is not None and not (
            isinstance(parent, str) and _TRACEPARENT.fullmatch(parent)
        ):
            self.traceparent = None
        if (reference := self.reference) is not None and not (
            isinstance(reference, str) and 0 < len(reference) <= MAX_REFERENCE
        ):
            self.reference = None


class Posting(_Event, tag="posting", kw_only=True):
    """Money moved: a credit is positive. `available_minor` is the balance after it."""

    account_id: Id
    time: Time
    posting_id: Id
    amount_minor: Minor
    currency: CurrencyCode
    available_minor: Minor
    item_id: Id | None = None
    presentment: Ordinal | None = None
    balance_seq: BalanceSeq | None = None
    category: Annotated[str, Meta(max_length=256)] | None = None
    held_minor: Held = 0
    final: bool = True  # or else it clears only a part of the item that it names

    def __post_init__(self) -> None:
        self.currency = self.currency.upper()
        if self.category:
            self.category = as_category(self.category)

    @property
    def outcome(self) -> Literal["posted", "returned"] | None:
        """What this does to an item. A fee or a refund may name one without settling it."""
        if self.category == "reversal":
            return "returned" if self.amount_minor > 0 else None
        return "posted" if self.amount_minor < 0 and self.category != "fee" else None


class ItemClosed(_Event, tag="item_closed", kw_only=True):
    """The bank will not post this item."""

    account_id: Id
    time: Time
    item_id: Id
    outcome: Literal["returned", "cancelled"]
    presentment: Ordinal = 1
    increment: Increment = 0  # from 1, it closes that alone, and not the whole hold


class HoldReleased(_Event, tag="hold_released", kw_only=True):
    """A hold is lowered by this much, once for each `release_id`."""

    account_id: Id
    time: Time
    item_id: Id
    release_id: Id
    amount_minor: Annotated[int, Meta(gt=0, le=MAX_MINOR)]
    presentment: Ordinal = 1


class AccountUpdate(_Event, tag="account", kw_only=True):
    """Attributes to merge into those held. A null removes one."""

    account_id: Id
    time: Time
    attributes: AttributeChanges


class Inquiry(_Event, tag="inquiry", kw_only=True):
    """The HTTP API asks a worker about an item or, if it names none, for the account's limit.

    This changes nothing.
    """

    account_id: Id
    time: Time
    item_id: Id | None = None
    presentment: Ordinal = 1
    increment: Increment = 0
    item_type: Id = USUAL_ITEM_TYPE  # that the limit is for


class Override(_Event, tag="override", kw_only=True):
    """A person settles an open review. `revision` is the review's."""

    account_id: Id
    time: Time
    item_id: Id
    revision: Ordinal
    action: Literal["pay", "return"]
    presentment: Ordinal = 1
    officer: Id | None = None
    reason: Reason | None = None
    recommended_by: Id | None = None  # whose recommendation the officer approves

    def __post_init__(self) -> None:
        if self.recommended_by and (
            not self.officer or is_same_officer(self.officer, self.recommended_by)
        ):
            raise ValueError("a recommendation is approved by another `officer`, who must be named")


class Recommendation(_Event, tag="recommendation", kw_only=True):
    """An officer proposes how a review should end, for another to approve. It decides nothing."""

    account_id: Id
    time: Time
    item_id: Id
    revision: Ordinal
    action: Literal["pay", "return"]
    officer: Id
    presentment: Ordinal = 1
    reason: Reason | None = None


def is_same_officer(name: str, other: str) -> bool:
    """Compare names as sign-in systems do, to which capitals make no second person."""
    return name.casefold() == other.casefold()


class Clock(_Event, tag="clock", kw_only=True):
    """A review's deadline has passed, or a pending fee's. It does nothing if none is due."""

    account_id: Id
    time: Time
    item_id: Id
    presentment: Ordinal = 1


class Signature(Struct, frozen=True):
    by: Id
    ssh: Annotated[bytes, Meta(description="An SSH signature, without its armour.")]


class Signed(_Event, kw_only=True):
    """An order that needs signatures, once a deployment has named its approvers."""

    time: Time
    by: Id | None = None
    reason: Reason | None = None
    # These two make a copy of it count for nothing, elsewhere or later.
    deployment: Annotated[Id | None, Meta(description="As its first approvers named it.")] = None
    number: Annotated[
        int, Meta(ge=0, le=2**53, description="From 1, among the signed orders of its kind.")
    ] = 0
    signatures: Annotated[list[Signature], Meta(max_length=10)] = []


class Challenger(Struct, frozen=True):
    bundle_id: BundleId
    share: Annotated[float, Meta(gt=0, lt=1, description="Of the accounts.")]


class Activate(Signed, tag="activate", kw_only=True):
    """Sent to every partition: from here on, decide with this bundle."""

    bundle_id: BundleId
    challenger: Challenger | None = None
    previous_bundle_id: BundleId | None = None
    rollback: bool = False


class Approver(Struct, frozen=True):
    name: Id
    key: Annotated[str, Meta(max_length=4_096, description="An SSH public key, with its type.")]


class Approvers(Signed, tag="approvers", kw_only=True):
    """Sent to every partition, and to the halts: from here on, these people sign."""

    keys: Annotated[list[Approver], Meta(min_length=2, max_length=50)]

    def __post_init__(self) -> None:
        if len({one.name.casefold() for one in self.keys}) < 2:
            raise ValueError("two people or more must be named, or nobody could approve")
        if len({one.key for one in self.keys}) < len(self.keys):
            raise ValueError("a key is named twice")


class Started(_Event, tag="started", kw_only=True):
    """A worker started with this bundle. Until the first `activate`, the latest is the live one."""

    time: Time
    bundle_id: BundleId


class Erase(_Event, tag="erase", kw_only=True):
    """Forget an account, unless it has open items. A later event for it opens a new one."""

    account_id: Id
    time: Time
    by: Id | None = None
    reason: Reason | None = None


class Imported(_Event, tag="imported", kw_only=True):
    """Begins a partition whose accounts came from another deployment. It changes no state.

    Those after the first each show readers of the topics an account or an open review.
    """

    time: Time
    export_id: Id
    account_id: Id | None = None
    account: bytes | None = None  # as it is stored, less its attributes
    review: str | None = None  # the decision that opened it


BankEvent = DebitRequest | Posting | ItemClosed | HoldReleased | AccountUpdate
OfficerEvent = Override | Recommendation
ReviewEvent = OfficerEvent | Clock
AccountEvent = BankEvent | ReviewEvent
ReleaseEvent = Activate | Approvers | Started
OperatorEvent = ReleaseEvent | Erase | Imported
Event = AccountEvent | OperatorEvent | Inquiry


class InvalidEventError(ValueError):
    """The bytes are not one valid event."""


_decode = msgspec.json.Decoder(Event).decode
_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
encode_event = msgspec.json.Encoder().encode

_TOO_DEEP = f"the JSON is nested deeper than the limit of {MAX_DEPTH} levels"
_ADVICE = (
    (
        r"Expected `int`, got.*_minor`",
        "write whole minor units, with no point or quotes: 1050 for 10.50",
    ),
    (r"got `int` - at `\$\.\w+_id`", "ids are text, in quotes"),
    (r"datetime|RFC3339", "write a time with its offset, like 2026-01-31T09:00:00Z"),
    (
        r"^Expected `object`|trailing char|truncated",
        "each line or message is one whole JSON object",
    ),
)
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]|\\.)*+"|[][{}]')
_BEYOND_MICROSECONDS = re.compile(rb"(?<=\.\d{6})\d+")
# The zero time of Go and .NET, which they write for none. West of Greenwich it is in year 0.
_ZERO_TIMES = ('"0001-01-0', '"0000-12-3')
_LATER_FIELDS = "hold", "increment", "final", "held_minor", "linked_minor", "incoming_minor"
_DEPTH_STEP = {b"[": 1, b"{": 1, b"]": -1, b"}": -1}


def parse_event(data: bytes) -> Event:
    """Read exactly one event from one message or line."""
    if len(data) > MAX_EVENT_BYTES:
        raise InvalidEventError(f"the event is longer than the limit of {MAX_EVENT_BYTES:,} bytes")
    if not data:
        raise InvalidEventError("the message is empty, or a tombstone")
    try:
        event = _decode_as_meant(data.removeprefix(BOM_UTF8).decode())
    except UnicodeDecodeError as error:
        raise InvalidEventError(f"byte {error.start} is not UTF-8") from None
    except RecursionError:
        raise InvalidEventError(_TOO_DEEP) from None
    except msgspec.DecodeError as error:
        raise InvalidEventError(_with_advice(str(error)[:500])) from None
    # The parser's own limit varies with the call stack, and every reader must judge alike.
    if len(data) > 2 * MAX_DEPTH and _is_too_deep(data):
        raise InvalidEventError(_TOO_DEEP)
    return event


def without_later_fields(data: bytes) -> bytes:
    """Give an event as releases before 0.11 read it, to which these names were a producer's own."""
    try:
        fields = _decode_fields(data.removeprefix(BOM_UTF8))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return data
    return encode_event({name: fields[name] for name in fields if name not in _LATER_FIELDS})


def parse_plain_events(messages: Sequence[bytes]) -> list[Event] | None:
    """Many messages at less cost, or None if any needs `parse_event` to judge it."""
    longest = max(map(len, messages))
    if longest > MAX_EVENT_BYTES or (longest > 2 * MAX_DEPTH and any(map(_may_be_deep, messages))):
        return None
    try:
        texts = list(map(bytes.decode, messages))
        return None if _may_have_odd_times("".join(texts)) else list(map(_decode, texts))
    except (UnicodeDecodeError, RecursionError, msgspec.DecodeError):
        return None


def _decode_as_meant(text: str) -> Event:
    """A null is an absent field, and a time is never rounded into the next second."""
    event: Event
    if not _may_have_odd_times(text):
        try:
            event = _decode(text)
            return event
        except msgspec.ValidationError:
            pass
    fields = {name: bytes(raw) for name, raw in _decode_fields(text).items()}
    if fields.get("decide_by", b"").decode().startswith(_ZERO_TIMES):
        del fields["decide_by"]
    for name in fields.keys() & {"traceparent", "reference"}:
        if not fields[name].startswith(b'"'):  # it may be a number too large to read, like 1e999
            del fields[name]
    for name in fields.keys() & {"time", "decide_by"}:
        fields[name] = _BEYOND_MICROSECONDS.sub(b"", fields[name])
    present = {name: msgspec.Raw(value) for name, value in fields.items() if value != b"null"}
    event = _decode(encode_event(present))
    return event


def _may_have_odd_times(text: str) -> bool:
    return ".999999" in text or _ZERO_TIMES[0] in text or _ZERO_TIMES[1] in text


def _may_be_deep(data: bytes) -> bool:
    return data.count(b"[") + data.count(b"{") > MAX_DEPTH


def _with_advice(cause: str) -> str:
    return next((f"{cause}: {advice}" for sign, advice in _ADVICE if re.search(sign, cause)), cause)


def _is_too_deep(valid_json: bytes) -> bool:
    if not _may_be_deep(valid_json):
        return False
    steps = (_DEPTH_STEP.get(token, 0) for token in _STRING_OR_BRACKET.findall(valid_json))
    return max(accumulate(steps)) > MAX_DEPTH
