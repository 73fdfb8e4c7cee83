"""Numbers as people write them, as plain digits with a point."""

from functools import partial

import polars as pl

from paynopay_training.data.tables.survey import Survey

_LOOKALIKES = {"−": "-", "–": "-", "\u00a0": " ", "\u202f": " ", "\u2009": " ", "\u2019": "'"}
_SIGNS = {"EUR": "€", "GBP": "£", "JPY": "¥", "CNY": "¥", "INR": "₹", "CZK": "Kč", "PLN": "zł"}
_SIGNS |= dict.fromkeys(("USD", "CAD", "AUD", "NZD", "SGD", "HKD", "MXN"), "[$]")


def currency_signs(currency: str) -> str:
    """A pattern for what may stand beside an amount in this currency, and in no other."""
    return f"{currency}|{_SIGNS.get(currency, currency)}"


def plain_number(cell: pl.Expr, point: str, signs: str = "[$€£¥]") -> pl.Expr:
    """Such as `-1234.50`, or null. `signs` is a pattern for the currency signs to pass over."""
    cell = cell.str.replace_many(_LOOKALIKES)
    cell = cell.str.replace(f"^([-+(]?)(?:{signs}) ?| ?(?:{signs})([-)]?)$", "${1}${2}")
    # Ledgers also write a negative as (20.00), 20.00- or 20.00 DR.
    cell = cell.str.replace(r"^\((.+)\)$|^(.+?)(?:-| ?D[Rr])$", "-${1}${2}")
    cell = cell.str.replace(r"^([0-9].*?) ?C[Rr]$", "${1}")
    marks = "[, ']" if point == "." else "[. ']"
    # Groups of two are lakhs and crores.
    whole = (
        f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:(?:{marks}[0-9]{{3}})*|(?:,[0-9]{{2}})+){marks}[0-9]{{3}})"
    )
    form = f"^[+-]?(?:{whole}(?:[{point}][0-9]+)?|[{point}][0-9]+)(?:[eE][+-]?[0-9]{{1,3}})?$"
    digits = cell.str.replace_all(f"{marks}|^[+]", "").str.replace(",", ".", literal=True)
    return pl.when(cell.str.contains(form)).then(digits)


def number_survey(signs: str = "[$€£¥]") -> Survey:
    """Its verdict is the decimal mark."""
    return Survey(
        {point: partial(plain_number, point=point, signs=signs) for point in ".,"},
        "may hold decimals or thousands, and the other values do not settle it. Set"
        ' table.decimal_mark to "." or ","',
    )
