"""What the worker assumes of its log and store, asked of the parts in memory and the real ones."""

from contextlib import closing

import pytest

from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.kafka.log import KafkaLog
from paynopay_engine.servers.kafka.publisher import KafkaPublisher
from paynopay_engine.servers.kafka.transactional_consumer import KafkaTransactionalConsumer
from paynopay_engine.servers.log import TOPICS, Committed, LogError, partition_of, read_span
from paynopay_engine.servers.memory import (
    MemoryLog,
    MemoryStore,
    MemoryTransactionalConsumer,
)
from paynopay_engine.servers.redis import RedisStore
from paynopay_engine.servers.store import Checkpoint, UnexpectedCheckpointError
from tests.streaming import until


class Told:
    """A listener that keeps what it hears."""

    def __init__(self):
        self.heard, self.held = [], None

    def assigned(self, partitions):
        self.heard.append("assigned")
        self.held = list(partitions)

    def revoked(self):
        self.heard.append("revoked")
        self.held = None

    def lost(self):
        self.heard.append("lost")
        self.held = None


class Group:
    """Two partitions, and the consumers that a test puts on them."""

    def __init__(self):
        self.told = {}

    def join(self, *others, **options):
        """Add a consumer, ready to write. `others` keep polling, as a rebalance needs them to."""
        consumer = self.new_consumer(**options)
        self.told[consumer] = Told()
        consumer.join(self.told[consumer])
        consumer.reset()
        self.share(consumer, *others)
        return consumer

    def share(self, *consumers):
        def settled():
            for consumer in consumers:
                assert consumer.poll(10, 0.01) == {}
            held = [self.told[consumer].held for consumer in consumers]
            return all(held) and sorted(n for some in held for n in some) == [0, 1]

        until(settled)

    def publish(self, partition, *values):
        key = next(key for key in "ABCDEF" if partition_of(key, 2) == partition)
        for value in values:
            self.publisher.send(key, value)
        self.publisher.flush()

    def await_end(self, topic, offset):
        until(lambda: self.log.spans(0)[topic].stop == offset)

    def held(self, topic, start=0):
        span = range(start, self.log.spans(0)[topic].stop)
        return [(offset, value) for offset, _, value in read_span(self.log, topic, 0, span)]

    def settled_offset(self):
        return until(lambda: (found := self.log.committed(0)) != "pending" and [found])[0]

    def leave(self, consumer):
        del self.told[consumer]
        consumer.close()

    def close(self):
        for consumer in self.told:
            consumer.close()


class MemoryGroup(Group):
    def __init__(self):
        super().__init__()
        self.log = self.publisher = MemoryLog(2)

    def new_consumer(self, **_):
        return MemoryTransactionalConsumer(self.log)

    def outwait_consumer(self, consumer):
        self.log.expel(consumer)

    def outwait_transaction(self):
        self.log.end(*self.log.open, "aborted")


class KafkaGroup(Group):
    def __init__(self, connection):
        super().__init__()
        self.log = KafkaLog(connection).open(create=True, partitions=2)
        self.publisher = KafkaPublisher(self.log)

    def new_consumer(self, impatient=False):
        return (
            KafkaTransactionalConsumer(self.log, 2, stall_seconds=2)
            if impatient
            else KafkaTransactionalConsumer(self.log, 30)
        )

    def outwait_consumer(self, consumer):
        """An impatient consumer that does not poll loses its place by itself."""

    def outwait_transaction(self):
        until(lambda: self.log.committed(0) != "pending")


@pytest.fixture(params=["memory", pytest.param("kafka", marks=pytest.mark.servers)])
def group(request, name):
    if request.param == "memory":
        group = MemoryGroup()
    else:
        group = KafkaGroup(Connection.of(kafka=request.getfixturevalue("kafka").address, name=name))
    with closing(group):
        yield group


def write(consumer, *values, topic="decisions"):
    consumer.send(topic, 0, [("A", value) for value in values])


def take(consumer, count, limit=10):
    taken = []

    def enough():
        batch = consumer.poll(limit, 0.05)
        assert sum(map(len, batch.values())) <= limit
        taken.extend((n, offset, value) for n in batch for offset, _, value in batch[n])
        return len(taken) >= count

    until(enough)
    return taken


