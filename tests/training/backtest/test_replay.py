"""The replay's rules, each on a tiny log that is worked out by hand. No interest is charged."""

import csv
from functools import partial

import pytest

from tests import card_ledger
from tests.bank import closed, event, posting, request
from tests.training.backtest.past import FEE, item

pytestmark = pytest.mark.usefixtures("no_report")

FREE = """currency = "EUR"
fallback = "pay"
economics = {interest_rate = 0.0, funding_rate = 0.0, wrong_return_cost_minor = 5_00}
"""
RETURN_FEE = '[[fee]]\nid = "back"\non = "return"\namount_minor = 7_00\n'
# An item of the category `rent` has been asked about, and a debt written off after 50 days.
KNOWN = [
    request("k", 1_00, 0, -100, account="K"),
    posting("k", -1_00, -1_00, -100, account="K", item_id="k", category="rent"),
    posting("off", 1_00, 0, -50, account="K", category="write_off"),
]
BOUNCED = [request("i", 100_00, 0), closed("i")]


def up_to(minor):
    return f"{FREE}limits.max_overdraft_minor = {minor}\n{FEE}"


@pytest.fixture
def realised(backtest):
    def of(*events, policy=FREE + FEE, key="policy", **period):
        return backtest(KNOWN, events, policies=[policy], **period).results[key].realised

    return of


def test_an_item_that_the_bank_returned_is_repaid_by_the_credit_that_followed(realised):
    salary = posting("in", 500_00, 500_00, 10)
    assert realised(*BOUNCED, salary).net_value_minor == 10_00
    assert realised(*BOUNCED, salary, key="bank").net_value_minor == -5_00


def test_with_no_credit_it_is_written_off_when_the_bank_writes_off(realised):
    late = posting("in", 500_00, 500_00, 51)
    own = realised(*BOUNCED, late)
    assert (own.written_off_minor, own.net_value_minor) == (110_00, -100_00)
    assert own.deep_debts_minor == -100_00
    assert realised(*BOUNCED, late, key="bank").net_value_minor == 0
    assert realised(*BOUNCED, posting("in", 500_00, 500_00, 50)).written_off_minor == 0


def test_with_no_write_off_in_the_log_the_policy_says_when_and_that_is_said(backtest):
    events = [*BOUNCED, posting("in", 500_00, 500_00, 70)]
    for days, value_minor in (60, -100_00), (80, 10_00):
        summary = backtest(events, policies=[f"write_off_days = {days}\n{FREE}{FEE}"])
        assert (summary.write_offs.days, summary.realised_minor["policy"]) == (days, value_minor)
        assert "Write-offs are assumed" in [one.heading for one in summary.cautions]


def test_a_debt_that_the_bank_really_waited_for_is_not_written_off(realised):
    events = *item("A", 100_00, 0, "unpaid"), posting("in", 200_00, 100_00, 90, account="A")
    assert realised(*events).net_value_minor == 10_00


def test_a_debit_that_history_covered_is_decided_once_it_is_not(realised):
    later = posting("in", 150_00, 150_00, 1), posting("r", -120_00, 30_00, 2, category="rent")
    events = *BOUNCED, *later, posting("more", 500_00, 530_00, 9)
    assert (realised(*events).paid, realised(*events).fees_minor) == (2, 20_00)
    own = realised(*BOUNCED, *later, policy=up_to(100_00), ends=40)
    assert (own.paid, own.open_minor) == (2, 90_00)


