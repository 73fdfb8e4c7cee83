"""Holds, and balances that count them. Every figure was worked out by hand, or by a true ledger."""

from collections import Counter
from functools import partial

import pytest

from paynopay_contracts.answers import parse_answer
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.core import Account, Engine, PartitionState
from tests import card_ledger
from tests.bank import (
    POLICY,
    balances,
    causes,
    closed,
    event,
    posting,
    published_in,
    records_of,
    request,
    rules_only,
    run,
    stored_and_loaded,
    verdicts,
)
from tests.card_ledger import KINDS, lived

FEE = '[[fee]]\nid = "paid"\non = "pay"\namount_minor = 10\n'
hold = partial(request, item_type="card", hold=True)


def release(item, name, amount, day=0):
    return event("hold_released", day, item_id=item, release_id=name, amount_minor=amount)


def left_after(*events, available=500, day=1, policy=POLICY, **fields):
    """Give the balance that a further request is decided on."""
    outcome = run([*events, request("probe", 1, available, day, **fields)], policy)
    assert not causes(outcome)
    return balances(outcome)[-1]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("options", [{}, {"marks_holds": False, "debits": False}], ids=str)
def test_on_a_true_ledger_no_covered_payment_is_declined_and_none_passes_its_limit(kind, options):
    ledgers = [lived(seed, kind, **options)[0] for seed in range(20)]
    assert [ledger.wrong for ledger in ledgers] == [[]] * len(ledgers)
    assert min(sum((ledger.seen for ledger in ledgers), Counter()).values()) > 500


@pytest.mark.parametrize("kind", KINDS)
def test_on_a_true_ledger_a_hold_is_charged_on_what_cleared_if_it_overdrew_both_times(kind):
    charged, due = Counter(), {}
    for seed in range(20):
        ledger, state = lived(seed, kind)
        due |= {(seed, item): fee for item, fee in ledger.fees.items()}
        for charge in ledger.charges:
            charged[seed, charge.item_id] += charge.total_fees_minor
        assert not state.pending
    assert +charged == +Counter(due)
    assert 50 < len(+charged) < len(due) - 50


@pytest.mark.parametrize("kind", KINDS)
def test_batches_restarts_and_recovery_leave_a_card_account_the_same(kind):
    ledger, one_by_one = lived(1, kind)
    whole = run(ledger.events, card_ledger.POLICY, state=(state := PartitionState()))
    assert stored_and_loaded(state).accounts == stored_and_loaded(one_by_one).accounts

    restarted, messages = PartitionState(), []
    for first in range(0, len(ledger.events), 7):
        some, restarted = ledger.events[first : first + 7], stored_and_loaded(restarted)
        offsets = range(first, first + len(some))
        messages += run(some, card_ledger.POLICY, state=restarted, offsets=offsets).messages
    assert messages == whole.messages

    recovered, published = PartitionState(), published_in(whole)
    Engine(recovered, rules_only(), BundleRegistry(None)).replay(
        records_of(ledger.events), published
    )
    assert stored_and_loaded(recovered).accounts == stored_and_loaded(state).accounts
    assert recovered.exposure == state.exposure == one_by_one.exposure


def test_an_increment_has_a_decision_and_an_answer_of_its_own():
    outcome = run([hold("h", 100, 500), *[request("h", 100, 500, increment=1)] * 2])
    first, second = outcome.decisions
    assert (first.hold, second.hold, second.increment, outcome.repeats) == (True, True, 1, 1)
    assert first.decision_id != second.decision_id
    assert b"increment" not in outcome.messages[0]
    assert parse_answer(outcome.answers[1]).increment == 1


def test_an_increment_never_waits_for_a_review():
    policy = POLICY + '[[rule]]\nid = "all"\nwhen = "true"\naction = "review"\ndefault = "return"\n'
    outcome = run([hold("h", 100, 100), hold("h", 50, 100, increment=1)], policy)
    assert verdicts(outcome)[1] == ("return", "no_review")


RAISED = hold("h", 100, 500), hold("h", 50, 500, increment=1), hold("other", 7, 500)


