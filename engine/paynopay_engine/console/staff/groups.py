"""Roles and limits by the groups in which a sign-in proxy places its users."""

from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.money import to_minor
from paynopay_contracts.policy_types import Table
from paynopay_engine.console.staff.users import Role, User
from paynopay_engine.diagnostics.toml import parsed, read_text, validated


class Group(Table):
    name: Annotated[str, Field(min_length=1)]
    role: Role
    limits: dict[str, Annotated[float, Field(gt=0)]] = Field({}, description="In major units.")

    @field_validator("name")
    @classmethod
    def _fits_the_header(cls, name: str) -> str:
        if "," in name or name != name.strip():
            raise ValueError("a proxy lists groups between commas: use no comma or outer space")
        return name

    @model_validator(mode="after")
    def _limits_suit_the_role(self) -> Self:
        try:
            has_limits = bool(self.limits_minor)
        except PaynopayError as error:
            raise ValueError(str(error)) from None
        if self.role == "officer" and not has_limits:
            raise ValueError("an officer needs limits, such as limits = { EUR = 5000 }")
        if self.role == "viewer" and has_limits:
            raise ValueError("a viewer decides nothing, so takes no limits")
        return self

    @property
    def limits_minor(self) -> dict[str, int]:
        return {code: to_minor(Decimal(repr(major)), code) for code, major in self.limits.items()}


class Groups(Table):
    group: Annotated[list[Group], Field(min_length=1)]

    @classmethod
    def read(cls, path: Path) -> Self:
        with parsed(read_text(path), path) as document:
            return validated(cls, document)

    def user(self, name: str, member_of: Iterable[str]) -> User | None:
        """Give someone the highest limit, in each currency, of the groups that they are in."""
        names = set(member_of)
        theirs = [group for group in self.group if group.name in names]
        limits: dict[str, int] = {}
        for group in theirs:
            limits |= {c: max(most, limits.get(c, 0)) for c, most in group.limits_minor.items()}
        return User(name, "officer" if limits else "viewer", limits) if theirs else None
