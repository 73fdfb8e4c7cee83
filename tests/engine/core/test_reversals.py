import pytest

from tests.bank import closed, posting, request, run

PAST = [posting("pay", 10_00, 10_00, -160), posting("coffee", -2_00, 8_00, -160)]
MONTHS = range(-150, 0, 30)


def features(events):
    return run([*PAST, *events, request("now", 20_00, 8_00)]).decisions[-1].feature_values()


def bounced(day, days_later, item=None):
    back = {"category": "reversal", "item_id": item}
    return [
        posting(f"out{day}", -900_00, -892_00, day, item_id=item),
        posting(f"back{day}", 900_00, 8_00, day + days_later, **back),
    ]


@pytest.mark.parametrize("days_later", [0, 3, 29])
def test_rent_that_bounces_five_times_leaves_the_record_of_five_returned_items(days_later):
    found = features([event for day in MONTHS for event in bounced(day, days_later, f"rent{day}")])
    assert found == features([closed(f"rent{day}", day + days_later) for day in MONTHS])
    assert (found["returns_12m"], found["monthly_income_minor"], found["episodes_12m"]) == (5, 0, 0)


def test_a_reversal_that_names_no_item_undoes_its_debit_and_is_no_return():
    assert features([event for day in MONTHS for event in bounced(day, 2)]) == features([])


def test_an_item_that_is_both_reversed_and_closed_is_returned_once():
    events = bounced(-9, 1, "rent")
    assert features([*events, closed("rent", -8)])["returns_3m"] == 1
    assert features([closed("rent", -9), *events])["returns_3m"] == 1


def test_a_credit_that_is_taken_back_was_no_income_and_is_no_spending():
    wrong = [
        posting("in", 5_000_00, 5_008_00, -40),
        posting("out", -5_000_00, 8_00, -39, category="reversal"),
    ]
    assert features(wrong) == features([])


def test_a_fee_that_is_refunded_does_not_return_its_item():
    fee = posting("fee", -5_00, 3_00, -9, category="fee", item_id="rent")
    assert features(
        [fee, posting("back", 5_00, 8_00, -8, category="reversal", item_id="rent")]
    ) == features([])


@pytest.mark.parametrize(("day", "debits_30d"), [(-20, 600_00), (-70, 0)])
def test_a_reversal_of_a_part_or_of_a_forgotten_debit_comes_off_spending(day, debits_30d):
    out = posting("out", -900_00, -892_00, day)
    found = features([out, posting("back", 300_00, -592_00, -10, category="reversal")])
    assert (found["debits_30d_minor"], found["monthly_spending_minor"]) == (debits_30d, 200_00)
    assert (found["credits_30d_minor"], found["monthly_income_minor"]) == (0, 0)


def test_a_refund_of_less_than_the_item_does_not_return_it():
    back = posting("back", 5_00, -887_00, -8, category="reversal", item_id="rent")
    assert features([bounced(-9, 0, "rent")[0], back])["returns_3m"] == 0