@pytest.mark.parametrize(
    ("events", "available", "left"),
    [
        ([], 500, 343),
        ([release("h", "r", 120)], 500, 463),
        ([release("h", "r", 20), release("h", "s", 20), release("h", "r", 20)], 500, 383),
        ([release("h", "r", 9_999)], 500, 493),
        ([release("unknown", "r", 20)], 500, 343),
        ([closed("h", increment=1)], 500, 393),
        ([closed("h", outcome="cancelled")], 500, 493),
        ([posting("p", -120, 380, item_id="h", final=False)], 380, 343),
        ([posting("p", -170, 330, item_id="h")], 330, 323),
        ([posting("p", -1, 499, item_id="h")], 499, 492),
        ([posting("p", 30, 530, item_id="h", category="refund")], 530, 373),
    ],
)
def test_what_lowers_and_what_ends_a_hold_with_its_increment(events, available, left):
    assert left_after(*RAISED, *events, available=available) == left


def test_an_increment_or_a_release_with_another_amount_is_rejected():
    events = release("h", "r", 20), release("h", "r", 21), hold("h", 51, 500, increment=1)
    outcome = run([*RAISED, *events])
    assert causes(outcome) == ["amount_changed"] * 2
    assert outcome.rejects[0].detail == "its release_id first came with the amount 20"


def test_a_clearing_for_another_amount_may_overtake_its_authorisation():
    outcome = run([posting("p", -115, 385, item_id="h"), hold("h", 100, 500)])
    assert verdicts(outcome) == [("pay", "settled")]


def test_a_lowered_item_keeps_reserved_the_fee_that_it_was_charged():
    events = request("h", 100, 0), release("h", "r", 100)
    assert left_after(*events, available=0, policy=POLICY + FEE) == -10


def test_a_debit_that_names_no_item_and_matches_none_puts_holds_alone_in_doubt():
    events = [hold("h", 100, 500), request("d", 200, 500), posting("p", -115, 385)]
    decision = run([*events, request("next", 150, 385)], POLICY + FEE).decisions[-1]
    assert (decision.balance_used_minor, decision.in_doubt_minor) == (85, 100)
    assert (decision.action, decision.total_fees_minor) == ("pay", 0)


@pytest.mark.parametrize(
    "events",
    [
        [posting("p", -100, 400, item_id="never authorised")],
        [hold("h", 100, 500), posting("p", 100, 600, item_id="h", category="reversal")],
        *(
            [
                hold("h", 100, 500),
                posting("p", -100, 400, item_id="h"),
                posting("q", 100, 500, item_id="h", category=category),
            ]
            for category in ("refund", "reversal")
        ),
    ],
)
def test_a_forced_clearing_and_a_refund_are_no_bounces(events):
    def returns(events):
        features = run([*events, request("next", 9_999, 0, 1)]).decisions[-1].feature_values()
        return features["returns_3m"]

    assert returns(events) == 0
    bounced = request("d", 9, 9), posting("b", 9, 9, item_id="d", category="reversal")
    assert returns([*events, *bounced]) == 1


def test_a_hold_that_the_bank_states_counts_once_even_if_we_do_not_reserve_it():
    assert left_after(hold("h", 100, 500), available=400, held_minor=100) == 400
    assert left_after(hold("h", 100, 500), available=400, held_minor=100, day=11) == 400
    lapsed = hold("h", 100, 500), request("d", 30, 400, 11, held_minor=100)
    assert left_after(*lapsed, available=400, held_minor=100, day=11) == 370
    assert left_after(*lapsed, available=None, day=11) == 370


def test_until_the_next_balance_only_what_frees_a_paid_hold_lowers_what_the_bank_holds():
    paid = hold("h", 100, 300, held_minor=200), posting("p", 1, 201, held_minor=300)
    assert left_after(*paid, available=None) == 201
    assert left_after(*paid, release("h", "r", 40), available=None) == 241
    assert left_after(*paid, closed("h"), available=None) == 301
    assert left_after(*paid, release("unknown", "r", 40), available=None) == 201
    declined = hold("big", 400, 201, held_minor=300), closed("big")
    assert left_after(*paid, *declined, available=None, policy='currency = "EUR"') == 201


