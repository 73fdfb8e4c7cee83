from paynopay_engine.core import PartitionState
from paynopay_engine.worker.clocks import Clocks


def sent_at(state, seconds):
    clocks = Clocks()
    return [now for now in seconds for _ in clocks.to_send(state, now, late_posting_seconds=300)]


def test_a_review_and_a_fee_that_fall_due_each_get_one_clock():
    state = PartitionState(deadlines={"A": {"1:a": 1_000}}, fee_deadlines={"A": {"1:a": 1_005}})
    assert sent_at(state, range(990, 2_000)) == [1_000, 1_005]


def test_a_fee_that_is_long_overdue_when_first_seen_still_waits_for_late_postings():
    state = PartitionState(deadlines={"A": {"1:a": 0}}, fee_deadlines={"B": {"1:b": 0}})
    assert sent_at(state, range(9_000, 9_999)) == [9_000, 9_300]
