import pytest

from paynopay_engine.core import PartitionState
from tests.bank import POLICY, balances, closed, posting, request, run

CHARGING = POLICY + '[[fee]]\nid = "paid-item"\non = "pay"\namount_minor = 10\n'
RETURNING = (
    POLICY
    + """[[rule]]
id = "no-transfers"
when = 'item_type == "transfer"'
action = "return"
mandatory = true
"""
)
MINUTE = 1 / 1_440


def reserved(events, policy=POLICY):
    state = PartitionState()
    run(events, policy, state=state)
    return sum(minor for days in state.exposure.values() for _, minor in days.values())


@pytest.mark.parametrize(
    ("other", "left"),
    [
        (posting("p", -60, 40, item_id="a"), 0),
        (posting("p", -55, 45, item_id="a"), 0),
        (posting("p", -60, 40), 0),
        (closed("a", outcome="cancelled"), 0),
        (posting("p", 60, 160, item_id="a", category="reversal"), 0),
        (posting("p", -55, 45), 60),
        (posting("p", -60, 100, day=-1), 60),
        (posting("p", 60, 160, item_id="a"), 60),
        (posting("p", -5, 95, item_id="a", category="fee"), 60),
        (posting("p", -60, 40, category="fee"), 60),
        (posting("p", -60, 40, category="reversal"), 60),
        (posting("p", -60, 40, item_id="b"), 60),
        (posting("p", -60, 40, item_id="a", presentment=2), 60),
        (closed("a", account="B"), 60),
    ],
)
def test_what_releases_a_reservation(other, left):
    assert reserved([request("a", 60, 100), other]) == left


def test_a_posting_that_names_no_item_settles_the_oldest_that_was_paid():
    asked = [
        request("no", 60, 500, item_type="transfer"),
        request("a", 60, 500),
        request("b", 60, 500),
    ]
    events = [*asked, posting("p", -60, 440)]
    assert reserved([*events, closed("no"), closed("a")], RETURNING) == 60
    assert reserved([*events, closed("b")], RETURNING) == 0


@pytest.mark.parametrize("first_is_closed", [[], [closed("a")]])
def test_a_posting_that_names_no_presentment_settles_the_one_that_was_paid(first_is_closed):
    events = [
        request("other", 60, 500),
        request("a", 60, 500, item_type="transfer"),
        *first_is_closed,
        request("a", 60, 500, presentment=2),
        posting("p", -60, 440, item_id="a"),
    ]
    assert reserved(events, RETURNING) == 60
    assert reserved([*events, closed("other")], RETURNING) == 0


@pytest.mark.parametrize(
    ("setting", "day", "balance"),
    [
        ("", 10, 40),
        ("", 11, 100),
        ("reservation_days = 60", 60, 40),
        ("reservation_days = 60", 61, 100),
    ],
)
def test_a_reservation_that_nothing_settles_lapses(setting, day, balance):
    outcome = run([request("a", 60, 100), request("b", 1, 100, day)], POLICY + setting)
    assert (balances(outcome)[1], outcome.lapsed) == (balance, balance == 100)


def test_a_long_reservation_is_released_after_its_id_has_left_the_window():
    events = [
        request("a", 60, 100),
        posting("p", 1, 101, 40),
        posting("q", -60, 41, 50, item_id="a"),
    ]
    assert reserved(events, POLICY + "reservation_days = 60") == 0


@pytest.mark.parametrize(
    ("shown", "used", "fees", "doubts"),
    [
        (300, 50, 10, False),
        (100, 50, 10, False),  # the first is posted
        (50, 50, 10, False),  # and both
        (250, 0, 0, True),  # the second alone, or something else of its amount
        (70, -180, 0, True),
        (59, -191, 10, True),  # it is short even if both are posted
        (301, 51, 0, True),
    ],
)
def test_an_item_that_the_balance_may_already_have_costs_no_fee(shown, used, fees, doubts):
    events = [request("a", 200, 300), request("b", 50, 300), request("c", 60, shown, MINUTE)]
    last = run(events, CHARGING).decisions[-1]
    assert (last.balance_used_minor, last.total_fees_minor) == (used, fees)
    assert any("may already be in it" in reason for reason in last.reasons) == doubts


def test_the_fall_may_include_the_items_fees():
    assert balances(run([request("a", 200, 0), request("b", 1, -210)], CHARGING)) == [0, -210]


@pytest.mark.parametrize("names", [True, False])
@pytest.mark.parametrize("seq", [lambda n: n, lambda n: None], ids=["counted", "timed"])
def test_however_far_postings_lag_each_item_is_counted_once(names, seq):
    def asked(n):
        return request(f"i{n}", 100, 1_000 - 100 * n, 2 * n * MINUTE, balance_seq=seq(n))

    def posted(n):
        fields = {"item_id": f"i{n}" if names else None, "balance_seq": seq(n + 1)}
        return posting(f"p{n}", -100, 900 - 100 * n, (2 * n + 1) * MINUTE, **fields)

    for lag in range(6):
        events = [
            event
            for n in range(8)
            for event in [asked(n), *([posted(n - lag)] if n >= lag else [])]
        ]
        assert balances(run(events)) == list(range(1_000, 200, -100)), lag


def test_doubt_lasts_until_the_postings_have_explained_the_balance():
    events = [
        request("a", 200, 300),
        request("b", 100, 270, 2 * MINUTE),
        closed("b", 2 * MINUTE),
        request("c", 100, 270, 3 * MINUTE),
        closed("c", 3 * MINUTE),
        posting("card", -30, 270, MINUTE),
        request("d", 100, 270, 4 * MINUTE),
    ]
    assert [d.total_fees_minor for d in run(events, CHARGING).decisions] == [0, 0, 0, 10]


def test_an_item_is_reserved_again_when_the_fall_proves_to_be_another_s():
    events = [
        request("a", 200, 300),
        request("b", 1, 100, 2 * MINUTE),
        posting("p", -200, 100, MINUTE, category="fee"),
        request("c", 1, 100, 3 * MINUTE),
    ]
    assert balances(run(events)) == [300, 100, -101]


@pytest.mark.parametrize("late", [{"day": MINUTE}, {"day": 3 * MINUTE}])
def test_a_balance_from_before_an_item_was_posted_does_not_free_its_money(late):
    events = [
        request("a", 200, 300),
        request("b", 1, 100, 2 * MINUTE),
        request("c", 1, 300, **late),
    ]
    assert balances(run(events)) == [300, 100, 99]


def test_postings_in_the_wrong_order_count_no_item_twice():
    events = [request("a", 200, 300), request("b", 50, 300), posting("q", -50, 50, item_id="b")]
    assert balances(run([*events, request("c", 1, 50)]))[-1] == 50


def test_a_deposit_of_just_the_rent_does_not_hide_that_the_rent_has_gone():
    events = [request("a", 500, 600), posting("p", 500, 600, MINUTE), request("b", 1, 600, MINUTE)]
    assert balances(run(events)) == [600, 600]


@pytest.mark.parametrize("names", [{}, {"item_id": "a"}])
def test_a_posting_that_overtakes_its_request_without_naming_it_costs_no_fee(names):
    events = [posting("p", -80, 20, MINUTE, **names), request("a", 80, 100, presentment=2)]
    decisions = run([*events, request("b", 10, 20, 3)], CHARGING).decisions
    assert [(d.in_doubt_minor, d.total_fees_minor) for d in decisions] == [(80, 0), (80, 0)]
