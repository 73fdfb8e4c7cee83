"""Numbers as people write them, as plain digits with a point."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import polars as pl

from paynopay_training.data.tables.currencies import ANY_SIGN
from paynopay_training.data.tables.survey import Survey

_LOOKALIKES = {"−": "-", "–": "-", "\u00a0": " ", "\u202f": " ", "\u2009": " ", "\u2019": "'"}
# After a number. Single letters and a plus count only on money: `24H` and `3+` may be codes.
_CREDIT, _DEBIT = "C[Rr]", "D[Rr]"
_MONEY_CREDIT, _MONEY_DEBIT = "(?i:cr\\.?|[ch])", "(?i:d[rb]\\.?|[ds])"


def _without_currency(cell: pl.Expr, signs: str) -> pl.Expr:
    cell = cell.str.replace_many(_LOOKALIKES)
    return cell.str.replace(f"^([-+(]?) ?(?:{signs}) ?| ?(?:{signs})([-)]?)$", "${1}${2}")


def plain_number(cell: pl.Expr, point: str, signs: str | None = None) -> pl.Expr:
    """Such as `-1234.50`, or null. For money, `signs` is a pattern for its currency's signs."""
    credit, debit = (f"{_MONEY_CREDIT}|[+]", _MONEY_DEBIT) if signs else (_CREDIT, _DEBIT)
    signs = signs or ANY_SIGN
    cell = _without_currency(cell, signs)
    # Ledgers also write a negative as (20.00), 20.00- or 20.00 DR.
    after = f"([0-9].*?) ?(?:{signs})? ?"
    cell = cell.str.replace(rf"^\((.+)\)$|^(.+?)-$|^{after}(?:{debit})$", "-${1}${2}${3}")
    cell = cell.str.replace(f"^{after}(?:{credit})$", "${1}")
    marks = "[, ']" if point == "." else "[. ']"
    # Groups of two are lakhs and crores.
    whole = (
        f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:(?:{marks}[0-9]{{3}})*|(?:,[0-9]{{2}})+){marks}[0-9]{{3}})"
    )
    form = f"^[+-]?(?:{whole}(?:[{point}][0-9]+)?|[{point}][0-9]+)(?:[eE][+-]?[0-9]{{1,3}})?$"
    digits = cell.str.replace_all(f"{marks}|^[+]", "").str.replace(",", ".", literal=True)
    return pl.when(cell.str.contains(form)).then(digits)


def is_marked_as_credit(cell: pl.Expr, signs: str | None = None) -> pl.Expr:
    mark = _MONEY_CREDIT if signs else _CREDIT
    cell = _without_currency(cell, signs or ANY_SIGN)
    return cell.str.contains(f"[0-9] ?(?:{signs or ANY_SIGN})? ?(?:{mark})$")


@dataclass
class Marks:
    """How a column's numbers show which way they go. Zeros need not."""

    credits: bool = False  # some are marked as such
    negatives: bool = False
    unmarked: bool = False

    def add(self, cells: pl.Series, signs: str | None = None) -> None:
        cell = pl.col("cell")
        number = pl.coalesce(plain_number(cell, point, signs) for point in ".,")
        seen = pl.LazyFrame({"cell": cells.unique()}).filter(number.str.contains("[1-9]"))
        credit, negative = is_marked_as_credit(cell, signs), number.str.starts_with("-")
        found = seen.select(a=credit.any(), b=negative.any(), c=(~credit & ~negative).any())
        credits, negatives, unmarked = found.collect().row(0)
        self.credits |= credits
        self.negatives |= negatives
        self.unmarked |= unmarked

    @property
    def unmarked_are(self) -> Literal["credits", "debits"] | None:
        """What a number with no mark is: the other kind, unless both kinds are marked."""
        if not self.credits:
            return "credits"
        return None if self.negatives else "debits"


def number_survey(signs: str | None = None) -> Survey:
    """Its verdict is the decimal mark."""
    return Survey(
        {point: partial(plain_number, point=point, signs=signs) for point in ".,"},
        "may hold decimals or thousands, and the other values do not settle it. Set"
        ' table.decimal_mark to "." or ","',
    )
