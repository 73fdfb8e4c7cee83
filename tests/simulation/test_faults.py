"""PAYNOPAY_SEEDS=5000 runs more seeds; PAYNOPAY_FIRST_SEED=N starts elsewhere."""

import json
import os
from collections import Counter
from unittest import mock

import pytest

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.core import Engine, PartitionState, read_record
from paynopay_engine.core.decisions import rounds
from paynopay_engine.stream.adapters.memory import (
    MemoryLog,
    MemoryStore,
    MemoryTransactionalConsumer,
)
from paynopay_engine.stream.join import Join
from paynopay_engine.stream.log import OUTPUTS
from paynopay_engine.stream.partition import Partition
from tests.bank import by_account, told_the_chance
from tests.simulation import auditor
from tests.simulation.feed import Feed
from tests.simulation.world import World

FIRST = int(os.environ.get("PAYNOPAY_FIRST_SEED", 0))
SEEDS = range(FIRST, FIRST + int(os.environ.get("PAYNOPAY_SEEDS", 300)))


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return told_the_chance(tmp_path_factory.mktemp("bundle"), auditor.POLICY)


def undisturbed(events, bundle):
    state = PartitionState()
    records = [read_record(number, *message[2:]) for number, message in enumerate(events)]
    return state, Engine(state, bundle, BundleRegistry(None)).process(records)


def simulate(seed, bundle):
    feed = Feed(seed, days=70 if seed % 2 else 6, punctual=seed % 3 == 0)
    world = World(seed, bundle, feed.sent).run()
    events = world.committed("events")
    decisions = [json.loads(data) for *_, data in world.committed("decisions")]
    rejects = [json.loads(data) for *_, data in world.committed("rejects")]

    fates, accounts, seen = auditor.audit(events)
    assert len(fates) >= len(feed.sent)
    assert len({decision["decision_id"] for decision in decisions}) == len(decisions)
    assert len(decisions) == sum(len(account.decisions) for account in accounts.values())
    assert [((r["source_partition"], r["source_offset"]), r["cause"]) for r in rejects] == [
        (at, fate) for at, fate in fates.items() if fate not in ("decided", "applied", "repeat")
    ]
    for name, account in accounts.items():
        made = [decision for decision in decisions if decision["account_id"] == name]
        for decision, wanted in zip(made, account.decisions, strict=True):
            features = wanted.pop("features", {})
            assert wanted == {key: decision[key] for key in wanted}
            assert features == {name: decision["features"][name] for name in features}
        assert not account.ledger.holding("review")
    for decision in decisions:
        if (decision["action"], decision["decided_by"]) == ("pay", "model"):
            assert decision["amount_minor"] - decision["balance_used_minor"] <= auditor.LIMIT

    state, calm = undisturbed(events, bundle)
    assert by_account(decisions) == by_account(calm.decisions)
    tally = Counter(fates.values())
    assert (calm.applied, calm.repeats) == (tally["applied"], tally["repeat"])
    stored = {
        account_id: data
        for partition in world.store.partitions.values()
        for account_id, data in partition.accounts.items()
    }
    assert stored == state.stored(state.accounts)
    if feed.punctual:  # the longest outage there can be: no clock comes until all else has
        _, held_up = undisturbed(sorted(events, key=lambda one: b'"clock"' in one[3]), bundle)
        assert by_account(decisions) == by_account(held_up.decisions)
    seen.update(fee["waiver"] for decision in decisions for fee in decision["fees"])
    seen.update(decision["decided_by"] for decision in decisions)
    return world.faults + seen + tally


@pytest.mark.slow
def test_each_item_gets_one_decision_and_the_same_one_whatever_breaks(bundle):
    seen = Counter()
    for seed in SEEDS:
        try:
            seen += simulate(seed, bundle)
        except (AssertionError, PaynopayError) as error:
            error.add_note(f"Run it alone with PAYNOPAY_FIRST_SEED={seed} PAYNOPAY_SEEDS=1")
            raise
    writes = ("send", "send_offsets", "commit", "write")
    kinds = ("crash before", "crash after", "refused", "lost reply", "pause")
    wanted = {f"{kind}: {write}" for kind in kinds for write in writes}
    wanted |= {
        "flush",
        "rollback",
        "expel",
        "timeout",
        "leave",
        "late write refused",
        "slow marker",
        "outage",
    }
    wanted |= {"settled", "funds", "limit", "model", "small-cheque", "no-transfers"}
    wanted |= {"override", "deadline", "blocked", "suspect", "well-scored", "fallback"}
    wanted |= {"id_reused", "amount_changed", "too_late", "no_open_review", "id used again"}
    wanted |= {"counter restarted", "taken as posted", "in doubt", "lapsed", "reversed"}
    wanted |= {"settled by its amount", "a later presentment posted", "ended by a later event"}
    wanted |= {"a deadline chose to pay", "a deadline chose to return"}
    wanted |= {"It would rest on items that may be counted twice."}
    wanted |= {f"The cap {per} is reached for the {per}." for per in ("day", "month", "year")}
    assert len(SEEDS) < 100 or not wanted - set(seen)


def _any_checkpoint(store, partition, _expected, matching=MemoryStore._matching):
    held = store.partitions.get(partition)
    return matching(store, partition, held.offset if held else None)


def _replay_without_decisions(engine, records, published, replay=Engine.replay):
    with mock.patch("paynopay_engine.core.replay.redo_decisions"):
        replay(engine, records, published)


def _stop_at_an_open_transaction(join, read=Join.read):
    if not read(join):
        for topic in OUTPUTS:
            join._backlogs[topic].end = join._backlogs[topic].position
    return True


SABOTAGE = {
    "fencing": (MemoryTransactionalConsumer, "_fence", lambda consumer: None),
    "replaying the log": (Engine, "replay", lambda *_: None),
    "published decisions": (Engine, "replay", _replay_without_decisions),
    "clock events": (Partition, "clocks", lambda *_: []),
    "ending overdue reviews first": (rounds, "is_timely", lambda *_: False),
    "compare-and-set": (MemoryStore, "_matching", _any_checkpoint),
    "waiting for pending offsets": (MemoryLog, "committed", lambda log, p: log.offsets.get(p)),
    "reading past an open transaction": (Join, "read", _stop_at_an_open_transaction),
}


@pytest.mark.parametrize("guard", SABOTAGE)
def test_the_simulation_fails_without(guard, bundle, monkeypatch):
    monkeypatch.setattr(*SABOTAGE[guard])
    with pytest.raises((AssertionError, PaynopayError)):  # noqa: PT012
        for seed in range(300):
            simulate(seed, bundle)
