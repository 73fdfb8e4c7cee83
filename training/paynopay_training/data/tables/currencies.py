"""What may stand beside an amount to name its currency."""

from contextlib import suppress
from functools import cache

import polars as pl
from babel import Locale, UnknownLocaleError
from babel.core import get_global
from babel.numbers import get_currency_symbol, get_territory_currencies

ANY_SIGN = r"[A-Z]{0,2}\p{Sc}"

_ALSO_WRITTEN = {"INR": ["Rs"], "JPY": ["円"], "CNY": ["元"], "CHF": ["Fr"], "NGN": ["N"]}


@cache
def currency_signs(currency: str) -> str:
    """A pattern for its code, and for its signs at home and in English. A full stop may follow."""
    locales = [Locale("en"), Locale("en", "001")]
    for territory in get_global("territory_currencies"):
        if currency in get_territory_currencies(territory):
            with suppress(UnknownLocaleError):
                locales.append(Locale.parse(f"und_{territory}"))
    signs = {currency, *(get_currency_symbol(currency, locale) for locale in locales)}
    signs = {sign.strip(".\u200e\u200f") for sign in (*signs, *_ALSO_WRITTEN.get(currency, ()))}
    longest_first = sorted(filter(None, signs), key=lambda sign: (-len(sign), sign))
    return rf"(?i:{'|'.join(map(pl.escape_regex, longest_first))})(?:\.\B)?"
