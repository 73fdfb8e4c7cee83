"""Scopes, limits, economics and wording, in worked examples."""

import pytest

from tests.bank import POLICY, causes, chance, posting, request, run, told_the_chance, verdicts

SCOPED = (
    POLICY
    + """
limits.max_overdraft_minor = 100
[[scope]]
id = "firms"
segment = "firm"
fallback = "return"
limits.max_overdraft_minor = 900
[[scope]]
id = "cheques-from-april"
item_type = "cheque"
from = 2025-04-01
limits.max_overdraft_minor = 500
[[scope]]
id = "yen"
currency = "JPY"
limits.max_overdraft_minor = 70_000
economics.wrong_return_cost_minor = 800
[[scope]]
id = "dinars"
currency = "KWD"
limits.max_overdraft_minor = 1_500
economics.wrong_return_cost_minor = 1_000
[[fee]]
id = "euro-fee"
on = "pay"
amount_minor = 3
"""
)
FIRM = {"attributes": {"segment": "firm"}}
APRIL = "2025-04-01T00:00:00Z"


@pytest.mark.parametrize(
    ("fields", "limit", "fallback"),
    [
        ({}, "EUR 1.00", "pay"),
        (FIRM, "EUR 9.00", "return"),
        (FIRM | {"item_type": "cheque", "time": "2025-03-31T23:59:59Z"}, "EUR 9.00", "return"),
        (FIRM | {"item_type": "cheque", "time": APRIL}, "EUR 5.00", "return"),
        (FIRM | {"currency": "JPY"}, "JPY 70,000", "pay"),
        ({"currency": "KWD"}, "KWD 1.500", "pay"),
    ],
)
def test_the_later_scope_wins_setting_by_setting_within_one_currency(fields, limit, fallback):
    events = [request("a", amount, 0, account=str(amount)) | fields for amount in (1, 10**6)]
    small, large = run(events, SCOPED).decisions
    assert small.action == fallback
    assert large.reasons[0] == f"Paying would pass the overdraft limit of {limit}."
    assert bool(small.fees) == (not fields)


def test_a_model_scores_its_own_currency_alone_and_an_account_keeps_its_first(tmp_path):
    events = [request("a", 1, 0, currency="JPY", attributes=chance(0.9)), request("b", 1, 0)]
    outcome = run(events, told_the_chance(tmp_path, SCOPED))
    assert outcome.decisions[0].fallback_cause == "other_currency"
    assert causes(outcome) == ["currency"]


def test_a_limit_can_be_a_share_of_monthly_income():
    policy = POLICY + 'limits.max_overdraft_minor = "0.29 * features.monthly_income_minor"'
    for amount, verdict in ((29_00, ("pay", "fallback")), (29_01, ("return", "limit"))):
        events = [posting("pay", 100_00, 0, day=-20), request("a", amount, 0)]
        assert verdicts(run(events, policy)) == [verdict]


@pytest.mark.parametrize("attributes", [{}, {"limit": "high"}, {"limit": True}])
@pytest.mark.parametrize(
    "limit", ["attributes.limit", "1.0 / 0.0", "features.monthly_income_minor"]
)
def test_a_limit_with_no_value_is_never_lifted_and_never_bounces_a_covered_item(limit, attributes):
    policy = POLICY + f'[limits]\nmax_overdraft_minor = "{limit}"\nif_unknown_minor = 10'
    events = [request("a", n, 5, account=str(n), attributes=attributes) for n in (5, 15, 16)]
    outcome = run(events, policy)
    assert verdicts(outcome) == [("pay", "funds"), ("pay", "fallback"), ("return", "limit")]
    assert "could not be worked out" in outcome.decisions[-1].reasons[-1]


@pytest.mark.parametrize("written", [200, 200.0])
def test_an_attribute_means_the_same_written_as_200_or_200_0(written):
    policy = POLICY + 'limits.max_overdraft_minor = "attributes.salary * 0.5"'
    events = [
        request("a", n, 0, account=str(n), attributes={"salary": written}) for n in (100, 101)
    ]
    assert verdicts(run(events, policy)) == [("pay", "fallback"), ("return", "limit")]


