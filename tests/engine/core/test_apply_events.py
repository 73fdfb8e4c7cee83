import pytest

from paynopay_engine.core import Account, PartitionState
from tests.bank import balances, causes, closed, event, posting, request, run, verdicts


def test_a_repeat_is_known_for_35_days_and_changes_nothing():
    first = [request("a", 10, 0), posting("p", -10, -10, item_id="a")]
    again = [first[0], posting("p", -10, -20, day=35, item_id="a")]
    outcome = run([*first, posting("q", 5, -5, day=35), *again, request("b", 1, 99, day=34)])
    assert outcome.repeats == 2
    assert balances(outcome) == [0, -5]


def test_a_copy_of_a_forgotten_request_is_too_late_rather_than_decided_again():
    old = [request("a", 10, 0), posting("p", -10, -10, item_id="a")]
    state = PartitionState()
    outcome = run([*old, posting("q", 5, -5, day=40), *old], state=state)
    assert len(outcome.decisions) == 1
    assert causes(outcome) == ["too_late", "too_late"]
    assert len(Account.read(state.accounts["A"]).items) == 0


def test_a_late_posting_does_not_replace_a_newer_balance():
    events = [posting("new", 1, 500, day=2), posting("old", 1, 7, day=1), request("a", 1, 9)]
    assert balances(run(events)) == [500]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (posting("x", 1, 1, "2099-01-01T00:00:00Z"), "future"),
        (posting("x", 1, 1, "0001-01-01T00:00:00+10:00"), "invalid"),
        (posting("x", 1, 1, day=-36), "too_late"),
        (request("x", 1, 1, currency="USD", account="new"), "currency"),
        (request("a", 11, 0), "amount_changed"),
        (event("override", item_id="a", revision=1, action="return"), "no_open_review"),
        (event("activate", bundle_id="f" * 16), "bundle_unusable"),
        (request("x", 1, 1) | {"format_version": 2}, "invalid"),
    ],
)
def test_a_reject_changes_no_state(bad, cause):
    state = PartitionState()
    run([posting("p", 5, 5), request("a", 10, 5)], state=state)
    state.take_changes()
    before = state.copy_of(state.accounts)
    assert causes(run([bad], state=state)) == [cause]
    assert (state, state.take_changes()) == (before, {})


def test_ids_are_compared_exactly():
    events = [request("a", 60, 100, account=account) for account in ("7", "07", "7 ")]
    outcome = run(events)
    assert balances(outcome) == [100, 100, 100]
    assert len({decision.decision_id for decision in outcome.decisions}) == 3


@pytest.mark.parametrize("ending", ["named", "unnamed", "closed", "never"])
def test_rent_under_one_id_is_decided_or_rejected_every_month_and_never_dropped(ending):
    events = []
    for day in range(0, 360, 30):
        events.append(request("RENT", 800, 900, day))
        if day % 60 == 0 and ending != "never":  # the bank settles those that get a decision
            named = "RENT" if ending == "named" else None
            paid = posting(f"p{day}", -800, 100, day, item_id=named)
            events.append(closed("RENT", day) if ending == "closed" else paid)
    outcome = run(events)
    assert (outcome.repeats, causes(outcome)) == (0, ["id_reused"] * 6)
    assert verdicts(outcome) == [("pay", "funds")] * 6
    assert len({decision.decision_id for decision in outcome.decisions}) == 6


@pytest.mark.parametrize(
    ("before", "day", "result"),
    [
        ([request("a", 10, 0)], 10, "repeat"),
        ([request("a", 10, 0)], 11, "id_reused"),
        ([request("a", 10, 0), closed("a", 3)], 3, "repeat"),
        ([request("a", 10, 0), closed("a", 3)], 4, "id_reused"),
        ([request("a", 10, 0, 2), posting("p", -10, 0, 1, item_id="a")], 2, "repeat"),
        ([request("a", 7, 0), closed("a")], 1, "id_reused"),
        ([posting("p", -10, 0, item_id="a")], 0, "settled"),
        ([posting("p", -1, 0, item_id="a")], 0, "amount_changed"),
        ([posting("p", -10, 0, item_id="a")], 1, "id_reused"),
        ([closed("a")], 0, "settled"),
        ([closed("a")], 36, "id_reused"),
        ([closed("a")], 37, "fallback"),
        # The next month's posting, ahead of its request, does not make that request a repeat.
        (
            [request("a", 10, 0), closed("a"), posting("p", -10, 0, 30, item_id="a")],
            30,
            "id_reused",
        ),
    ],
)
def test_what_becomes_of_a_request_whose_id_is_known(before, day, result):
    outcome = run([*before, request("a", 10, 0, day)])
    last = [d.decided_by for d in outcome.decisions if d.source_offset == len(before)]
    assert [*last, *causes(outcome), *["repeat"] * outcome.repeats] == [result]


def test_a_posting_id_with_another_amount_is_rejected_until_it_leaves_the_window():
    events = [posting("p", 5, 5), posting("p", 7, 12, 1), posting("p", 7, 12, 37)]
    outcome = run([*events, request("a", 1, 0, 36)])
    assert (causes(outcome), outcome.repeats, balances(outcome)) == (["amount_changed"], 0, [12])


HOUR = 1 / 24


@pytest.mark.parametrize(
    ("later", "balance"),
    [
        ([posting("q", -1, 7, HOUR / 60, balance_seq=0)], 7),  # it wrapped
        ([posting("q", -493, 7, 0, balance_seq=0)], 7),  # within a day that has no times
        ([posting("q", -1, 7, 1, balance_seq=8_990)], 7),
        ([posting("q", -493, 7, HOUR / 60, balance_seq=8_990)], 7),
        ([posting("q", -1, 7, 5 * HOUR, balance_seq=8_999)], 500),  # two in the wrong order
        ([posting("q", -1, 7, -3, balance_seq=9_001)], 7),  # backdated
        ([posting("q", -493, 7, -3, balance_seq=90_000)], 7),
        (
            [
                posting("q", -1, 7, HOUR, balance_seq=1),
                posting("r", 1, 9, -HOUR, balance_seq=8_999),
            ],
            7,
        ),
    ],
)
def test_a_counter_that_restarts_is_told_from_a_posting_that_is_late(later, balance):
    events = [posting("p", 500, 500, balance_seq=9_000), *later, request("a", 1, 0, -5)]
    assert balances(run(events)) == [balance]


@pytest.mark.parametrize(
    ("seq", "day", "balance"), [(1, HOUR, 7), (8_990, 10 * HOUR, 500), (8_990, 2, 7)]
)
def test_a_request_shows_a_restart_too_but_may_carry_the_morning_s_balance(seq, day, balance):
    events = [posting("p", 500, 500, balance_seq=9_000), request("a", 1, 7, day, balance_seq=seq)]
    assert balances(run(events)) == [balance]


def test_friday_s_balance_on_monday_is_no_restart():
    events = [
        posting("salary", 2_000, 2_010, -2, balance_seq=11),
        request("a", 500, 10, balance_seq=10),
    ]
    assert balances(run(events)) == [2_010]