def test_readers_see_only_committed_messages_and_pass_the_offsets_that_markers_take(group):
    consumer = group.join()
    write(consumer, b"kept")
    consumer.commit()
    write(consumer, b"aborted")
    group.await_end("decisions", 3)
    consumer.reset()
    write(consumer, b"kept too")
    consumer.commit()
    group.await_end("decisions", 6)
    assert group.held("decisions") == [(0, b"kept"), (4, b"kept too")]
    assert group.log.spans(0) == dict.fromkeys(TOPICS, range(0)) | {"decisions": range(6)}


def test_an_open_transaction_hides_what_others_commit_after_it(group):
    slow = group.join()
    quick = group.join(slow)
    write(quick, b"before")
    quick.commit()
    group.await_end("decisions", 2)
    write(slow, b"open")
    group.await_end("decisions", 3)
    write(quick, b"after")
    quick.commit()
    group.await_end("decisions", 5)
    with closing(group.log.reader("decisions", 0, 0)) as reader:
        seen = []

        def reached(offset):
            seen.extend(value for _, _, value in reader.read(10))
            return reader.position >= offset

        until(lambda: reached(2))
        assert not any(reached(3) for _ in range(20))
        assert seen == [b"before"]
        slow.commit()
        until(lambda: reached(6))
        assert seen == [b"before", b"open", b"after"]


def test_the_groups_offset_is_pending_until_its_transaction_is_committed_or_reset(group):
    consumer = group.join()
    assert group.settled_offset() is None
    consumer.send_offsets({0: Committed(3)})
    write(consumer, b"done")  # which waits for the broker to have the offsets
    assert group.log.committed(0) == "pending"
    consumer.commit()
    assert group.settled_offset() == 3
    consumer.send_offsets({0: Committed(7)})
    write(consumer, b"undone")
    assert group.log.committed(0) == "pending"
    consumer.reset()
    assert group.settled_offset() == 3
    assert group.held("decisions") == [(0, b"done")]


def test_commit_returns_an_offset_after_its_messages_and_before_any_to_come(group):
    consumer = group.join()
    write(consumer, b"one", b"two")
    write(consumer, b"bad", topic="rejects")
    first = consumer.commit()
    write(consumer, b"three")
    second = consumer.commit()
    assert first == {("decisions", 0): 3, ("rejects", 0): 2}
    assert second == {("decisions", 0): 5}
    assert group.held("decisions", start=3) == [(3, b"three")]


def test_a_transaction_may_hold_more_messages_than_a_producer_s_queue(group):
    consumer = group.join()
    write(consumer, *[b"overdue"] * 150_000)
    assert consumer.commit() == {("decisions", 0): 150_001}


def test_a_consumer_that_the_group_has_left_behind_cannot_commit(group):
    zombie = group.join(impatient=True)
    group.outwait_consumer(zombie)
    heir = group.join()
    heir.send_offsets({0: Committed(1)})
    write(heir, b"the heir's")
    heir.commit()
    write(zombie, b"the zombie's")
    with pytest.raises(LogError, match=r"moved on|Unknown member|generation"):  # noqa: PT012
        zombie.send_offsets({0: Committed(2)})
        zombie.commit()
    zombie.reset()
    assert group.settled_offset() == 1
    assert [value for _, value in group.held("decisions")] == [b"the heir's"]


def test_a_transaction_that_timed_out_cannot_commit_and_the_consumer_can_start_again(group):
    consumer = group.join(impatient=True)
    consumer.send_offsets({0: Committed(1)})
    write(consumer, b"too slow")
    group.outwait_transaction()
    with pytest.raises(LogError):
        consumer.commit()
    consumer.reset()
    write(consumer, b"again")
    consumer.commit()
    assert group.settled_offset() is None
    assert [value for _, value in group.held("decisions")] == [b"again"]


