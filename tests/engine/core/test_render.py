"""Compiled code writes figures and works out tax. Python's own arithmetic is the reference."""

from decimal import ROUND_HALF_UP, Decimal

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from paynopay_contracts.money import EXPONENTS, format_money
from paynopay_engine.core._kernels.decide import hundredths
from paynopay_engine.core._kernels.fees import rate_digits, tax_minor
from paynopay_engine.core._kernels.render import Blank
from paynopay_engine.core.render.blanks import blank, fill, split_at_blanks
from tests.bank import POLICY, request, run

NO_FEATURES = np.empty((0, 1), np.float32)


@given(st.integers(-(2**62), 2**62) | st.integers(-2_000, 2_000), st.sampled_from(list(EXPONENTS)))
def test_money_is_written_as_everywhere_else(minor, currency):
    money = blank(Blank.MONEY, 0, EXPONENTS[currency])
    template = split_at_blanks(f"{currency} {money}|{blank(Blank.FIGURE)}".encode())
    (filled,) = fill([template], np.array([[minor]]), np.zeros((1, 1), int), [], NO_FEATURES)
    assert filled.decode() == f"{format_money(minor, currency)}|{minor}"


def test_every_chance_is_rounded_as_python_rounds_it():
    near_halves = (n / 10**6 for n in range(0, 10**6 + 1, 50))
    for chance in [*near_halves, 1e-6, 1e-300, 0.999999]:
        assert f"{hundredths(chance * 100) / 100:.2f}%" == f"{chance:.2%}"


@given(st.integers(0, 10**9), st.floats(0, 1) | st.decimals(0, 1, places=3).map(float))
@example(10, 0.15)  # as a float this is just under a half
@example(10**9, 0.9999999999999999)
def test_tax_is_exact_and_fits_in_64_bits(minor, rate):
    exact = (minor * Decimal(repr(rate))).to_integral_value(ROUND_HALF_UP)
    with np.errstate(over="raise"):
        assert tax_minor(np.int64(minor), np.array(rate_digits(rate))) == exact


def test_text_from_events_and_policies_stays_text():
    odd = 'a"\\\n{amount}%s\x00é]'
    rule = "[[rule]]\nid = 'r'\nwhen = 'true'\naction = 'pay'\nreason = 'Say \"{fees}\" \\'\n"
    (decision,) = run([request(odd, 5, 0, account=odd, item_type=odd)], POLICY + rule).decisions
    assert (decision.account_id, decision.item_id, decision.item_type) == (odd, odd, odd)
    assert decision.reasons[0].endswith('Say "{fees}" \\')
