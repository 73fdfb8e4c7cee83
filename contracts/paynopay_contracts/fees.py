"""A policy's fees and caps.

A fee costs a flat `amount_minor`, or has a price that depends on the item. A new kind of price is a
subclass of `Price` and a field of `Fee`, both in this file: see docs/internals/extending.md.
"""

from abc import abstractmethod
from decimal import ROUND_HALF_UP, Decimal
from typing import Annotated, Literal, NamedTuple, Self, get_args

from pydantic import Field, model_validator

from paynopay_contracts.policy_types import Minor, Name, Names, Selected, Share, Table

MAX_FEE_MINOR = 10**9

ROLLING_YEAR_DAYS, ROLLING_MONTH_DAYS = 365, 30
# For how long an account remembers its fees: a cap's period, and the latest that a request can be.
FEE_HISTORY_DAYS = 405

FeeMinor = Annotated[int, Field(ge=0, le=MAX_FEE_MINOR)]


class PricedItem(NamedTuple):
    """What a price may depend on."""

    amount_minor: int
    overdraft_minor: int  # that this item adds, less any part that is in doubt


class Price(Table):
    """A way to work out a fee from its item. Every kind has a floor and a ceiling."""

    min_minor: FeeMinor = Field(0, description="The floor, before tax.")
    max_minor: FeeMinor = Field(MAX_FEE_MINOR, description="The ceiling, before tax.")

    @abstractmethod
    def unbounded_minor(self, item: PricedItem) -> int:
        """Work out the fee before its floor, ceiling, waivers, caps and tax."""

    def minor(self, item: PricedItem) -> int:
        return min(max(self.unbounded_minor(item), self.min_minor), self.max_minor)

    @model_validator(mode="after")
    def _floor_is_below_ceiling(self) -> Self:
        if self.min_minor > self.max_minor:
            raise ValueError("`min_minor` is above `max_minor`: swap them")
        return self


class Percentage(Price):
    """A share of the item, or of the overdraft that it adds. Halves are rounded up."""

    rate: Share = Field(description="0.02 for 2%.")
    of: Literal["item", "overdraft"]

    def unbounded_minor(self, item: PricedItem) -> int:
        base_minor = item.amount_minor if self.of == "item" else item.overdraft_minor
        return int((base_minor * Decimal(repr(self.rate))).to_integral_value(ROUND_HALF_UP))


class Fee(Selected):
    """Charged only on an item that the balance does not cover."""

    id: Name
    on: Literal["pay", "return"]

    # What it costs: exactly one of these.
    amount_minor: FeeMinor | None = Field(None, description="A flat amount, before tax.")
    percentage: Percentage | None = None

    per: Literal["item", "month"] = "item"
    tax_rate: Share = 0.0
    de_minimis_minor: Minor = Field(0, description="No fee on an overdraft up to this.")
    first_presentment_only: bool = False
    needs_opt_in: Name | None = Field(None, description="An attribute that must be true.")
    grace_business_days: int = Field(
        0, ge=0, le=20, description="Waive it if the account is back in credit after this many."
    )

    @property
    def prices(self) -> dict[str, Price]:
        """Its price under that kind's key, or nothing if it is flat."""
        return {key: value for key, value in self if isinstance(value, Price)}

    @model_validator(mode="after")
    def _has_one_price(self) -> Self:
        if len(self.prices) + (self.amount_minor is not None) != 1:
            fields = Fee.model_fields.items()
            kinds = [
                k
                for k, field in fields
                if {*get_args(field.annotation)} & {*Price.__subclasses__()}
            ]
            raise ValueError(f"give it one price: `{'` or `'.join(['amount_minor', *kinds])}`")
        return self


class Cap(Selected):
    """The most that an account is charged in a period, before tax."""

    id: Name
    per: Literal["day", "month", "year", "12_months"] = Field(
        description="A calendar day, month or year; or any 365 days in a row."
    )
    max_minor: Minor | None = None
    max_count: int | None = Field(None, ge=0, le=10**9)
    fees: Names | None = Field(None, description="The ids of the fees that count. All by default.")
