"""Worked examples. Every figure was worked out by hand."""

import pytest

from paynopay_contracts.decisions import Fee
from paynopay_engine.core import PartitionState
from tests.bank import POLICY, chance, request, run, stored_and_loaded, told_the_chance, update


def table(kind, name, **settings):
    lines = [f"{key} = {value!r}".replace("True", "true") for key, value in settings.items()]
    return "\n".join([f"[[{kind}]]", f'id = "{name}"', *lines, ""])


def fee(name="item", amount=10_00, on="pay", **settings):
    return table("fee", name, on=on, amount_minor=amount, **settings)


def charged(events, policy, **options):
    return [decision.total_fees_minor for decision in run(events, policy, **options).decisions]


def items(*days):
    return [request(str(number), 100_00, 0, day) for number, day in enumerate(days)]


@pytest.mark.parametrize(
    ("amount", "rate", "tax"),
    [(25_00, 0.04, 1_00), (12_37, 0.04, 49), (12_38, 0.04, 50), (50, 0.29, 15), (2_50, 0.01, 3)],
)
def test_tax_is_rounded_half_up_on_each_line_and_reserved_with_the_fee(amount, rate, tax):
    first, second = run(items(0, 0), POLICY + fee(amount=amount, tax_rate=rate)).decisions
    assert first.fees == [Fee("item", amount, rate, tax)]
    assert second.balance_used_minor == -100_00 - amount - tax


def test_a_return_fee_is_charged_but_not_reserved_and_never_on_a_covered_item():
    policy = POLICY + fee() + fee("bounce", 7_00, "return")
    policy += table("rule", "no", when="true", action="return", mandatory=True)
    first, second = run([request("a", 5, 0), request("b", 5, 5)], policy).decisions
    assert [line.id for line in first.fees] == ["bounce"]
    assert (second.balance_used_minor, second.fees) == (5, [])


def test_a_monthly_fee_follows_the_calendar_month_in_the_policy_s_zone():
    policy = POLICY + '[calendar]\ntime_zone = "Europe/Lisbon"\n' + fee(per="month")
    times = ["2025-03-01T00:00:00Z", "2025-03-31T22:59:00Z", "2025-03-31T23:00:00Z"]
    events = items(*times, "2025-03-15T00:00:00Z", "2025-04-30T12:00:00Z")
    assert charged(events, policy) == [10_00, 0, 10_00, 0, 0]
    assert "once a month" in run(events, policy).decisions[1].fees[0].waiver


@pytest.mark.parametrize("batch_size", [1, 100])
def test_caps_cut_the_fee_that_reaches_them_and_tax_only_what_is_charged(batch_size):
    policy = POLICY + fee(tax_rate=0.1)
    policy += table("cap", "day", per="day", max_minor=25_00)
    policy += table("cap", "month", per="month", max_minor=42_00)
    events = items(0, 0, 0, 0, 1, 0, 1, 2, 29)
    expected = [11_00, 11_00, 5_50, 0, 11_00, 0, 7_70, 0, 11_00]
    assert charged(events, policy, batch_size=batch_size) == expected
    third = run(events, policy).decisions[2].fees
    assert third == [Fee("item", 5_00, 0.1, 50, 5_00, "The cap day is reached for the day.")]


def test_a_cap_counts_only_its_own_fees_and_those_on_one_item_together():
    policy = POLICY + fee("a", 1) + fee("b", 10) + fee("c", 100)
    policy += table("cap", "three", per="day", max_count=3, fees=["a", "b"])
    assert charged(items(0, 0, 0), policy) == [111, 101, 100]


def test_a_cap_holds_through_storage_and_a_new_policy():
    state, cap = PartitionState(), table("cap", "month", per="month", max_minor=25_00)
    run(items(0, 1), POLICY + fee() + cap, state=state)
    state = stored_and_loaded(state)
    assert charged([request("z", 1, 0, 2)], POLICY + fee("new", 20_00) + cap, state=state) == [5_00]


@pytest.mark.parametrize(
    ("setting", "exempt", "liable", "why"),
    [
        (
            {"de_minimis_minor": 5_00},
            {"available_minor": 95_00},
            {"available_minor": 94_99},
            "small",
        ),
        ({"first_presentment_only": True}, {"presentment": 2}, {}, "presented before"),
        ({"needs_opt_in": "yes"}, {}, {"attributes": {"yes": True}}, "opted in"),
        (
            {"needs_opt_in": "yes"},
            {"attributes": {"yes": "no"}},
            {"attributes": {"yes": True}},
            "opted",
        ),
    ],
)
def test_an_exempt_fee_is_itemised_with_its_reason(setting, exempt, liable, why):
    events = [
        request("a", 100_00, 0, account=str(n)) | own for n, own in enumerate([exempt, liable])
    ]
    (free,), (paid,) = (d.fees for d in run(events, POLICY + fee(**setting)).decisions)
    assert (free.amount_minor, free.waived_minor, paid.amount_minor) == (0, 10_00, 10_00)
    assert why in free.waiver
    assert paid.waiver is None


def test_a_waiver_takes_the_fee_out_of_the_economics_and_decides_nothing(tmp_path):
    policy = 'currency = "EUR"\n' + fee() + fee("other", 1)
    policy += table("rule", "students", when="attributes.student", action="waive", fees="item")
    kinds = [{"student": True}, {"student": False}, {}]
    events = [
        request("a", 200_00, 0, account=str(n), attributes=chance(0.9, **kind))
        for n, kind in enumerate(kinds)
    ]
    student, other, unknown = run(events, told_the_chance(tmp_path, policy)).decisions
    # 0.9 × (1 + 82.19) − 1200, and 0.9 × (1001 + 82.19) − 1200, against −450
    assert (student.expected_pay_minor, student.action) == (-1125, "return")
    assert (other.expected_pay_minor, other.action) == (-225, "pay")
    assert (unknown.decided_by, unknown.total_fees_minor) == ("model", 10_01)
    assert unknown.reasons[-1] == "Rule students could not be applied: student is not known."


def test_fees_follow_their_selectors_and_dates():
    policy = POLICY + fee("old", 1, until="2025-03-04") + fee("new", 2, **{"from": "2025-03-05"})
    policy += fee("firm", 10, segment="firm", product=["7", "8"]) + fee(
        "cheque", 100, item_type="cheque"
    )
    events = [
        *items(1, 2),
        update(3, segment="firm", product=7),
        request("c", 1, 0, 3, item_type="cheque"),
    ]
    assert charged(events, policy) == [1, 2, 112]
