"""What an item's page says of the account's income, from the features of a real decision."""

from datetime import date

import pytest

from paynopay_engine.console.wording import main_features
from tests.bank import START, posting, request, run


def facts(credits, today):
    events = [
        posting(f"p{number}", minor, 0, (day - START.date()).days)
        for number, (day, minor) in enumerate(sorted(credits))
    ]
    asked = request("i", 1_00, 0, (today - START.date()).days)
    (decision,) = run([*events, asked]).decisions
    return dict(main_features(decision.feature_values(), "EUR"))


def salaries(day, months=range(3, 9)):
    return [(date(2025, month, day), 2_000_00) for month in months]


@pytest.mark.parametrize(
    ("credits", "today", "estimate"),
    [
        # September's pay came early, on 28 August.
        ([*salaries(1), (date(2025, 8, 28), 2_000_00)], 2, "about 30 days after the request"),
        # A transfer of over half the pay is not the pay.
        ([*salaries(25), (date(2025, 9, 1), 1_200_00)], 2, "about 23 days after the request"),
        ([*salaries(25), (date(2025, 9, 22), 2_000_00)], 23, "about 32 days after the request"),
        (salaries(25), 25, "around the request's day"),
        (salaries(10), 15, "the last one seems not to have come"),
        ([(date(2025, n, n * 11 % 28 + 1), 900_00) for n in range(3, 9)], 5, "no regular payday"),
    ],
)
def test_the_next_income_is_estimated_from_the_usual_payday(credits, today, estimate):
    assert facts(credits, date(2025, 9, today))["Next main income, estimated"] == estimate


def test_the_average_that_recent_income_is_compared_with_is_shown():
    credits = [*salaries(25, range(3, 6)), *((date(2025, n, 25), 1_000_00) for n in range(6, 9))]
    assert facts(credits, date(2025, 9, 2))["Income a month, over 12 months"] == "EUR 1,500.00"
