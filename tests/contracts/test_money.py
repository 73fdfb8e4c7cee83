from decimal import Decimal

import pytest

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.money import format_money, to_minor


@pytest.mark.parametrize(
    ("minor", "currency", "text"),
    [
        (-5, "EUR", "EUR -0.05"),
        (1234567, "JPY", "JPY 1,234,567"),
        (1234567, "KWD", "KWD 1,234.567"),
    ],
)
def test_amounts_follow_their_currency_s_decimals(minor, currency, text):
    assert format_money(minor, currency) == text
    assert to_minor(Decimal(text[4:].replace(",", "")), currency) == minor


@pytest.mark.parametrize(
    ("major", "currency"), [("0.001", "EUR"), ("1.5", "JPY"), ("NaN", "EUR"), ("1", "EURO")]
)
def test_money_is_refused_rather_than_rounded(major, currency):
    with pytest.raises(PaynopayError):
        to_minor(Decimal(major), currency)
