import numpy as np
import pytest

from paynopay_training.train.profit import Stakes
from tests.bank import posting, request, rules_only
from tests.training.overdrafts import history_of

POLICY = """
currency = "EUR"
limits.max_overdraft_minor = 800_00
economics = {interest_rate = 0.395, loss_given_default = 0.5, wrong_return_cost_minor = 5_00}
fee = [{id = "paid", on = "pay", amount_minor = 10_00}, {id = "back", on = "return", amount_minor = 99_00}]
"""  # noqa: E501


@pytest.fixture
def stakes(tmp_path):
    """A is cured. B never is, and its two items make one overdraft of 900."""
    events = [
        request("a", 150_00, 50_00),
        posting("a", -150_00, -100_00, item_id="a"),
        request("b", 300_00, 100_00, account="B"),
        request("c", 700_00, 100_00, account="B"),
        posting("b", -300_00, -200_00, account="B", item_id="b"),
        posting("c", -700_00, -900_00, account="B", item_id="c"),
        posting("in", 100_00, 0, 3),
        posting("end", 1, 1, 60),
    ]
    return Stakes(history_of(tmp_path, events).rows, rules_only(POLICY).policy.definition)


def test_an_overdraft_is_lost_once_and_only_a_cure_earns_fees(stakes):
    result = stakes.result(np.array([True, True, True]))
    assert result.net_value_minor == 10_00 + 1_00 - 900_00 // 2
    assert (result.not_cured_paid, result.cured_returned) == (2, 0)


def test_a_return_costs_only_if_the_item_would_have_cured_and_earns_nothing(stakes):
    assert stakes.result(np.array([False, False, False])).net_value_minor == -5_00


def test_the_curve_runs_from_returning_all_to_paying_all_and_never_splits_a_tie(stakes):
    shares, values = stakes.curve(np.array([2.0, 1.0, 1.0]))
    assert shares == pytest.approx([0, 1 / 3, 1])
    assert values == pytest.approx([-5_00, 11_00, -439_00])


def test_no_chance_of_cure_pays_an_item_over_the_limit(stakes):
    assert (stakes.advantage(np.array([0.5, 0.99, 1.0])) >= 0).tolist() == [False, True, False]


def test_the_best_fixed_limit_stops_before_the_losses(stakes):
    assert stakes.best_limit_minor() == 100_00