def test_other_spending_follows_the_balance_and_never_overdraws(realised):
    def open_minor(credit_minor):
        shop = posting("shop", -credit_minor // 2, credit_minor // 2, 2, category="card")
        rent = posting("r", -credit_minor // 2, 0, 3, category="rent")
        return realised(*BOUNCED, posting("in", credit_minor, credit_minor, 1), shop, rent, ends=40)

    assert open_minor(100_00).open_minor == 10_00 + 50_00 + 10_00
    assert open_minor(400_00).open_minor == 200_00 - 145_00 + 10_00


def test_a_return_does_not_leave_its_customer_richer_for_good(realised):
    def returned(day):
        again = item("A", 80_00, 0, "cured", day, name="j")
        return realised(*item("A", 100_00, 0, "cured"), *again, key="return_all").returned

    assert (returned(2), returned(20)) == (1, 2)


@pytest.mark.parametrize("names", [{"item_id": "i"}, {}])
def test_the_candidate_s_fee_stands_in_place_of_the_bank_s(realised, names):
    fee = posting("fee", -35_00, -135_00, account="A", category="fee", **names)
    monthly = posting("monthly", -4_00, -139_00, 5, account="A", category="fee")
    own = realised(*item("A", 100_00, 0, "unpaid"), fee, monthly, ends=40)
    assert (own.fees_minor, own.open_minor) == (10_00, 114_00)


def test_an_item_comes_back_only_where_it_was_returned(realised):
    again = request("i", 100_00, 0, 5, presentment=2), closed("i", 5, presentment=2)
    events = *BOUNCED, *again, *item("B", 100_00, 0, "unpaid")
    assert realised(*events).paid == 2
    # All the bank's returns came back, so the one that it paid would have too.
    later = posting("later", 1, 1, 9, account="B", category="interest")
    assert realised(*events, later, key="return_all").returned == 4


def test_a_debit_that_was_reversed_is_a_return_and_repays_nothing(realised):
    back = posting("back", 100_00, 0, 2, account="A", item_id="i", category="reversal")
    events = *item("A", 100_00, 0, "unpaid"), back
    assert realised(*events).written_off_minor == 110_00
    bank = realised(*events, key="bank")
    assert (bank.returned, bank.written_off_minor, bank.net_value_minor) == (1, 0, 0)


def test_return_fees_are_borne_by_the_customer_and_are_neither_income_nor_loss(realised):
    own = realised(*BOUNCED, policy=up_to(0) + RETURN_FEE)
    assert (own.return_fees_minor, own.written_off_minor, own.net_value_minor) == (7_00, 7_00, 0)


def test_after_the_period_the_bank_decides_until_the_debt_has_ended(realised):
    within = item("A", 100_00, 0, "unpaid")
    after = request("j", 50_00, -100_00, 20), closed("j", 20)
    repaid = posting("in", 500_00, 400_00, 30, account="A")
    own = realised(
        *within, *after, repaid, *item("A", 900_00, 400_00, "unpaid", 40, name="k"), last=10
    )
    assert (own.paid, own.returned, own.written_off_minor) == (1, 1, 0)


def test_an_open_debt_is_provided_for_as_such_debts_have_ended(backtest):
    def debt(name, day, ends, category=None):
        end = posting("end", 100_00, 0, day + ends, account=name, category=category)
        return [*item(name, 100_00, 0, "unpaid", day), end]

    earlier = debt("A", -200, 40), debt("B", -200, 40), debt("C", -200, 40)
    lost = debt("D", -200, 60, "write_off")
    summary = backtest(*earlier, lost, item("E", 100_00, 0, "unpaid"), policies=[FREE], ends=35)
    own = summary.results["policy"].realised
    assert (own.open_minor, own.provision_minor, own.net_value_minor) == (100_00, 25_00, -25_00)
    # What the period inherits was provided for already.
    later = item("F", 1, 0, "cured", -170)
    inherited = (
        backtest(*earlier, lost, later, policies=[FREE], first=-180).results["policy"].realised
    )
    assert (inherited.opening_provision_minor, inherited.net_value_minor) == (100_00, 0)


def test_the_replay_s_file_adds_up_to_each_result(backtest, tmp_path):
    older = item("B", 50_00, 0, "unpaid", -5)
    summary = backtest(KNOWN, BOUNCED, older, policies=[FREE + FEE])
    with (tmp_path / "out" / "replay.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    for key in ("policy", "bank"):
        own = [int(row["realised_minor"]) for row in rows if row["strategy"] == key]
        assert sum(own) == summary.realised_minor[key]
    assert summary.realised_minor["policy"] == sum(
        part["policy"].realised.net_value_minor for part in summary.by_item_type.values()
    )


def test_a_write_off_that_leaves_an_arranged_limit_is_not_multiplied(realised):
    second = request("j", 200_00, -100_00, 1), closed("j", 1)
    off = posting("w", 600_00, 500_00, 20, account="A", category="write_off")
    events = *item("A", 100_00, 0, "unpaid"), *second, off
    assert realised(*events, policy=FREE).written_off_minor == 800_00
    assert realised(*events, policy=FREE, key="bank").written_off_minor == 600_00


def test_a_hold_that_a_later_day_s_balance_has_is_not_counted_twice(realised):
    held = request("h", 80_00, 100_00), request("j", 15_00, 20_00, 1)
    posted = (
        posting("h", -80_00, 20_00, 2, item_id="h"),
        posting("j", -15_00, 5_00, 2.1, item_id="j"),
    )
    assert realised(*held, *posted, *item("B", 1, 0, "cured"), key="return_all").returned == 1


def test_what_the_bank_returned_though_it_could_cover_it_stays_returned(realised):
    asked = request("i", 100_00, 60_00), request("j", 50_00, 60_00), closed("i"), closed("j")
    bank = realised(*asked, posting("r", -55_00, 5_00, 2, category="rent"), key="bank")
    assert (bank.paid, bank.fees_minor, bank.written_off_minor) == (0, 0, 0)


def test_the_bank_s_fee_goes_also_if_it_came_a_day_later_or_was_refunded(realised):
    def open_minor(*fees):
        return realised(*item("A", 100_00, 0, "unpaid"), *fees, ends=40).open_minor

    assert open_minor(posting("f", -35_00, -135_00, 1, account="A", category="fee")) == 110_00
    named = {"account": "A", "category": "fee", "item_id": "i"}
    fee, refund = posting("f", -35_00, -135_00, **named), posting("r", 35_00, -100_00, 5, **named)
    assert open_minor(fee, refund) == 110_00


def test_an_item_does_not_come_back_after_the_last_day_that_is_seen(backtest):
    came_back = [
        event
        for day, presentment in ((-60, 1), (-53, 2))
        for event in (
            request("i", 1_00, 0, day, account="R", presentment=presentment),
            closed("i", day, account="R", presentment=presentment),
        )
    ]
    events = came_back, item("A", 100_00, 0, "unpaid", -6), item("B", 1, 0, "cured")
    assert backtest(*events, policies=[FREE], first=-4).limits.chosen_on_items == 3


def test_a_debt_is_not_provided_for_where_such_debts_were_always_repaid(backtest):
    slow = [*item("A", 100_00, 0, "unpaid", -300), posting("in", 100_00, 0, -100, account="A")]
    summary = backtest(slow, item("B", 100_00, 0, "unpaid"), policies=[FREE], ends=150)
    own = summary.results["bank"].realised
    assert (own.open_minor, own.provision_minor) == (100_00, 0)


def topping_up(in_credit_too=False):
    """Customers who bring in money within two days of being overdrawn, and maybe at other times."""
    return [
        one
        for account in (f"T{n}" for n in range(25))
        for one in (
            posting("pay", 3_000_00, 3_000_00, -99, account=account, category="salary"),
            posting("out", -3_400_00, -400_00, -90, account=account, category="card"),
            posting("help", 450_00, 50_00, -88, account=account, category="help"),
            *(
                posting(
                    f"more {n}", 1_00, 51_00 + n * 1_00, -80 + n, account=account, category=kind
                )
                for n in range(9)
                for kind in ["help" if in_credit_too else "salary"]
            ),
            posting("last", -1, 58_99, -1, account=account, category="card"),
        )
    ]


def test_a_customer_who_tops_up_would_have_cleared_a_debt_that_history_never_had(realised):
    earlier = posting("pay", 3_000_00, 3_000_00, -9), posting("out", -3_000_00, 0, -8)
    events = *earlier, *BOUNCED, posting("in", 500_00, 500_00, 60)
    assert realised(*topping_up(), *events).net_value_minor == 10_00
    assert realised(*topping_up(in_credit_too=True), *events).written_off_minor == 110_00


def test_a_top_up_does_not_come_where_there_is_no_debt_to_clear(realised):
    paid = item("A", 100_00, 0, "unpaid")
    later = (
        posting("help", 150_00, 50_00, 1, category="help"),
        *item("A", 40_00, 50_00, "unpaid", 2, name="j"),
    )
    assert realised(*topping_up(), *paid, *later, key="return_all").returned == 2
    assert realised(*topping_up(in_credit_too=True), *paid, *later, key="return_all").returned == 1
    bank = realised(*topping_up(), *paid, *later, key="bank")
    assert (bank.paid, bank.net_value_minor) == (1, 10_00)


def test_a_loss_that_is_only_put_off_until_after_the_period_is_not_counted_as_saved(realised):
    refused = request("j", 80_00, -100_00, 20), closed("j", 20)
    lost = posting("off", 100_00, 0, 50, category="write_off")
    own = realised(*item("A", 100_00, 0, "unpaid"), *refused, lost, key="return_all", last=10)
    assert (own.paid, own.written_off_minor + own.provision_minor) == (1, 90_00)


def test_a_younger_debt_than_the_one_that_was_written_off_is_only_provided_for(realised):
    repaid = *item("B", 900_00, 0, "unpaid"), posting("in", 900_00, 0, 20, account="B")
    events = (
        *item("A", 100_00, 0, "unpaid"),
        posting("in", 20_00, -80_00, 30),
        *item("A", 40_00, -80_00, "unpaid", 40, name="j"),
        posting("off", 120_00, 0, 50, category="write_off"),
    )
    own = realised(*repaid, *events, policy=f"{FREE}limits.max_overdraft_minor = 50_00\n", last=45)
    assert (own.written_off_minor, own.open_minor) == (0, 20_00)
    assert 1_00 < own.provision_minor < 3_00  # a tenth of history's debts of that age were lost
    assert realised(*repaid, *events, key="bank", last=45, policy=FREE).written_off_minor == 120_00


GRACE = FREE + FEE + "grace_business_days = 1\n"
ANOTHER = [request("o", 900_00, 0, account="O"), closed("o", account="O")]  # that is short that day
hold = partial(request, item_type="card", hold=True)


def test_a_hold_is_charged_only_if_it_clears_into_overdraft(realised):
    for cleared_minor, fees_minor in (40_00, 0), (120_00, 10_00):
        left_minor = 100_00 - cleared_minor
        clearing = posting("c", -cleared_minor, left_minor, 2, item_id="h")
        own = realised(
            hold("h", 175_00, 100_00), clearing, posting("in", 90_00, left_minor + 90_00, 3)
        )
        assert (own.paid, own.fees_minor) == (1, fees_minor)


def test_a_hold_that_nothing_ends_stands_until_it_lapses(realised):
    def returned(day):
        later = request("i", 50_00, 100_00, day), posting("p", -50_00, 50_00, day, item_id="i")
        return realised(*ANOTHER, hold("h", 100_00, 100_00), *later, policy=up_to(0)).returned - 1

    assert (returned(10), returned(11)) == (1, 0)


def test_a_declined_increment_is_not_cleared(realised):
    asks = hold("h", 80_00, 100_00), hold("h", 90_00, 100_00, 1, increment=1)
    events = *ANOTHER, *asks, posting("c", -170_00, -70_00, 2, item_id="h")
    assert realised(*events, policy=up_to(0), ends=40).open_minor == 0
    assert realised(*events, policy=up_to(70_00), ends=40).open_minor == 80_00


@pytest.mark.parametrize(("day", "fees_minor"), [(1, 0), (2, 10_00)])
def test_a_fee_is_waived_if_the_replayed_account_is_in_credit_after_its_grace(
    realised, day, fees_minor
):
    salary = posting("in", 500_00, 500_00, day)
    assert realised(*BOUNCED, salary, policy=GRACE).fees_minor == fees_minor


def test_a_waived_fee_leaves_room_under_a_cap(realised):
    again = request("j", 900_00, 500_00, 7), closed("j", 7), posting("more", 900_00, 1400_00, 12)
    policy = GRACE + '[[cap]]\nid = "one"\nper = "month"\nmax_count = 1\n'
    own = realised(*BOUNCED, posting("in", 500_00, 500_00, 1), *again, policy=policy)
    assert own.fees_minor == 10_00


@pytest.mark.parametrize("kind", card_ledger.KINDS)
def test_the_policy_that_a_card_ledger_followed_is_replayed_as_the_bank(backtest, kind):
    ledgers = [card_ledger.lived(seed, kind, steps=200, debits=False)[0] for seed in range(8)]
    events = [one for ledger in ledgers for one in ledger.events]
    free = card_ledger.POLICY.partition("[[fee]]")[0] + FREE.splitlines()[-1]
    results = backtest(events, policies=[free], first=0, last=60, ends=90).results
    own, banks = results["policy"].realised, results["bank"].realised
    assert (own.returned, own.net_value_minor) == (banks.returned, banks.net_value_minor)
    assert own.returned == sum(one.get("outcome") == "returned" for one in events) > 50


def test_a_declined_increment_that_never_cleared_gives_nothing_back(realised):
    asks = hold("h", 80_00, 100_00), hold("h", 90_00, 100_00, 1, increment=1)
    release = event("hold_released", 1, item_id="h", release_id="r", amount_minor=90_00)
    later = (
        posting("c", -80_00, 20_00, 2, item_id="h"),
        request("i", 90_00, 20_00, 2),
        closed("i", 2),
    )
    assert realised(*asks, release, *later, policy=up_to(0)).returned == 2


def test_a_hold_from_before_the_period_still_stands_in_it(realised):
    debit = request("i", 50_00, 100_00, 3), posting("p", -50_00, 50_00, 3, item_id="i")
    others = [one | {"time": debit[0]["time"]} for one in ANOTHER]
    events = hold("h", 100_00, 100_00), *debit, posting("c", -100_00, -50_00, 4, item_id="h")
    assert realised(*others, *events, policy=up_to(0), first=2).returned == 2


def test_a_hold_that_clears_after_it_has_lapsed_is_free(realised):
    for day, fees_minor in (10, 10_00), (11, 0):
        clearing = posting("c", -120_00, -20_00, day, item_id="h")
        assert realised(hold("h", 120_00, 100_00), clearing).fees_minor == fees_minor
