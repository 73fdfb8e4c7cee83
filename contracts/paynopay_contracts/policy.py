"""A bank's policy, as written in `policy.toml`."""

from collections import Counter
from datetime import date
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from paynopay_contracts.decisions import BUILT_IN_DECIDERS
from paynopay_contracts.money import EXPONENTS, MAX_MINOR


def _known_currency(code: str) -> str:
    if code not in EXPONENTS:
        raise ValueError(f"{code!r} is not an ISO 4217 currency code, such as EUR or USD")
    return code


Currency = Annotated[str, AfterValidator(_known_currency)]
Minor = Annotated[int, Field(ge=0, le=MAX_MINOR)]
Share = Annotated[float, Field(ge=0, le=1)]
Name = Annotated[str, Field(min_length=1, max_length=64)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Limits(_Table):
    max_overdraft_minor: Minor | None = Field(
        None, description="Return an item when its amount less the balance used is more than this."
    )


class Economics(_Table):
    interest_rate: Share = Field(0.18, description="Earned on an overdraft, a year.")
    funding_rate: Share = Field(0.03, description="What the money costs the bank, a year.")
    expected_days: float = Field(10, ge=0, le=3650, description="How long an overdraft lasts.")
    loss_given_default: Share = 0.6
    wrong_return_cost_minor: Minor = Field(500, description="The cost of returning a good item.")


class Calendar(_Table):
    time_zone: str = Field("UTC", description="An IANA name. Days begin and end in this zone.")
    holidays: list[str] = Field([], description="`TARGET`, or countries such as `PT` or `GB-SCT`.")
    extra_days: list[date] = Field([], description="Further days that are not business days.")


class Fee(_Table):
    """Charged only on an item that the balance does not cover."""

    id: Name
    on: Literal["pay", "return"]
    amount_minor: int = Field(ge=0, le=10**9)


class Rule(_Table):
    id: Name
    when: str = Field(description="A condition in CEL.")
    action: Literal["pay", "return"]
    mandatory: bool = Field(False, description="Ranks above funds and limits.")


class Policy(_Table):
    format_version: Literal[1] = 1
    currency: Currency
    fallback: Literal["pay", "return"] = Field("return", description="When no model can speak.")
    min_history_days: int = Field(30, ge=0, description="The model speaks only after this many.")
    limits: Limits = Limits()
    economics: Economics = Economics()
    calendar: Calendar = Calendar()
    fee: list[Fee] = []
    rule: list[Rule] = []

    @model_validator(mode="after")
    def _ids_are_distinct(self) -> Self:
        for kind, tables in (("fee", self.fee), ("rule", self.rule)):
            for name, uses in Counter(table.id for table in tables).items():
                if uses > 1:
                    raise ValueError(f"{uses} {kind}s have the id {name!r}: give each its own")
        for rule in self.rule:
            if rule.id in BUILT_IN_DECIDERS:
                raise ValueError(f"the rule id {rule.id!r} is one of the engine's own: rename it")
        return self
