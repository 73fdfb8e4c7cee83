"""An account's limit is the largest item that the engine would pay."""

import csv
from datetime import timedelta

import pytest

from paynopay_contracts.events import Inquiry
from paynopay_contracts.money import MAX_MINOR
from paynopay_engine.bundle.files import load_rules_only
from paynopay_engine.core import Lineup, PartitionState, account_limits
from tests.bank import (
    POLICY,
    START,
    event,
    paynopay,
    posting,
    request,
    run,
    stored_and_loaded,
    untidy_events,
    update,
    with_model,
    write_events,
)

UP_TO_500 = POLICY + "limits.max_overdraft_minor = 500_00\n"


def rule(when, action="return", more=""):
    return f'[[rule]]\nid = "r"\nwhen = "{when}"\naction = "{action}"\n{more}'


def limit_after(events, policy, day=0):
    (reply,) = run([*events, event("inquiry", day)], policy).replies
    return reply.limit and (reply.limit.spendable_minor, reply.limit.overdraft_limit_minor)


@pytest.mark.parametrize(
    ("policy", "balance", "wanted"),
    [
        (UP_TO_500, 100_00, (600_00, 500_00)),
        (UP_TO_500, -120_00, (380_00, 500_00)),
        (UP_TO_500, -600_00, (0, 0)),
        ('currency = "EUR"', 100_00, (100_00, 0)),
        (POLICY, 0, (MAX_MINOR, MAX_MINOR)),
        (UP_TO_500 + rule("amount_minor > 12345"), 100_00, (123_45, 23_45)),
        (UP_TO_500 + rule("amount_minor > 12345", "review"), 100_00, (123_45, 23_45)),
        (UP_TO_500 + rule("amount_minor < 30000"), 100_00, (600_00, 500_00)),
        (POLICY + rule("amount_minor < 20000 || amount_minor > 90000"), 0, (900_00, 900_00)),
        (UP_TO_500 + rule("amount_minor > 777", more="mandatory = true"), 100_00, (7_77, 0)),
    ],
)
def test_the_limit_follows_the_policy(policy, balance, wanted):
    assert limit_after([posting("p", 1, balance)], policy) == wanted


def test_reservations_count_until_they_lapse():
    events = [request("a", 300_00, 100_00)]
    assert limit_after(events, UP_TO_500) == (300_00, 500_00)
    assert limit_after(events, UP_TO_500, day=11) == (600_00, 500_00)


def test_an_account_with_no_balance_has_no_limit():
    assert limit_after([update(a=1)], UP_TO_500) is limit_after([], UP_TO_500) is None


def test_under_a_model_the_limit_is_paid_and_a_cent_more_is_not_and_nothing_changes(tmp_path):
    fee = '[[fee]]\nid = "f"\non = "pay"\namount_minor = 30\n'
    policy = f'currency = "EUR"\nmin_history_days = 0\neconomics.wrong_return_cost_minor = 5\n{fee}'
    bundle, state = with_model(tmp_path, policy, {"shortfall_minor": -0.002}, 2.0), PartitionState()
    run(untidy_events(3, 600, accounts=25), bundle, state=state)
    before, at = state.stored(state.accounts), START + timedelta(days=200)
    found = account_limits(
        Lineup(bundle), state, [Inquiry(account_id=one, time=at) for one in before]
    )
    assert state.stored(state.accounts) == before
    lending = [one for one in found if one and one.overdraft_limit_minor]
    assert len(lending) >= 5
    for one in lending:
        for more, action in enumerate(["pay", "return"]):
            item = request("new", one.spendable_minor + more, None, 200, account=one.account_id)
            assert (
                run([item], bundle, state=stored_and_loaded(state)).decisions[-1].action == action
            )


def test_the_file_has_each_account_with_a_balance(tmp_path):
    events = [posting("p", 1, n, account=f"A{n:04}") for n in range(1_100)] + [update(a=1), b"{"]
    (policy := tmp_path / "policy.toml").write_text(UP_TO_500)
    log = write_events(tmp_path / "log", events)
    said = paynopay("limits", log, "-o", tmp_path / "limits.csv", "--policy", policy).stderr
    rows = list(csv.DictReader((tmp_path / "limits.csv").read_text().splitlines()))
    assert [int(row["spendable_minor"]) for row in rows] == list(range(500_00, 511_00))
    assert {row["bundle_id"] for row in rows} == {load_rules_only(policy).id}
    assert "Left out 1 " in said
    assert "line 1102: rejected" in said
