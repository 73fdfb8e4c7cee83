"""Fees that depend on the item, and yearly caps. Every figure was worked out by hand."""

from dataclasses import replace

import pytest

from paynopay_contracts.decisions import Fee
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.core import Account, Engine, PartitionState, read_record
from tests.bank import (
    NOW,
    POLICY,
    chance,
    event,
    line,
    posting,
    request,
    rules_only,
    run,
    stored_and_loaded,
    told_the_chance,
    untidy_events,
)
from tests.engine.core.test_fees import charged, fee, items, table


def percentage(price, on="pay", **settings):
    return table("fee", "share", on=on, **settings) + f"percentage = {{ {price} }}\n"


TWO_PERCENT = percentage('rate = 0.02, of = "overdraft"')
YEARLY = table("cap", "yearly", per="year", max_minor=25_00)


@pytest.mark.parametrize(
    ("of", "amount", "balance", "minor"),
    [
        ("item", 300_00, 100_00, 6_00),
        ("overdraft", 300_00, 100_00, 4_00),
        ("overdraft", 300_00, -900_00, 6_00),  # not the overdraft that was there before
        ("overdraft", 300_00, 299_00, 1_00),  # the floor
        ("item", 5_000_00, 0, 25_00),  # the ceiling
        ("item", 100_25, 0, 2_01),  # 200.5 minor units
        ("item", 100_24, 0, 2_00),
        ("item", 300_00, 300_00, 0),  # covered
    ],
)
def test_a_percentage_is_of_the_item_or_its_overdraft_within_its_bounds(of, amount, balance, minor):
    policy = POLICY + percentage(f'rate = 0.02, of = "{of}", min_minor = 1_00, max_minor = 25_00')
    assert charged([request("a", amount, balance)], policy) == [minor]


@pytest.mark.parametrize(("amount", "rate", "minor"), [(10, 0.15, 2), (10**15, 1.0, 10**9)])
def test_a_percentage_is_exact_and_never_more_than_a_fee_can_be(amount, rate, minor):
    policy = POLICY + percentage(f'rate = {rate}, of = "item"')
    assert charged([request("a", amount, 0)], policy) == [minor]


def test_a_percentage_sees_earlier_reservations_and_is_taxed_capped_and_reserved():
    policy = POLICY + percentage('rate = 0.1, of = "overdraft"', tax_rate=0.2)
    policy += table("cap", "daily", per="day", max_minor=12_00)
    events = [request("a", 60_00, 100_00), *(request(item, 90_00, 100_00) for item in "bc")]
    price = {"percentage": {"rate": 0.1, "of": "overdraft", "min_minor": 0, "max_minor": 10**9}}
    covered, first, second = run(events, policy).decisions
    assert (covered.fees, first.fees) == ([], [Fee("share", 5_00, 0.2, 1_00, price=price)])
    assert second.balance_used_minor == 100_00 - 60_00 - 90_00 - 6_00
    assert second.fees == [
        Fee("share", 7_00, 0.2, 1_40, 2_00, "The cap daily is reached for the day.", price)
    ]
    assert second.customer_message.endswith("The charge for this is EUR 8.40.")


def test_a_percentage_counts_toward_what_paying_is_worth_and_a_waiver_shows_its_price(tmp_path):
    policy = POLICY + "[economics]\ninterest_rate = 0.03\nloss_given_default = 0.1\n" + TWO_PERCENT
    policy += table("rule", "staff", when="has(attributes.staff)", action="waive")
    events = [request("a", 500_00, 0, attributes=chance(0.9))]
    events += [request("a", 500_00, 0, account="B", attributes=chance(0.9, staff=True))]
    paid, waived = run(events, told_the_chance(tmp_path, policy)).decisions
    assert (paid.expected_pay_minor, waived.expected_pay_minor) == (9_00 - 5_00, -5_00)
    assert waived.action == "return"
    (free,) = run(events[1:], policy).decisions[0].fees
    assert (free.amount_minor, free.waived_minor) == (0, 10_00)


def test_the_part_of_an_overdraft_that_is_in_doubt_is_not_charged_for():
    events = [request("a", 200_00, 300_00), request("b", 400_00, 270_00, 0.01)]
    last = run(events, POLICY + TWO_PERCENT).decisions[-1]
    assert (last.added_overdraft_minor, last.in_doubt_minor) == (330_00, 200_00)
    assert last.total_fees_minor == 2_60  # on 400.00 − 270.00


REVIEWED = table("rule", "look", when="true", action="review")


def end_review(policy, promoted, deposit):
    """An item of 500.00 on a balance of 100.00 goes to review, and an officer pays it."""
    new = replace(rules_only(POLICY + (promoted or "")), id="f" * 16)
    events = [request("a", 500_00, 100_00), posting("p", deposit, 100_00 + deposit, 0.01)]
    events += [] if promoted is None else [event("activate", 0.02, bundle_id=new.id)]
    events += [event("override", 0.03, item_id="a", revision=1, action="pay")]
    return run(events, POLICY + policy + REVIEWED, registry=BundleRegistry(None, new)).decisions


@pytest.mark.parametrize(("deposit", "minor"), [(0, 8_00), (390_00, 20), (-100_00, 10_00)])
@pytest.mark.parametrize(
    "promoted",
    [None, TWO_PERCENT, "", fee("share", 1_00), TWO_PERCENT.replace("0.02", "0.1")],
    ids=["none", "the same", "no fee", "a flat fee", "a higher rate"],
)
def test_a_review_ends_at_the_quoted_rate_on_the_overdraft_as_it_then_is(promoted, deposit, minor):
    first, last = end_review(TWO_PERCENT, promoted, deposit)
    assert (first.review.fees_if_paid[0].amount_minor, last.total_fees_minor) == (8_00, minor)


