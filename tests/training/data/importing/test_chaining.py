from itertools import pairwise
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paynopay_training.data.importing.chaining import in_order
from paynopay_training.data.importing.entry import Entry


def ledger(*days, opening=0):
    entries, balance = [], opening
    for day, amounts in enumerate(days):
        for amount in amounts:
            balance += amount
            entries.append(Entry(len(entries), "a", day, amount, balance, None, None, "debit"))
    return entries


def reordered(entries, seed=0, tolerance=0):
    shuffled = Random(seed).sample(entries, len(entries))
    return list(in_order(sorted(shuffled, key=lambda entry: entry.time_us), tolerance))


def breaks(entries, tolerance=0):
    return sum(abs(b.before_minor - a.balance_minor) > tolerance for a, b in pairwise(entries))


@given(st.lists(st.lists(st.integers(-3, 3), min_size=1, max_size=14), max_size=5), st.integers())
def test_a_whole_ledger_chains_despite_equal_amounts_and_cycles(days, seed):
    entries = ledger([100], *days)
    result = reordered(entries, seed)
    assert breaks(result) == 0
    assert sorted(result) == entries


@given(st.lists(st.integers(-3, 3), min_size=1, max_size=14), st.integers())
def test_an_accounts_first_day_chains_into_its_second(amounts, seed):
    assert breaks(reordered(ledger(amounts, [7]), seed)) == 0


@pytest.mark.parametrize("seed", range(4))
def test_a_day_that_returns_to_its_opening_starts_from_the_previous_close(seed):
    entries = ledger([100], [-300, 300], [300, -300], [5])
    assert reordered(entries, seed) == entries


@pytest.mark.parametrize("rows_in_a_fragment", [1, 4])
@pytest.mark.parametrize("seed", range(3))
def test_fragments_are_placed_by_the_previous_close_and_the_next_opening(rows_in_a_fragment, seed):
    first, second, third = ([-n - start for n in range(rows_in_a_fragment)] for start in (1, 7, 15))
    entries = ledger([1000], [*first, 9000, *second, -20000, *third], [-1])
    seen = [entry for entry in entries if abs(entry.amount_minor) < 9000]
    assert reordered(seen, seed) == seen


def test_fragments_with_gaps_on_every_side_leave_the_least_money_unexplained():
    entries = ledger([9000], [-500, -10, -500, -20, -500, -30, -500], [-1])
    seen = [entry for entry in entries if entry.amount_minor != -500]
    assert reordered(seen) == seen


def test_a_file_that_already_chains_keeps_its_order_where_balances_allow_two():
    entries = ledger([100], [-50, 50, 70, -70], [1])
    assert list(in_order(entries, 0)) == entries


def test_thousands_of_rounded_rows_in_a_day_chain_within_the_tolerance():
    random = Random(1)
    exact = ledger([1], [random.randint(-50_000, 50_000) for _ in range(5000)], [1])
    rounded = [e._replace(amount_minor=e.amount_minor + random.choice((-10, 0, 10))) for e in exact]
    result = reordered(rounded, tolerance=10)
    assert breaks(result, 10) == 0
    assert sorted(result) == rounded


def test_thousands_of_rows_with_gaps_give_one_order_and_no_needless_break():
    random = Random(2)
    whole = ledger([1], [random.choice((-500, -100, 100, 300)) for _ in range(4000)], [1])
    seen = [entry for entry in whole if random.random() > 0.1]
    one, other = (reordered(seen, seed) for seed in (1, 2))
    assert breaks(one) <= breaks(seen)
    assert [entry[1:] for entry in one] == [entry[1:] for entry in other]
