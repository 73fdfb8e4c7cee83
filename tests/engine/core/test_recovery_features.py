"""Features that compare a shortfall with how the account has come back before."""

import json

import pytest

from tests.bank import posting, request, run


def features(credits, shortfall, day="2025-07-10"):
    """Each credit is spent the next noon, which leaves a balance of 50."""
    events = [posting("opening", 0, 50, "2025-01-01T09:00:00Z")]
    for paid, spent, amount in credits:
        events.append(posting(f"in-{paid}", amount, amount + 50, f"2025-{paid}T09:00:00Z"))
        events.append(posting(f"out-{paid}", -amount, 50, f"2025-{spent}T12:00:00Z"))
    events.append(request("i", shortfall + 50, 50, f"{day}T09:00:00Z"))
    return json.loads(bytes(run(events).decisions[0].features))


SALARY = [(f"0{m}-15", f"0{m}-16", 1_000 if m % 3 else 400) for m in range(1, 7)]


@pytest.mark.parametrize(("shortfall", "share"), [(400, 1), (401, 4 / 6), (1_001, 0)])
def test_a_shortfall_is_set_against_each_months_credit_and_swing(shortfall, share):
    found = features(SALARY, shortfall)
    assert found["credit_covers_share"] == found["swing_covers_share"] == pytest.approx(share)


@pytest.mark.parametrize(
    ("day", "wait"), [("2025-07-10", 5), ("2025-07-15", 0), ("2025-07-16", 30)]
)
def test_payday_ignores_a_month_that_brought_only_interest(day, wait):
    found = features([*SALARY[:5], ("06-28", "06-29", 3)], 100, day)
    assert (found["days_to_payday"], found["payday_spread_days"]) == (wait, 0)


def test_a_payday_around_the_turn_of_the_month_is_not_taken_for_the_middle():
    days = [("01-31", "02-01"), ("03-01", "03-02"), ("04-30", "05-01"), ("06-02", "06-03")]
    found = features([(*pair, 1_000) for pair in days], 100)
    assert found["days_to_payday"] in (21, 22)
    assert found["payday_spread_days"] < 2


def test_an_account_without_income_has_no_payday():
    found = features([], 100)
    assert found["days_to_payday"] is found["shortfall_to_range_30d"] is None