def test_a_new_policy_cannot_undo_a_waiver_that_was_quoted():
    capped = TWO_PERCENT + table("cap", "daily", per="day", max_minor=3_00)
    assert end_review(capped, TWO_PERCENT, 0)[1].total_fees_minor == 3_00


def test_a_rollback_to_a_policy_with_no_yearly_cap_forgets_none_of_the_year():
    state, plain = PartitionState(), POLICY + fee()
    steps = [("01-10", YEARLY), ("01-11", YEARLY), ("06-01", ""), ("06-02", YEARLY)]
    fees = [
        charged([request(day, 1_00, 0, f"2025-{day}T12:00:00Z")], plain + cap, state=state)
        for day, cap in steps
    ]
    assert fees == [[10_00], [10_00], [10_00], [0]]


def test_a_yearly_cap_follows_the_calendar_year_in_the_policy_s_zone():
    policy = POLICY + '[calendar]\ntime_zone = "Europe/Berlin"\n' + fee() + YEARLY
    times = ["2024-12-31T23:00:00Z", "2025-06-01T12:00:00Z", "2025-11-01T12:00:00Z"]
    events = items(*times, "2025-12-31T22:59:00Z", "2025-12-31T23:00:00Z")
    assert charged(events, policy) == [10_00, 10_00, 5_00, 0, 10_00]
    assert (
        run(events, policy).decisions[3].fees[0].waiver == "The cap yearly is reached for the year."
    )


def test_a_late_request_counts_toward_its_own_year():
    policy = POLICY + fee() + table("cap", "once", per="year", max_count=1)
    events = items("2024-01-01T00:00:00Z", "2025-02-04T00:00:00Z", "2024-12-31T12:00:00Z")
    assert charged(events, policy) == [10_00, 10_00, 0]


def test_fees_are_remembered_for_a_year_and_then_forgotten():
    run(items(*range(-900, 0, 100)), POLICY + fee(amount=1), state=(state := PartitionState()))
    assert (Account.read(state.accounts["A"]).tallies["name"] > 0).sum() == 5


def test_a_yearly_cap_that_is_released_in_mid_year_counts_the_whole_year():
    state, plain = PartitionState(), POLICY + fee()
    earlier = items("2025-01-10T12:00:00Z", "2025-06-01T12:00:00Z")
    assert charged(earlier, plain, state=state) == [10_00, 10_00]
    later = [request("later", 1_00, 0, "2025-11-01T12:00:00Z")]
    assert charged(later, plain + YEARLY, state=state) == [5_00]


def test_a_cap_can_roll_over_12_months():
    policy = POLICY + fee() + table("cap", "rolling", per="12_months", max_count=2)
    events = items(-400, -100, -36, -35, -34)
    assert charged(events, policy) == [10_00, 10_00, 0, 10_00, 0]
    waiver = run(events, policy).decisions[2].fees[0].waiver
    assert waiver == "The cap rolling is reached for the 12 months."


@pytest.mark.parametrize(
    ("when", "days", "paid"),
    [
        ("fees_12m >= 2", (-400, -100, -36, -35, -34), [True, True, False, True, False]),
        ("fees_12m_minor > 1999", (-400, -100, -36, -35), [True, True, False, True]),
        ("fees_30d >= 1", (-30, -30, -1, 0, 0), [True, False, False, True, False]),
        ("fees_30d_minor >= 2000", (-30, -20, -1, 0), [True, True, False, True]),
    ],
)
def test_a_rule_can_stop_paying_after_so_many_fees(when, days, paid):
    policy = POLICY + fee() + table("rule", "enough", when=when, action="return")
    assert [one.action == "pay" for one in run(items(*days), policy).decisions] == paid


@pytest.mark.parametrize("seed", range(5))
def test_batches_and_a_recovery_under_another_policy_leave_the_same_fees_and_accounts(seed):
    policy = POLICY + TWO_PERCENT + percentage('rate = 0.1, of = "item"').replace("share", "more")
    policy += table("cap", "yearly", per="year", max_minor=200_00)
    events, live = untidy_events(seed, 600, accounts=2, days=500), PartitionState()
    whole = run(events, policy, state=live)
    assert run(events, policy, batch_size=1).messages == whole.messages
    assert any("yearly" in (one.waiver or "") for d in whole.decisions for one in d.fees)

    recovered, published = PartitionState(), {}
    for output in [*whole.decisions, *whole.rejects]:
        published.setdefault(output.source_offset, []).append(output)
    records = [read_record(offset, NOW, line(one)) for offset, one in enumerate(events)]
    Engine(recovered, rules_only(), BundleRegistry(None)).replay(records, published)
    assert recovered.accounts == stored_and_loaded(live).accounts


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            table("fee", "f", on="pay"),
            "line 3: fee: give it one price: `amount_minor` or .*`percentage`",
        ),
        (percentage('rate = 0.1, of = "item"', amount_minor=1), "give it one price"),
        (
            percentage('rate = 2, of = "item"'),
            "line 6: fee.percentage.rate: .* for 18%, write 0.18",
        ),
        (percentage("rate = 0.02"), "fee.percentage.of: it is needed"),
        (
            percentage('rate = 0.1, of = "item", min_minor = 2, max_minor = 1'),
            "is above `max_minor`",
        ),
        (
            table("fee", "f", on="pay", percentage=0.02),
            r"fee.percentage: .* \{ rate = …, of = … \}",
        ),
        (
            TWO_PERCENT + "max_minor = 5",
            "fee.max_minor: it does not belong here, but inside .*`percentage`",
        ),
    ],
)
def test_a_mistake_in_a_price_is_named_with_its_line(text, message):
    with pytest.raises(PaynopayError, match=message):
        rules_only(POLICY + text)