@pytest.mark.parametrize(
    ("lowering", "available", "left"),
    [
        (release("h", "r", 300), 100, -100),
        (release("h", "r", 500), 100, 100),
        (posting("p", -300, -200, item_id="h", final=False), -200, -400),
    ],
)
def test_a_hold_that_is_lowered_while_it_waits_for_review_stays_lowered(lowering, available, left):
    policy = POLICY + '[[rule]]\nid = "all"\nwhen = "amount_minor > 1"\naction = "review"\n'
    paid = event("override", item_id="h", revision=1, action="pay")
    events = hold("h", 500, 100), lowering, paid
    assert left_after(*events, available=available, policy=policy) == left


@pytest.mark.parametrize(("final", "left"), [(True, 800), (False, 500)])
def test_a_clearing_of_any_amount_finds_a_holds_second_presentment(final, left):
    again = hold("h", 500, 1_000), closed("h"), hold("h", 500, 1_000, presentment=2)
    clearing = posting("p", -200, 800, item_id="h", final=final)
    assert left_after(*again, clearing, available=800) == left


@pytest.mark.parametrize(
    ("ending", "action", "left"),
    [(posting("p", -600, 400, 0.2, item_id="h"), "pay", 400), (closed("h", 0.2), "return", 1_000)],
)
def test_an_increment_that_comes_after_its_hold_has_ended_reserves_nothing(ending, action, left):
    events = hold("h", 500, 1_000), ending, hold("h", 100, 1_000, 0.1, increment=1)
    assert verdicts(run(events))[1] == (action, "settled")
    assert left_after(*events, available=left) == left
    assert causes(run([*events, hold("h", 100, left, 1, increment=2)])) == ["id_reused"]


def test_a_hold_is_found_in_the_balance_once_a_late_credit_has_come():
    events = hold("h", 100, 500), request("d", 30, 2_400, 0.2), posting("pay", 2_000, 2_400, 0.1)
    assert left_after(posting("first", 1, 500, -1), *events, available=2_400) == 2_370


def test_a_clearing_that_leaves_the_balance_shows_that_unmarked_items_may_be_in_it():
    learning = request("a", 50, 550, -1), posting("p", -50, 500, -0.5, item_id="a")
    shown = learning[0], request("b", 1, 500, -0.9), closed("b", -0.8), learning[1]
    later = request("debit", 30, 500), request("card", 100, 500)
    assert left_after(*shown, *later, available=400) == 370
    assert left_after(*learning, *later, available=400) == 270


def test_a_scope_sets_how_long_its_items_stay_reserved():
    policy = POLICY + '[[scope]]\nid = "s"\nitem_type = "card"\nreservation_days = 60\n'
    events = hold("h", 100, 500), request("d", 30, 500)
    assert [one.reservation_days for one in run(events, policy).decisions] == [60, 10]
    assert [left_after(*events, day=day, policy=policy) for day in (60, 61)] == [400, 500]
    assert left_after(*events, release("h", "r", 40, 50), day=50, policy=policy) == 440


def test_a_stored_account_lists_a_hold_with_its_increments():
    run([*RAISED, release("h", "r", 20)], state=(state := PartitionState()))
    items = Account.read(state.accounts["A"]).open_items()
    assert [(one.item_id, one.increment, one.reserved_minor) for one in items] == [
        ("h", 0, 80),
        ("h", 1, 50),
        ("other", 0, 7),
    ]


@pytest.mark.parametrize(
    "odd", [{"hold": "yes"}, {"increment": "1"}, {"increment": -1}, {"held_minor": 1.5}]
)
def test_a_field_of_the_wrong_type_is_rejected_unless_an_earlier_release_took_the_event(odd):
    taken = [request("a", 100, 500), posting("p", -7, 493)]
    events = [taken[0] | odd, taken[1] | {"final": "Y"}]
    assert causes(run(events)) == ["invalid"] * 2

    (decision,) = run(taken, state=(earlier := PartitionState())).decisions
    recovered = Engine(PartitionState(), rules_only(), BundleRegistry(None))
    recovered.replay(records_of(events), {0: [decision]})
    assert recovered.state.accounts == earlier.accounts
