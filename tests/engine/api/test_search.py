"""Finding a decision on its topic takes a few reads, however long the topic and old the item."""

import random
import time
from statistics import mean

import pytest
from msgspec.structs import replace

from paynopay_contracts.decisions import encode_output
from paynopay_engine.api.decisions import Search, Wanted
from paynopay_engine.servers.memory import MemoryGateway, MemoryLog, Transaction
from tests.bank import request, run


class Topic(MemoryGateway):
    """One partition's decisions, with a count of the offsets read. Items are named by number."""

    def __init__(self, source_offsets, aborted=lambda _: 0):
        super().__init__(MemoryLog(1))
        self.source_offsets, self.reads, self.offsets_read = source_offsets, 0, 0
        (decision,) = run([request("a", 5, 10)]).decisions
        for number, at in enumerate(source_offsets):
            data = encode_output(replace(decision, item_id=str(number), source_offset=at))
            for _ in range(aborted(number)):
                self.log.append("decisions", 0, data, Transaction("aborted"))
            self.log.append("decisions", 0, data)
        self.asked_at = source_offsets[-1] + 1
        self.log.offsets[0] = self.asked_at + 1

    def fetch(self, topic, partition, span, deadline):
        self.reads, self.offsets_read = self.reads + 1, self.offsets_read + len(span)
        return super().fetch(topic, partition, span, deadline)

    def find(self, number, decided_at, seconds=60):
        wanted = Wanted(0, ("A", str(number), 1, 0), True, decided_at, self.asked_at)
        return Search(self, wanted, time.monotonic() + seconds).answer()

    def reads_to_find(self, number):
        self.reads = 0
        assert self.find(number, self.source_offsets[number]).item_id == str(number)
        return self.reads


def rising(gaps):
    total = 0
    return [total := total + gap for gap in gaps]


@pytest.mark.parametrize("count", [400, 125_000])
def test_under_steady_traffic_an_item_of_any_age_takes_three_reads_at_most(count):
    rng = random.Random(count)
    topic = Topic(rising(1 + int(rng.expovariate(0.1)) for _ in range(count)))
    assert max(map(topic.reads_to_find, [0, *rng.sample(range(count), 200), count - 1])) <= 3
    assert topic.offsets_read < 100 * 202


def test_every_decision_is_found_among_bursts_aborted_runs_and_reviews_that_end_together():
    rng = random.Random(1)
    stretches = [[rng.choice([1, 1, 30, 5_000])] * rng.randrange(1, 400) for _ in range(40)]
    stretches.insert(20, [0] * 4_500)
    gaps = [gap for stretch in stretches for gap in stretch]
    topic = Topic(rising([10**6, *gaps]), lambda number: 700 * (number % 997 == 0))
    reads = list(map(topic.reads_to_find, range(0, len(gaps), 23)))
    assert mean(reads) < 15  # halving alone would take 9, and the reviews 3 more
    assert max(reads) < 50  # a scan would take hundreds


@pytest.mark.parametrize("decided_at", [0, 15, 20, 10**9, None])
def test_a_decision_that_is_not_there_is_said_to_be_gone(decided_at):
    assert Topic(list(range(10, 5_000, 10))).find("other", decided_at) is None


def test_a_decision_that_is_not_committed_yet_is_waited_for_and_not_said_to_be_gone():
    topic = Topic([10, 20])
    topic.asked_at = 40
    with pytest.raises(TimeoutError):
        topic.find("next", 30, seconds=0.05)


def test_an_item_whose_account_kept_no_offset_is_found_all_the_same():
    assert Topic(list(range(5_000))).find(7, None).source_offset == 7
