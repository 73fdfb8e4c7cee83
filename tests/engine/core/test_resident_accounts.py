"""Accounts stay open side by side in tables, and none of that shows."""

import random
from unittest.mock import patch

import numpy as np
import pytest

from paynopay_engine.core import Account, PartitionState, steps
from tests.bank import by_account, posting, request, run, stored_and_loaded, untidy_events


def stored(state):
    return state.stored(state.accounts)


@pytest.mark.parametrize("seed", range(3))
def test_accounts_that_grow_move_and_leave_memory_are_as_if_each_were_alone(seed):
    events = [one for one in untidy_events(seed, 1_500, accounts=40) if isinstance(one, dict)]
    state, store, decisions = PartitionState(), {}, []
    for first in range(0, len(events), 25):
        batch = events[first : first + 25]
        missing = set(state.accounts.lacking(one["account_id"] for one in batch))
        state.load((key, store.get(key)) for key in sorted(missing))
        decisions += run(batch, state=state, offsets=range(first, first + len(batch))).decisions
        store |= state.take_changes()
        state.shrink_to(15)
        assert len(state.accounts) <= 15
    for account_id, own in by_account(decisions).items():
        alone = PartitionState()
        placed = {at: one for at, one in enumerate(events) if one["account_id"] == account_id}
        outcome = run(placed.values(), state=alone, offsets=placed)
        assert by_account(outcome.decisions)[account_id] == own
        assert stored(alone)[account_id] == store[account_id]


def test_nothing_that_memory_once_held_reaches_a_stored_account():
    events, states, empty = untidy_events(1, 600, accounts=60), [], np.empty
    for filling in (0x00, 0xFF):

        def soiled(*arguments, filling=filling, **options):
            array = empty(*arguments, **options)
            array.reshape(-1).view(np.uint8)[:] = filling
            return array

        with patch("numpy.empty", soiled):
            run(events, batch_size=7, state=(state := PartitionState()))
            states.append(stored(state))
    assert states[0] == states[1]


def test_a_batch_that_fails_after_outgrowing_its_accounts_leaves_them_as_they_were():
    state = PartitionState()
    run([request("a", 5, 0), posting("p", 1, 1, account="B")], state=state)
    state.take_changes()
    before = stored(state)
    events = [request(f"i{n}", 5, 0, account=key) for n in range(100) for key in "ABC"]
    with patch.object(steps, "render", side_effect=MemoryError), pytest.raises(MemoryError):
        run(events, state=state)
    state.undo_batch()
    assert stored(state) == before
    assert state.take_changes() == {}
    assert run(events, state=stored_and_loaded(state)).messages == run(events, state=state).messages


@pytest.mark.parametrize("batch_size", [1, 50, 1_000])
def test_a_posting_that_names_no_item_settles_the_oldest_open_one_of_its_amount(batch_size):
    rng, events, waiting = random.Random(1), [], []
    for number in range(900):
        amount = rng.randrange(1, 60)
        if rng.random() < 0.6:
            events.append(request(f"i{number}", amount, 10**6))
            waiting.append((f"i{number}", amount))
        else:
            events.append(posting(f"p{number}", -amount, 10**6))
            if oldest := next((item for item in waiting if item[1] == amount), None):
                waiting.remove(oldest)
    run(events, batch_size=batch_size, state=(state := PartitionState()))
    left = Account.read(state.accounts["A"]).open_items()
    assert [(item.item_id, item.amount_minor) for item in left] == waiting
