"""Requests that carry no balance, as those of many clearing feeds do."""

import pytest

from paynopay_engine.core import PartitionState, Request, observe, read_record
from tests.bank import (
    NOW,
    balances,
    by_account,
    event,
    line,
    posting,
    request,
    rules_only,
    run,
    untidy_events,
    verdicts,
    with_model,
)

TARIFF = """
currency = "EUR"
[limits]
max_overdraft_minor = 500_00
[[fee]]
id = "paid-item"
on = "pay"
amount_minor = 10_00
[[fee]]
id = "unpaid-item"
on = "return"
amount_minor = 20_00
"""


def bare(item, amount, day=0, **fields):
    return request(item, amount, None, day, **fields)


def mandatory(when, action):
    return f'[[rule]]\nid = "r"\nmandatory = true\nwhen = "{when}"\naction = "{action}"\n'


def test_it_meets_the_newest_posting_less_what_is_reserved():
    late = posting("late", 5_00, 40_00, day=-1)
    absent = {key: value for key, value in bare("b", 60_00).items() if value is not None}
    outcome = run([posting("p", 60_00, 100_00), late, bare("a", 60_00), absent], TARIFF)
    assert balances(outcome) == [100_00, 40_00]
    assert verdicts(outcome) == [("pay", "funds"), ("return", "fallback")]
    assert not outcome.decisions[1].balance_unknown


def test_another_requests_balance_counts_if_it_is_the_newest():
    events = [posting("p", 100_00, 100_00), request("a", 1_00, 30_00, 1), bare("b", 50_00, 2)]
    second = run(events, TARIFF).decisions[1]
    assert (second.balance_used_minor, second.feature_values()["balance_minor"]) == (29_00, 30_00)


def test_it_does_not_make_the_balance_look_newer_than_it_is():
    events = [posting("p", 1_00, 1_00), bare("a", 9_00, 2, balance_seq=99)]
    events += [posting("q", 99_00, 100_00, day=1), bare("b", 9_00, 2)]
    assert balances(run(events, TARIFF)) == [1_00, 100_00]


def test_it_is_not_charged_for_what_may_be_its_own_posting():
    events = [posting("p", 100_00, 100_00), posting("q", -80_00, 20_00), bare("a", 80_00, 0.1)]
    (decision,) = run(events, TARIFF).decisions
    assert (decision.in_doubt_minor, decision.total_fees_minor) == (80_00, 0)


@pytest.mark.parametrize("fallback", ["pay", "return"])
def test_with_none_known_the_fallback_decides_and_charges_nothing(fallback):
    (decision,) = run([bare("a", 500_00)], f'fallback = "{fallback}"\n{TARIFF}').decisions
    assert (decision.action, decision.decided_by) == (fallback, "fallback")
    assert (decision.fallback_cause, decision.balance_unknown) == ("no_balance", True)
    assert (decision.fees, decision.added_overdraft_minor) == ([], 0)
    assert decision.reasons[0].startswith("The balance is not known")
    assert "EUR 0.00" not in " ".join(decision.reasons)
    features = decision.feature_values()
    assert (features["balance_minor"], features["shortfall_minor"]) == (None, None)


def test_with_none_known_the_limit_holds_as_if_the_balance_were_zero():
    events = [bare("a", 1_000_000_00), bare("b", 300_00), bare("c", 200_01), bare("d", 200_00)]
    outcome = run(events, 'fallback = "pay"\n' + TARIFF)
    assert verdicts(outcome) == [("return", "limit"), ("pay", "fallback")] * 2
    first = outcome.decisions[0]
    assert (first.balance_unknown, first.fees, first.return_code) == (True, [], "MS03")


@pytest.mark.parametrize("no_review", [False, True])
def test_with_none_known_the_limit_also_holds_a_reviews_default(no_review):
    events = [bare("a", 500_01, no_review=no_review), event("clock", 9, item_id="a")]
    policy = TARIFF + mandatory("true", "review") + 'default = "pay"\n'
    assert run(events, policy).decisions[-1].action == "return"


def test_a_model_is_not_trusted_with_a_balance_that_is_not_known(tmp_path):
    sure = with_model(tmp_path, "min_history_days = 0\n" + TARIFF, {"amount_minor": 0.0}, 9.0)
    (decision,) = run([bare("a", 1_00)], sure).decisions
    assert (decision.action, decision.probability) == ("return", None)


def test_what_needs_no_balance_still_comes_first():
    events = [bare("a", 1_00, force_pay=True), bare("b", 1_00, item_type="tax")]
    outcome = run(events, TARIFF + mandatory("item_type == 'tax'", "pay"))
    assert verdicts(outcome) == [("pay", "force_pay"), ("pay", "r")]


@pytest.mark.parametrize("when", ["balance_used_minor < 1", "overdraft_after_minor < 1"])
def test_a_rule_never_reads_an_unknown_balance_as_zero(when):
    (decision,) = run([bare("a", 1_00)], TARIFF + mandatory(when, "pay")).decisions
    assert (decision.action, decision.fallback_cause) == ("return", "no_balance")
    assert any("Rule r could not be applied" in reason for reason in decision.reasons)


def test_a_review_ends_on_whatever_is_known_by_then():
    asking = [bare("a", 50_00), bare("a", 50_00, account="B")]
    deadlines = [event("clock", 9, account, item_id="a") for account in "AB"]
    policy = TARIFF + mandatory("true", "review") + 'default = "return"\n'
    outcome = run([*asking, posting("p", 10_00, 10_00), *deadlines], policy)
    known, unknown = outcome.decisions[2:]
    assert (known.balance_used_minor, known.total_fees_minor) == (10_00, 0)
    assert [fee.amount_minor for fee in known.pending_fees] == [20_00]  # postings may yet come
    assert (unknown.action, unknown.balance_unknown, unknown.fees) == ("return", True, [])


def half_bare(seed):
    events = untidy_events(seed, 600)
    for one in events[::2]:
        if isinstance(one, dict) and one.get("type") == "debit_request":
            one.pop("available_minor", None)
    return events


@pytest.mark.parametrize("seed", range(3))
def test_batches_are_invisible(seed):
    whole, singly = (run(half_bare(seed), TARIFF, size).decisions for size in (1_000, 1))
    assert by_account(whole) == by_account(singly)


def test_training_sees_the_balance_that_service_did():
    events, policy, state = half_bare(0), rules_only(TARIFF).policy, PartitionState()
    served = {one.source_offset: one.feature_values() for one in run(events, TARIFF).decisions}
    compared = 0
    for offset, one in enumerate(events):
        record = read_record(offset, NOW, line(one))
        for _, seen in observe([record], policy.calendar, ["EUR"], state):
            if isinstance(seen, Request) and served[offset]:
                compared += seen.debit.available_minor is None
                met = None if seen.balance_unknown else seen.balance_minor
                assert served[offset]["balance_minor"] == met
    assert compared > 10