def test_a_consumer_delivers_only_what_it_follows_from_the_offset_that_it_is_given(group):
    group.publish(0, b"a", b"b", b"c")
    group.publish(1, b"x", b"y")
    consumer = group.join()
    consumer.follow({0: 1})
    assert take(consumer, 2, limit=1) == [(0, 1, b"b"), (0, 2, b"c")]
    assert consumer.progress(0) == (3, 3)
    consumer.follow({0: 2, 1: 0})
    assert sorted(take(consumer, 3, limit=1)) == [(0, 2, b"c"), (1, 0, b"x"), (1, 1, b"y")]


def test_progress_never_runs_ahead_of_what_was_delivered_since_the_last_follow(group):
    # The worker commits its progress, so one that ran ahead would lose events.
    group.publish(0, b"a", b"b", b"c")
    consumer = group.join()
    for _ in range(10):
        consumer.follow({0: 1})
        assert consumer.progress(0) in (None, (1, 3))
        take(consumer, 2)


def test_progress_is_known_on_a_partition_that_brings_nothing_new(group):
    group.publish(0, b"a")
    consumer = group.join()
    consumer.follow({0: 1, 1: 0})
    until(lambda: not consumer.poll(10, 0.05) and consumer.progress(0) and consumer.progress(1), 20)
    assert (consumer.progress(0), consumer.progress(1)) == ((1, 1), (0, 0))


def test_a_rebalance_takes_all_partitions_away_first_and_stops_delivery(group):
    first = group.join()
    first.follow({0: 0, 1: 0})
    second = group.join(first)
    assert group.told[first].heard == ["assigned", "revoked", "assigned"]
    group.publish(0, b"a")
    group.publish(1, b"b")
    group.leave(second)
    group.share(first)
    assert not any(first.poll(10, 0.02) for _ in range(10))


@pytest.fixture(params=["memory", pytest.param("redis", marks=pytest.mark.servers)])
def store(request, name):
    if request.param == "memory":
        return MemoryStore()
    return RedisStore(Connection.of(redis=request.getfixturevalue("redis_server").url, name=name))


def at(offset):
    offsets = {"events": offset, "decisions": 2, "rejects": 1}
    return Checkpoint(
        partitions=2, time_zone="UTC", offsets=offsets, exposure={"EUR": {20_000: (1, 5_00)}}
    )


def test_a_checkpoint_adds_its_accounts_to_those_of_its_own_partition(store):
    assert store.checkpoint(0) is None
    store.write(0, None, at(5), {"A": b"old", "offset": b"\0", "žůž": b"kept"})
    store.write(0, 5, at(9), {"A": b"new"})
    assert (store.checkpoint(0), store.checkpoint(1)) == (at(9), None)
    found = store.read({0: (9, ["A", "offset", "žůž", "checkpoint"]), 1: (None, ["A"])})
    assert found == {0: [b"new", b"\0", b"kept", None], 1: [None]}


MISMATCHES = [(None, 0), (None, 5), (0, None), (5, None), (5, 4), (5, 6)]


@pytest.mark.parametrize(("stored", "expected"), MISMATCHES)
def test_a_write_that_builds_on_another_checkpoint_changes_nothing(store, stored, expected):
    if stored is not None:
        store.write(0, None, at(stored), {})
    before = store.checkpoint(0)
    with pytest.raises(UnexpectedCheckpointError):
        store.write(0, expected, at(9), {"A": b"stale"})
    assert store.checkpoint(0) == before
    assert store.read({0: (stored, ["A"])}) == {0: [None]}


@pytest.mark.parametrize("accounts", [["A"], []])
@pytest.mark.parametrize(("stored", "expected"), MISMATCHES)
def test_an_account_is_never_taken_for_new_under_another_checkpoint(
    store, stored, expected, accounts
):
    if stored is not None:
        store.write(0, None, at(stored), {})
    with pytest.raises(UnexpectedCheckpointError):
        store.read({1: (None, ["B"]), 0: (expected, accounts)})


def test_a_write_that_arrives_twice_cannot_undo_a_later_one(store):
    store.write(0, None, at(5), {"A": b"first"})
    store.write(0, 5, at(7), {"A": b"second"})
    store.write(0, 7, at(9), {"A": b"third"})
    with pytest.raises(UnexpectedCheckpointError):
        store.write(0, 5, at(7), {"A": b"second"})
    assert store.read({0: (9, ["A"])}) == {0: [b"third"]}
