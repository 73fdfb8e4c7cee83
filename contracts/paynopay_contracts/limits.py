"""Overdraft limits: as a policy sets them, and as they come out for one account."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct
from pydantic import ConfigDict, Field

from paynopay_contracts.policy_types import Minor, Name, Source, Table

MAX_AXES, MAX_CELLS = 4, 200


class Band(Table):
    """The numbers from one up to, and without, another. Either end may be open."""

    from_: float | None = Field(None, alias="from", ge=-1e15, le=1e15)
    below: float | None = Field(None, ge=-1e15, le=1e15)


class Cell(Table):
    """Any other key is an axis: a band, a value, some values, or "*" for those that no cell lists.

    A cell spans each axis that it leaves out.
    """

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Band | bool | str | list[str]]

    id: Name
    limit_minor: Minor | Source = Field(description="A number, or an expression in CEL.")


class Matrix(Table):
    """A table of limits. Every account must fall in just one of its cells."""

    by: dict[Name, Name] = Field(
        max_length=MAX_AXES,
        description="Each axis, with what it reads: `features.NAME` or `attributes.NAME`.",
    )
    cells: list[Cell] = Field(min_length=1, max_length=MAX_CELLS)


class Limits(Table):
    max_overdraft_minor: Minor | Source | None = Field(
        None,
        description="Return an item when its amount less the balance used is more than this:"
        " a number, or an expression in CEL.",
    )
    matrix: Matrix | None = Field(None, description="In place of `max_overdraft_minor`.")
    if_unknown_minor: Minor = Field(0, description="The limit when its expression has no value.")

    @property
    def setting(self) -> Matrix | int | str | None:
        return self.matrix or self.max_overdraft_minor


class AccountLimit(Struct, kw_only=True, gc=False):
    """What the engine would pay from an account, as its next item."""

    account_id: str
    currency: str
    time: datetime
    item_type: str
    balance_used_minor: Annotated[int, Meta(description="Its newest, less what is reserved.")]
    spendable_minor: Annotated[int, Meta(description="The largest item that would be paid.")]
    overdraft_limit_minor: Annotated[
        int, Meta(description="The overdraft that this item would leave, or 0 if it adds none.")
    ]
    bundle_id: str
