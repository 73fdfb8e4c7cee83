"""The kinds of value and of table that a policy is written in."""

from datetime import date, time
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from paynopay_contracts.money import EXPONENTS, MAX_MINOR


def _known_currency(code: str) -> str:
    if code not in EXPONENTS:
        raise ValueError(f"{code!r} is not an ISO 4217 currency code, such as EUR or USD")
    return code


def _from_iso_text(kind: type[date] | type[time], example: str) -> BeforeValidator:
    def read(value: object) -> object:
        try:
            return kind.fromisoformat(value) if isinstance(value, str) else value
        except ValueError:
            raise ValueError(f"{value!r} is not written like {example}") from None

    return BeforeValidator(read)


def _without_zone(value: time) -> time:
    if value.tzinfo:
        raise ValueError("give the local time alone: its zone is calendar.time_zone")
    return value


Currency = Annotated[str, AfterValidator(_known_currency)]
Minor = Annotated[int, Field(ge=0, le=MAX_MINOR)]
Share = Annotated[float, Field(ge=0, le=1)]
Name = Annotated[str, Field(min_length=1, max_length=64)]
Sentence = Annotated[str, Field(min_length=1, max_length=1_000)]
Source = Annotated[str, Field(min_length=1, max_length=10_000)]
Day = Annotated[date, _from_iso_text(date, "2026-01-31")]
TimeOfDay = Annotated[time, _from_iso_text(time, "15:30"), AfterValidator(_without_zone)]
Names = Annotated[
    list[str],
    Field(min_length=1),
    BeforeValidator(
        lambda value: [value] if isinstance(value, str) else value,
        json_schema_input_type=str | list[str],
    ),
]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Selected(Table):
    """Applies to the items that match every selector given."""

    segment: Names | None = Field(None, description="The account's attribute `segment`.")
    product: Names | None = Field(None, description="The account's attribute `product`.")
    item_type: Names | None = None
    currency: Currency | None = None
    from_: Day | None = Field(None, alias="from", description="The first day of requests.")
    until: Day | None = Field(None, description="The last day of requests.")
