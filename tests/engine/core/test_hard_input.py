import json

import pytest

from paynopay_contracts.decisions import encode_output, parse_reject
from paynopay_contracts.events import MAX_DEPTH, MAX_EVENT_BYTES
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.core import Account, PartitionState
from paynopay_engine.core._kernels import validate
from paynopay_engine.core.state.accounts import Accounts
from paynopay_engine.servers.log import LogError, messages_of
from paynopay_engine.servers.memory import (
    MemoryLog,
    MemoryStore,
    MemoryTransactionalConsumer,
)
from paynopay_engine.servers.publishing import publish_lines
from paynopay_engine.worker.embedded import Embedded
from paynopay_engine.worker.loop import Tuning, Worker
from paynopay_engine.worker.metrics import Metrics
from tests.bank import causes, closed, line, posting, request, rules_only, run, update

GOOD = line(request("a", 777, 0))


def with_extra(value):
    return GOOD[:-1] + b', "extra": ' + value + b"}"


def nested(depth):
    return with_extra(b"[" * (depth - 1) + b"]" * (depth - 1))


def of_size(size):
    return with_extra(b'"' + b"x" * (size - len(with_extra(b'""'))) + b'"')


@pytest.mark.parametrize(
    ("message", "detail"),
    [
        (of_size(MAX_EVENT_BYTES + 1), "65,536 bytes"),
        (b"\x00" * 5_000_000, "65,536 bytes"),
        (nested(MAX_DEPTH + 1), "128 levels"),
        (nested(30_000), "128 levels"),
        (b"", "tombstone"),
        (with_extra(b'"\xff"'), "not UTF-8"),
        (GOOD.replace(b'"A"', rb'"\ud800"'), ""),
        (GOOD + b"," + GOOD, "trailing"),
        (b"[" + GOOD + b"]", "object"),
        (GOOD.replace(b"777", b"NaN"), "malformed"),
        (GOOD.replace(b"777", b"1e999"), "amount_minor"),
        (GOOD.replace(b"777", b"9" * 5_000), "amount_minor"),
        (GOOD.replace(b"777", b"1000000000000001"), "amount_minor"),
        (GOOD.replace(b"777", b'"777"'), "amount_minor"),
        (GOOD.replace(b"777", b"true"), "amount_minor"),
        (GOOD.replace(b'"A"', b"7"), "account_id"),
        (line(request("x" * 257, 1, 0)), "item_id"),
        (line(update(score=1e31)), "attributes"),
        (line(update(score={"nested": 1})), "attributes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_hard_message_is_rejected_with_its_cause_and_its_bytes(message, detail):
    outcome = run([message, GOOD])
    assert len(outcome.decisions) == 1
    published = encode_output(*outcome.rejects)
    assert len(published) < 500_000  # well within what a broker takes
    reject = parse_reject(published)
    assert reject.cause == "invalid"
    assert detail in reject.detail
    assert (reject.event_base64 or reject.event.encode()) == message[:MAX_EVENT_BYTES]
    assert reject.truncated == (len(message) > MAX_EVENT_BYTES)


@pytest.mark.parametrize(
    "message",
    [of_size(MAX_EVENT_BYTES), nested(MAX_DEPTH), with_extra(b'"\\"' + b"[" * 999 + b'"')],
)
def test_a_message_at_the_limits_is_decided(message):
    assert len(run([message]).decisions) == 1


def test_the_largest_amounts_cannot_overflow_an_account():
    state = PartitionState()
    outcome = run([request(str(n), 10**15, -(10**15)) for n in range(7)], state=state)
    assert causes(outcome) == ["account_full"] * 2
    assert outcome.decisions[-1].balance_used_minor == -5 * 10**15
    assert Account.read(state.accounts["A"]).head.reserved_minor == 5 * 10**15


def test_a_full_account_refuses_more_until_items_close_or_ids_expire(monkeypatch):
    monkeypatch.setattr(validate, "MAX_OPEN_ITEMS", 2)
    outcome = run([*(request(item, 1, 9) for item in "abc"), closed("a"), request("c", 1, 9)])
    assert (len(outcome.decisions), causes(outcome)) == (3, ["account_full"])

    monkeypatch.setattr(validate, "MAX_RECENT_IDS", 2)
    days = [0, 0, 0, 40, 40]
    outcome = run([posting(str(number), 1, 1, day) for number, day in enumerate(days)])
    assert [reject.source_offset for reject in outcome.rejects] == [2]

    halves = [update(**{f"{half}{n}": n for n in range(600)}) for half in "ab"]
    assert causes(run(halves)) == ["account_full"]


def test_an_event_dated_2099_leaves_the_account_s_windows_alone():
    before, after = posting("p", 900, 900, -3), request("a", 999, 900)
    stray = [posting("q", 1, 1, "2099-01-01T00:00:00Z"), closed("z", "2099-01-01T00:00:00Z")]
    features = run([before, *stray, after]).decisions[0].feature_values()
    assert features == run([before, after]).decisions[0].feature_values()
    assert features["credits_7d_minor"] == 900


def test_a_burst_of_20000_items_on_one_account_does_not_starve_the_others():
    embedded = Embedded(rules_only())
    events = [request(str(number), 1, 10_000) for number in range(20_000)]
    others = [request("a", 1, 1, account=f"B{number}") for number in range(20)]
    publish_lines(map(line, events + others), embedded.log)
    while not embedded.worker.step():
        pass
    early = [json.loads(data) for _, (_, _, data) in messages_of(embedded.log, "decisions")]
    assert 0 < sum(decision["account_id"] != "A" for decision in early) < len(early) < 20_000
    embedded.drain()
    decisions = [json.loads(data) for _, (_, _, data) in messages_of(embedded.log, "decisions")]
    burst = [d["balance_used_minor"] for d in decisions if d["account_id"] == "A"]
    assert burst == list(range(10_000, -10_000, -1))
    assert len(decisions) == 20_020


def test_a_backlog_over_many_accounts_stays_within_the_cache_in_service_and_in_recovery():
    log, store, bundle = MemoryLog(2), MemoryStore(), rules_only()
    publish_lines((line(posting("p", 1, 1, account=str(n))) for n in range(20_000)), log)
    held = []

    class Watched(Accounts):
        def end_batch(self):
            super().end_batch()
            held.append(len(self))

    for limit in (250 + 2 * 100, 250 + 2_000):  # its share of the cache, and a batch or a chunk
        tuning = Tuning(batch_size=200, cache_accounts=500)
        consumer = MemoryTransactionalConsumer(log)
        worker = Worker(log, consumer, store, bundle, BundleRegistry(None), Metrics(), tuning)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(
                "paynopay_engine.worker.partition.PartitionState",
                lambda n: PartitionState(n, Watched()),
            )
            while worker.step() or not worker.ready:
                pass
        worker.close()
        assert 250 < max(held) <= 2 * limit
        assert sum(len(partition.accounts) for partition in store.partitions.values()) == 20_000
        store.partitions.clear()


def test_a_batch_that_outlasts_its_transaction_is_taken_in_smaller_ones():
    class Impatient(MemoryTransactionalConsumer):
        def send(self, topic, partition, messages):
            if len(messages) > 60:
                raise LogError("the transaction timed out")
            super().send(topic, partition, messages)

    log, bundle, tuning = MemoryLog(1), rules_only(), Tuning(retry_seconds=0)
    publish_lines((line(request(str(number), 1, 0)) for number in range(500)), log)
    worker = Worker(
        log, Impatient(log), MemoryStore(), bundle, BundleRegistry(None), Metrics(), tuning
    )
    for _ in range(200):
        worker.step()
    assert len(list(messages_of(log, "decisions"))) == 500
