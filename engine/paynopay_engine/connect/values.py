"""Values as expressions see them. CEL has no decimals: one is a double if that keeps its digits.

A value that is not what it should be raises ValueError, here and in the rest of the mapping.
"""

import re
from base64 import b64decode
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Context, Decimal, Inexact, InvalidOperation, Overflow
from uuid import UUID

from paynopay_engine.diagnostics.mistakes import shortened

Number = int | float | str

EXACT = Context(prec=100, traps=[Inexact, InvalidOperation, Overflow])

_CEL_INTEGERS = range(-(2**63), 2**63)
_DECIMAL_TEXT = re.compile(r" *+[+-]?(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d{1,4})? *+", re.ASCII)
_DOUBLE_DIGITS = 15


def shown(value: object) -> str:
    return "null" if value is None else shortened((str if type(value) is Decimal else repr)(value))


def as_number(exact: Decimal) -> Number:
    """Give a decimal as an expression sees it: a whole number, a double, or else its digits."""
    if not exact.is_finite():
        return str(exact)
    if _fits_a_double(text := str(exact)):
        return float(text) if "." in text else int(text)
    if exact.as_tuple().exponent == 0 and int(exact) in _CEL_INTEGERS:
        return int(exact)
    double = float(exact)
    return double if Decimal(repr(double)) == exact and abs(double) < 2**53 else str(exact)


def from_digits(text: str) -> Number:
    """Read a JSON number that has a point or an exponent."""
    if _fits_a_double(text):
        return float(text)
    return as_number(Decimal(text)) if _DECIMAL_TEXT.fullmatch(text) else text


def _fits_a_double(text: str) -> bool:
    return len(text) <= _DOUBLE_DIGITS and "e" not in text and "E" not in text


def unscaled(digits: bytes | str, scale: int) -> Decimal:
    """Read a whole number in two's complement, or in Base64 of that, and move its point."""
    content = b64decode(digits, validate=True) if isinstance(digits, str) else digits
    return Decimal(f"{int.from_bytes(content, signed=True)}e{-scale}")


def as_decimal(value: object) -> Decimal:
    """Give the decimal that a number, its text, or Debezium's `{scale, value}` stands for."""
    if type(value) is str and _DECIMAL_TEXT.fullmatch(value):
        return Decimal(value)
    if type(value) is Decimal:
        return value
    if type(value) in (float, int):
        return Decimal(repr(value))
    match value:
        case {"scale": int(scale), "value": str() | bytes() as digits}:
            return unscaled(digits, scale)
        case str() if re.fullmatch(r"([A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]{2}", value):
            raise ValueError(
                f"{shown(value)} is not a number. If it is a decimal in Base64, give its scale,"
                " like decimal(value.amount, 2)"
            )
    raise ValueError(f"{shown(value)} is not a number, like -1234.50")


def is_number(value: object) -> bool:
    with suppress(ValueError):
        return as_decimal(value).is_finite()
    return False


def as_whole(value: object) -> int:
    if type(value) is int:
        return value
    exact = as_decimal(value)
    if not exact.is_finite() or exact.adjusted() > 18 or exact != exact.to_integral_value():
        raise ValueError(f"{shown(value)} is not a whole number that fits 64 bits")
    return int(exact)


def plain(value: object) -> object:
    """Replace whatever CEL would refuse, as one such member would fail every expression."""
    match value:
        case str() | float() | None:
            return value
        case dict():
            return {name: one if type(one) is str else plain(one) for name, one in value.items()}
        case int():
            return value if value in _CEL_INTEGERS else str(value)
        case list() | tuple():
            return list(map(plain, value))
        case Decimal():
            return as_number(value)
        case date() | time():
            return value.isoformat()
        case UUID() | timedelta():
            return str(value)
    return value