def test_a_cut_off_pays_from_its_chance_whatever_the_values(tmp_path):
    bundle = told_the_chance(tmp_path, POLICY + '[economics]\nmethod = "cutoff"\ncutoff = 0.6')
    events = [request("a", 900_00, 0, account=str(p), attributes=chance(p)) for p in (0.6, 0.5999)]
    outcome = run(events, bundle)
    assert verdicts(outcome) == [("pay", "model"), ("return", "model")]
    assert outcome.decisions[0].expected_pay_minor < outcome.decisions[0].expected_return_minor


def test_the_benefit_matrix_counts_a_monthly_fee_on_every_item_but_charges_it_once(tmp_path):
    fees = [
        ("ca", "pay", "item", 20_00),
        ("cd", "pay", "month", 8_00),
        ("cr", "return", "item", 30_00),
    ]
    policy = POLICY + 'economics.method = "benefit_matrix"\n'
    for fee in fees:
        policy += '[[fee]]\nid = "{}"\non = "{}"\nper = "{}"\namount_minor = {}\n'.format(*fee)
    events = [request(item, 100_00, 0, attributes=chance(0.9)) for item in "ab"]
    decisions = run(events, told_the_chance(tmp_path, policy)).decisions
    # 0.9 × 2800 − 0.1 × (10000 + 0.04 × 2000), and 0.9 × (3000 − 2800)
    assert {(d.expected_pay_minor, d.expected_return_minor) for d in decisions} == {(1512, 180)}
    assert [decision.total_fees_minor for decision in decisions] == [28_00, 20_00]


def test_a_rule_sees_the_item_features_attributes_probability_and_both_values(tmp_path):
    when = (
        "scored && probability == 0.5 && expected_pay_minor == -2979"
        " && expected_return_minor == -250"
        " && added_overdraft_minor == 10000 && overdraft_after_minor == 10001"
        " && features.shortfall_minor == 10001.0 && !has(features.monthly_income_minor)"
        ' && attributes.tier == "gold" && item_type == "direct_debit"'
    )
    policy = f"currency = 'EUR'\n[[rule]]\nid = 'all'\naction = 'pay'\nwhen = '{when}'"
    event = request("a", 100_00, -1, attributes=chance(0.5, tier="gold"))
    assert verdicts(run([event], told_the_chance(tmp_path, policy))) == [("pay", "all")]
    assert run([event], policy).decisions[0].fallback_cause == "no_model"


WORDED = """
currency = "EUR"
limits.max_overdraft_minor = 50_00
[[scope]]
id = "ach"
item_type = "ach"
return_codes.insufficient_funds = "R01"
wording.returned = "Faltam {deposit}."
[[fee]]
id = "bounce"
on = "return"
item_type = "cheque"
amount_minor = 7_00
[[rule]]
id = "secret-fraud-watch"
when = "has(attributes.watch)"
action = "return"
mandatory = true
"""
SHORT = (
    "We could not pay EUR 100.00, because your balance did not cover it."
    " A deposit of EUR 90.01 would have covered it."
)


@pytest.mark.parametrize(
    ("fields", "code", "message"),
    [
        ({}, "AM04", SHORT),
        ({"item_type": "cheque"}, "AM04", f"{SHORT} The charge for this is EUR 7.00."),
        ({"item_type": "ach"}, "R01", "Faltam EUR 90.01."),
        ({"attributes": {"watch": 1}}, "MS03", "We could not pay EUR 100.00. Please contact us."),
    ],
)
def test_a_return_has_its_scheme_s_code_and_words_that_give_nothing_away(fields, code, message):
    earlier = request("earlier", 20_01, 30_00)
    returned = run([earlier, request("a", 100_00, 30_00) | fields], WORDED).decisions[1]
    assert (returned.return_code, returned.customer_message) == (code, message)


def test_the_deposit_is_the_smallest_that_covers_the_item():
    def decided(deposit):
        events = [request("earlier", 20_01, 30_00), request("a", 100_00, 30_00 + deposit)]
        return run(events, WORDED).decisions[1]

    deposit = decided(0).deposit_to_cover_minor
    assert (decided(deposit - 1).action, decided(deposit).action) == ("return", "pay")
