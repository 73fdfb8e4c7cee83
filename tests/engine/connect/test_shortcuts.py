"""A shortcut gives what CEL would, errors included."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paynopay_engine.connect.expressions import Expression
from paynopay_engine.connect.values import as_decimal

members = st.sampled_from([None, True, 1, 0, 1.0, -0.0, 0.0, "D", "1", "1.50", "", [1], 10**30])
rows = st.dictionaries(st.sampled_from(["dc", "amt", "other"]), members)
messages = st.lists(rows | st.fixed_dictionaries({"dc": rows, "amt": members}) | members)


def outcome(evaluate, value, read):
    try:
        return read(evaluate({"value": value}))
    except ValueError as error:
        return str(error)


def as_amount(value):
    try:
        return as_decimal(value)
    except ValueError:
        return None if value is None else "no number"


@pytest.mark.parametrize(
    "code",
    [
        "value.dc == 'D'",
        "value.dc == 1 || has(value.other)",
        "value.dc.dc == 'D'",
        "has(value.dc.amt)",
        "string(value.amt)",
        "value.?dc.orValue('C').startsWith('D')",
        "value['dc'] == value . amt",
    ],
)
@given(messages)
def test_a_remembered_result_is_never_that_of_other_inputs(code, values):
    expression = Expression(code)
    for value in values * 2:
        assert outcome(expression.evaluate, value, repr) == outcome(expression._run, value, repr)


@pytest.mark.parametrize(
    "code",
    [
        "-value.amt",
        "value.dc == 'D' ? -value.amt : value.amt",
        "value.dc ? value.other : -value.amt",
        "value.dc == 1 ? 0 : value.dc == 'D' ? -value.amt : value.amt",
        "value.amt // or value.dc == 'D' ? -value.amt : value.amt",
    ],
)
@given(messages)
def test_an_amount_gets_the_sign_that_cel_would_give_it(code, values):
    expression = Expression(code, money=True)
    for value in values:
        quick, slow = (
            outcome(way, value, as_amount) for way in (expression.evaluate, expression._run)
        )
        assert quick == slow


def test_cel_runs_once_for_each_code(monkeypatch):
    runs, run = [], Expression._run
    monkeypatch.setattr(Expression, "_run", lambda *it: runs.append(it) or run(*it))
    signed = Expression("value.dc == 'D' ? -value.amt : value.amt", money=True).evaluate
    amounts = [signed({"value": {"dc": "CD"[number % 2], "amt": number}}) for number in range(50)]
    assert (amounts[-2:], len(runs)) == ([48, -49], 2)
