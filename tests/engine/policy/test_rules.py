import pytest

from tests.bank import request, run

AMOUNTS = [1, 99, 100, 101, 102, 199, 200, 201, 10**15]


@pytest.mark.parametrize(
    ("when", "holds"),
    [
        ("amount_minor <= 100", lambda n: n <= 100),
        ("amount_minor>100&&amount_minor<200", lambda n: 100 < n < 200),
        ("amount_minor == 100 || (amount_minor == 101)", lambda n: n in (100, 101)),
        ("!(amount_minor != 200)", lambda n: n == 200),
        ("balance_used_minor < -100", lambda n: n > 100),
        (
            "features.amount_minor >= 100.5 && features.amount_minor <= 200.0",
            lambda n: 100 < n <= 200,
        ),
        # These do more than compare, so no value may stand in for another.
        ("amount_minor < 200 && amount_minor % 2 == 0", lambda n: n in (100, 102)),
        ("amount_minor < 100 + 2", lambda n: n < 102),
        ("100 + // a margin (\n amount_minor > 250", lambda n: n > 150),
        ("300 - amount_minor < 100", lambda n: n > 200),
        ("amount_minor < 200 && features.amount_minor > 101.0", lambda n: 101 < n < 200),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_rule_sees_each_amount_for_what_it_is_on_both_sides_of_its_thresholds(when, holds):
    policy = f"currency = 'EUR'\n[[rule]]\nid = 'r'\naction = 'pay'\nwhen = '''{when}'''\n"
    events = [request("i", amount, -amount, account=str(amount)) for amount in AMOUNTS]
    matched = [decision.decided_by == "r" for decision in run(events, policy).decisions]
    assert matched == list(map(holds, AMOUNTS))


def test_an_unknown_feature_is_not_taken_for_one_beyond_the_thresholds():
    rule = "[[rule]]\nid = 'r'\naction = 'pay'\nwhen = 'features.monthly_income_minor > 1.0'\n"
    (decision,) = run([request("i", 1, 0)], "currency = 'EUR'\n" + rule).decisions
    assert (decision.action, decision.fallback_cause) == ("return", "rule_fault")
