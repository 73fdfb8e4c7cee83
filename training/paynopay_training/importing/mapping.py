"""What an extract's columns and codes mean: a TOML file, or a preset's name."""

import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal, Self
from zoneinfo import available_timezones

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.money import EXPONENTS
from paynopay_training.tables.layout import TableLayout
from paynopay_training.tables.values import MAX_TEXT

Name = Annotated[str, Field(min_length=1, max_length=MAX_TEXT)]
Codes = Annotated[list[str], Field(min_length=1)]


def plain_codes(codes: list[str]) -> list[str]:
    """Codes are compared without regard to case or the spaces around them."""
    return [code.strip().lower() for code in codes]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class Columns(_Section):
    account_id: Name
    date: Name
    amount: Name
    balance: Name
    posting_id: Name | None = None
    currency: Name | None = None
    category: Name | None = None
    item_type: Name | None = None


class Direction(_Section):
    """For amounts without a sign: the column whose code says which way the money went."""

    column: Name
    credit: Codes
    debit: Codes

    @model_validator(mode="after")
    def _goes_one_way(self) -> Self:
        if both := set(plain_codes(self.credit)) & set(plain_codes(self.debit)):
            raise ValueError(f"{min(both)!r} is both a credit and a debit: keep one")
        return self


class Naming(_Section):
    """Gives `name` to the rows in which every column of `when` holds one of its codes."""

    name: Name
    when: dict[Name, Codes] = Field(min_length=1)


class ExtractMapping(_Section):
    format_version: Literal[1] = 1
    currency: str
    time_zone: str = "UTC"
    balance_tolerance_minor: int = Field(default=0, ge=0)
    default_item_type: Name = "debit"
    table: TableLayout = TableLayout()
    columns: Columns
    direction: Direction | None = None
    category: list[Naming] = []
    item_type: list[Naming] = []

    @field_validator("currency")
    @classmethod
    def _names_a_currency(cls, currency: str) -> str:
        if currency not in EXPONENTS:
            raise ValueError("use an ISO 4217 currency code, such as EUR or USD")
        return currency

    @field_validator("time_zone")
    @classmethod
    def _names_a_zone(cls, time_zone: str) -> str:
        if time_zone not in available_timezones():
            raise ValueError("use an IANA time zone, such as UTC or Europe/Lisbon")
        return time_zone

    @property
    def columns_used(self) -> list[str]:
        return [
            *self.columns.model_dump(exclude_none=True).values(),
            *([self.direction.column] if self.direction else []),
            *(column for naming in self.category + self.item_type for column in naming.when),
        ]


def load_mapping(name: str) -> ExtractMapping:
    """Read the preset of this name, or else the file."""
    folder = files(__package__) / "presets"
    presets = {entry.name.removesuffix(".toml"): entry for entry in folder.iterdir()}
    if name not in presets and not Path(name).exists():
        raise PaynopayError(
            f"the mapping {name!r} is neither a file nor a preset ({', '.join(sorted(presets))})"
        )
    try:
        source = presets.get(name, Path(name)).read_text(encoding="utf-8-sig")
        return ExtractMapping.model_validate(tomllib.loads(source))
    except UnicodeDecodeError:
        raise PaynopayError(f"{name} is not UTF-8 text: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise PaynopayError(f"{name} is not valid TOML: {error}") from None
    except ValidationError as error:
        raise PaynopayError(f"{name}: {'; '.join(_faults(error))}") from None


def _faults(error: ValidationError) -> list[str]:
    faults = []
    for fault in error.errors():
        steps = (f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in fault["loc"])
        place, cause = "".join(steps).removeprefix("."), fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            faults.append(f"{place} is not a setting: correct its spelling or remove it")
        elif fault["type"] == "missing":
            faults.append(f"{place} is missing: add it")
        elif isinstance(fault["input"], dict):
            faults.append(f"{place}: {cause}")
        else:
            faults.append(f"{place} is {fault['input']!r}: {cause}")
    return faults
