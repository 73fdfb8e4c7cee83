"""A bank's policy, as written in `policy.toml`."""

from datetime import time
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field

from paynopay_contracts.decisions import Action
from paynopay_contracts.fees import Cap, Fee
from paynopay_contracts.limits import Limits
from paynopay_contracts.money import MAX_MINOR
from paynopay_contracts.policy_types import (
    Currency,
    Day,
    Minor,
    Name,
    Names,
    Selected,
    Sentence,
    Share,
    Source,
    Table,
    TimeOfDay,
)

RESERVATION_DAYS, LONGEST_RESERVATION_DAYS = 10, 365

ReviewDefault = Literal["pay", "return", "model"]


class Economics(Table):
    method: Literal["expected_value", "cutoff", "benefit_matrix"] = "expected_value"
    interest_rate: Share = Field(0.18, description="Earned on an overdraft, a year.")
    funding_rate: Share = Field(0.03, description="What the money costs the bank, a year.")
    expected_days: float = Field(10, ge=0, le=3650, description="How long an overdraft lasts.")
    loss_given_default: Share = Field(0.6, description="The share lost, when it is not cured.")
    total_loss_days: int | None = Field(
        None,
        ge=1,
        le=3650,
        description="Let that share grow, by the same factor for each day that the account has"
        " been overdrawn, until after this many it is the whole.",
    )
    wrong_return_cost_minor: Minor = Field(500, description="The cost of returning a good item.")
    cutoff: Share = Field(0.95, description="For `cutoff`: pay from this chance of cure.")
    uncollected_fee_cost: Share = Field(
        0.04, description="For `benefit_matrix`: the share of an unpaid fee that the bank loses."
    )


class Review(Table):
    probability_from: Share | None = Field(None, description="Review from this chance of cure…")
    probability_below: Share | None = Field(None, description="…up to this one.")
    values_within_minor: Minor | None = Field(
        None, description="Review when the two expected values are this close."
    )
    cut_off: TimeOfDay = Field(time(16), description="The deadline is the next, on a business day.")
    extra_business_days: int = Field(0, ge=0, le=20, description="Move it on by this many.")
    default: ReviewDefault = Field("return", description="What happens at the deadline.")


class Explore(Table):
    """Pay a few of the model's returns, free of charge, to learn how such items end."""

    share: Share = Field(0, description="The chance that such an item is paid. Off at 0.")
    max_amount_minor: Minor = Field(0, description="No larger item is paid for this reason.")


class ReturnCodes(Table):
    insufficient_funds: Name = "AM04"
    other: Name = Field("MS03", description="When a mandatory rule returns an item.")


class Wording(Table):
    """What a customer may be told. {amount}, {deposit} and {fees} are filled in."""

    paid: Sentence = "We paid {amount} from your account."
    paid_overdrawn: Sentence = (
        "We paid {amount}, although your balance did not cover it."
        " A deposit of {deposit} would have covered it."
    )
    returned: Sentence = (
        "We could not pay {amount}, because your balance did not cover it."
        " A deposit of {deposit} would have covered it."
    )
    refused: Sentence = "We could not pay {amount}. Please contact us."
    in_review: Sentence = "We are looking at a payment of {amount} from your account."
    fees: Sentence = "The charge for this is {fees}."
    pending_fees: Sentence = "A charge of {fees} may follow."


class Settings(Table):
    """What a scope can change."""

    fallback: Literal["pay", "return"] = Field("return", description="When no model can speak.")
    otherwise: Literal["model", "pay", "return"] = Field(
        "model", description="For an uncovered item, within the limit, that no rule decides."
    )
    reservation_days: int = Field(
        RESERVATION_DAYS,
        ge=1,
        le=LONGEST_RESERVATION_DAYS,
        description="A reservation that nothing settles lapses after this many.",
    )
    limits: Limits = Limits()
    economics: Economics = Economics()
    review: Review = Review()
    explore: Explore = Explore()
    return_codes: ReturnCodes = ReturnCodes()
    wording: Wording = Wording()


