"""PAYNOPAY_SEEDS=5000 runs more seeds; PAYNOPAY_FIRST_SEED=N starts elsewhere."""

import json
import os
import random
from collections import Counter

import pytest

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.core.book import Book
from paynopay_engine.core.engine import Engine
from paynopay_engine.stream.memory import MemoryLog, MemoryMember, MemoryStore
from paynopay_engine.stream.recovery import Published
from paynopay_engine.stream.store import parse_account
from tests.bank import by_account, chance, run, told_the_chance, untidy_events
from tests.simulation import auditor
from tests.simulation.world import World

FIRST = int(os.environ.get("PAYNOPAY_FIRST_SEED", 0))
SEEDS = range(FIRST, FIRST + int(os.environ.get("PAYNOPAY_SEEDS", 300)))


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return told_the_chance(tmp_path_factory.mktemp("bundle"), auditor.POLICY)


def events_for(seed):
    rng, events = random.Random(seed), untidy_events(seed, 150, accounts=6, days=70)
    for event in events:
        if isinstance(event, dict) and event["type"] == "debit_request":
            event["attributes"] = chance(rng.choice([0.3, 0.7, 0.85, 0.95, 0.99]))
    return events


def simulate(seed, bundle):
    sent = events_for(seed)
    world = World(seed, bundle, sent).run()
    events = world.committed("events")
    decisions = [json.loads(data) for *_, data in world.committed("decisions")]
    rejects = [json.loads(data) for *_, data in world.committed("rejects")]

    def places(outputs):
        return sorted((output["source_partition"], output["source_offset"]) for output in outputs)

    fates, expected = auditor.audit(events)
    assert len(fates) >= len(sent)
    assert len({decision["decision_id"] for decision in decisions}) == len(decisions)
    assert places(decisions) == sorted(at for at, fate in fates.items() if fate == "decided")
    assert places(rejects) == sorted(at for at, fate in fates.items() if fate == "rejected")
    for account, wanted in expected.items():
        made = [decision for decision in decisions if decision["account_id"] == account]
        assert [{key: decision[key] for key in wanted[0]} for decision in made] == wanted
    for decision in decisions:
        if (decision["action"], decision["decided_by"]) == ("pay", "model"):
            assert decision["amount_minor"] - decision["balance_used_minor"] <= auditor.LIMIT

    book = Book()
    calm = run([data for *_, data in events], bundle, book=book)
    assert by_account(decisions) == by_account(calm.decisions)
    tally = Counter(fates.values())
    assert (calm.applied, calm.repeats) == (tally["applied"], tally["repeat"])
    stored = {
        account_id: parse_account(data)
        for partition in world.store.partitions.values()
        for account_id, data in partition.accounts.items()
    }
    assert stored == book.accounts
    return world.faults + Counter(decision["decided_by"] for decision in decisions)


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
    wanted |= {"flush", "rollback", "expel", "timeout", "leave", "late write refused"}
    wanted |= {"settled", "funds", "limit", "model", "small-cheque", "no-transfers"}
    assert len(SEEDS) < 100 or wanted <= set(seen)


def _any_checkpoint(store, partition, _expected, matching=MemoryStore._matching):
    held = store.partitions.get(partition)
    return matching(store, partition, held.offset if held else None)


def _fold_without_reservations(engine, entries, published, fold=Engine.fold):
    engine._keep = lambda *_: None
    fold(engine, entries, published)
    del engine._keep


def _stop_at_an_open_transaction(published, before, take=Published.take):
    taking = take(published, before)
    try:
        while True:
            if not next(taking):
                published._end = published._reader.position
            yield True
    except StopIteration as finished:
        return finished.value


SABOTAGE = {
    "fencing": (MemoryMember, "_fence", lambda member: None),
    "folding the log": (Engine, "fold", lambda *_: None),
    "published reservations": (Engine, "fold", _fold_without_reservations),
    "compare-and-set": (MemoryStore, "_matching", _any_checkpoint),
    "waiting for pending offsets": (MemoryLog, "committed", lambda log, p: log.offsets.get(p)),
    "reading past a zombie": (Published, "take", _stop_at_an_open_transaction),
}


@pytest.mark.parametrize("guard", SABOTAGE)
def test_the_simulation_fails_without(guard, bundle, monkeypatch):
    monkeypatch.setattr(*SABOTAGE[guard])
    with pytest.raises((AssertionError, PaynopayError)):  # noqa: PT012
        for seed in range(300):
            simulate(seed, bundle)