class Scope(Settings, Selected):
    """Changes the settings that it names. Where scopes overlap, the later in the file wins."""

    id: Name


class Rule(Selected):
    id: Name
    when: Source = Field(description="A condition in CEL.")
    action: Literal["pay", "return", "review", "waive"]
    mandatory: bool = Field(False, description="Ranks above funds and limits.")
    reason: Sentence | None = Field(None, description="For staff, in place of the condition.")
    return_code: Name | None = Field(None, description="For `return`.")
    default: ReviewDefault | None = Field(None, description="For `review`.")
    fees: Names | None = Field(None, description="For `waive`: the ids. All by default.")


class Calendar(Table):
    time_zone: str = Field("UTC", description="An IANA name. Days begin and end in this zone.")
    holidays: list[str] = Field([], description="`TARGET`, or countries such as `PT` or `GB-SCT`.")
    extra_days: list[Day] = Field([], description="Further days that are not business days.")


class Clearing(Table):
    """The order in which `clear` decides one account's debits."""

    first: list[Names] = Field(
        [],
        max_length=100,
        description="Ranks, the highest first. A debit takes the first with a phrase that is in its"
        " originator's name or id, or in its description. The other debits come last.",
    )
    order: Literal["received", "smallest_first"] = Field("received", description="Within a rank.")


class Expected(Table):
    action: Action
    decided_by: str | None = None
    limit_cell: str | None = None
    sweep_minor: int | None = None
    fees: dict[str, int] | None = Field(None, description="Every fee charged, by id, before tax.")
    total_fees_minor: int | None = None
    pending_fees: dict[str, int] | None = Field(None, description="Every fee that waits, likewise.")
    expected_pay_minor: int | None = None
    expected_return_minor: int | None = None
    return_code: str | None = None
    deposit_to_cover_minor: int | None = None
    customer_message: str | None = None
    deadline: AwareDatetime | None = None


class Example(Table):
    """An item and the decision that it must get."""

    name: Sentence
    account: Name | None = Field(None, description="Examples on one account follow each other.")
    time: AwareDatetime | None = None
    item_type: Name = "direct_debit"
    amount_minor: int = Field(gt=0, le=MAX_MINOR)
    available_minor: int = Field(ge=-MAX_MINOR, le=MAX_MINOR)
    linked_minor: Minor = 0
    currency: Currency | None = None
    presentment: int = Field(1, ge=1, le=1_000_000)
    force_pay: bool = False
    hold: bool = False
    attributes: dict[str, bool | int | float | str] = Field({})
    features: dict[str, float] = Field({}, description="The rest are those of a new account.")
    probability: Share | None = Field(None, description="What the model says, if it speaks.")
    expect: Expected


class Policy(Settings):
    format_version: Literal[1] = 1
    currency: Currency
    min_history_days: int = Field(
        30, ge=0, le=365, description="The model speaks only after this many."
    )
    late_posting_seconds: int = Field(
        300, ge=0, le=7 * 86_400, description="How long a pending fee waits for late postings."
    )
    write_off_days: int = Field(
        120,
        ge=1,
        le=365,
        description="For backtests of a log with no write-off: the days overdrawn before one.",
    )
    attribute_max_age_days: dict[str, Annotated[int, Field(ge=1, le=36_500)]] = Field(
        {}, description="By attribute. A value older than this counts as missing."
    )
    use_attributes: list[Annotated[str, Field(min_length=1)]] = Field(
        [], description="The attributes that `train` may make inputs of the model. No other is."
    )
    adverse_action: dict[str, Sentence] = Field(
        {}, description="By a driver's code: what to tell a customer whose item the model returns."
    )
    publish_features: bool = Field(
        True, description="False leaves the named features out of decisions, to make them smaller."
    )
    calendar: Calendar = Calendar()
    clearing: Clearing = Clearing()
    scope: list[Scope] = Field([])
    fee: list[Fee] = Field([])
    cap: list[Cap] = Field([])
    rule: list[Rule] = Field([])
    example: list[Example] = Field([])
