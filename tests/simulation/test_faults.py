"""PAYNOPAY_SEEDS=5000 runs more seeds; PAYNOPAY_FIRST_SEED=N starts elsewhere."""

import json
import os
import random
from collections import Counter
from unittest import mock

import pytest

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.core.book import Book
from paynopay_engine.core.engine import Engine
from paynopay_engine.stream.memory import MemoryLog, MemoryMember, MemoryStore
from paynopay_engine.stream.partition import Partition
from paynopay_engine.stream.recovery import Published
from tests.bank import by_account, chance, run, told_the_chance, untidy_events
from tests.simulation import auditor
from tests.simulation.world import World

FIRST = int(os.environ.get("PAYNOPAY_FIRST_SEED", 0))
SEEDS = range(FIRST, FIRST + int(os.environ.get("PAYNOPAY_SEEDS", 300)))


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return told_the_chance(tmp_path_factory.mktemp("bundle"), auditor.POLICY)


def events_for(seed):
    rng = random.Random(seed)
    events = untidy_events(seed, 150, accounts=6, days=70 if seed % 2 else 6)
    for event in [e for e in events if isinstance(e, dict) and e["type"] == "debit_request"]:
        event["attributes"] = chance(rng.choice([0.3, 0.7, 0.85, 0.85, 0.95, 0.99]))
        if rng.random() < 0.3:
            answer = {key: event[key] for key in ("account_id", "time", "item_id")}
            answer["presentment"] = event.get("presentment", 1)
            answer |= {"type": "override", "revision": 1, "action": rng.choice(["pay", "return"])}
            events.insert(events.index(event) + rng.randint(0, 6), answer)
    return events


def simulate(seed, bundle):
    sent = events_for(seed)
    world = World(seed, bundle, sent).run()
    events = world.committed("events")
    decisions = [json.loads(data) for *_, data in world.committed("decisions")]
    rejects = [json.loads(data) for *_, data in world.committed("rejects")]

    def places(outputs):
        return sorted((output["source_partition"], output["source_offset"]) for output in outputs)

    fates, accounts = auditor.audit(events)
    assert len(fates) >= len(sent)
    assert len({decision["decision_id"] for decision in decisions}) == len(decisions)
    assert places(decisions) == sorted(at for at, fate in fates.items() if fate == "decided")
    assert places(rejects) == sorted(at for at, fate in fates.items() if fate == "rejected")
    for name, account in accounts.items():
        made = [decision for decision in decisions if decision["account_id"] == name]
        for decision, wanted in zip(made, account.decisions, strict=True):
            assert wanted.items() <= decision.items()
        assert all(decision["action"] != "review" for decision in account.standing().values())
    for decision in decisions:
        if (decision["action"], decision["decided_by"]) == ("pay", "model"):
            assert decision["amount_minor"] - decision["balance_used_minor"] <= auditor.LIMIT

    book = Book()
    calm = run([data for *_, data in events], bundle, book=book)
    assert by_account(decisions) == by_account(calm.decisions)
    tally = Counter(fates.values())
    assert (calm.applied, calm.repeats) == (tally["applied"], tally["repeat"])
    stored = {
        account_id: data
        for partition in world.store.partitions.values()
        for account_id, data in partition.accounts.items()
    }
    assert stored == book.stored(book.accounts)
    waivers = Counter(fee["waiver"] for decision in decisions for fee in decision["fees"])
    return world.faults + waivers + Counter(decision["decided_by"] for decision in decisions)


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
    }
    wanted |= {"settled", "funds", "limit", "model", "small-cheque", "no-transfers"}
    wanted |= {"override", "deadline"}
    wanted |= {f"The cap {per} is reached for the {per}." for per in ("day", "month")}
    assert len(SEEDS) < 100 or wanted <= set(seen)


def _any_checkpoint(store, partition, _expected, matching=MemoryStore._matching):
    held = store.partitions.get(partition)
    return matching(store, partition, held.offset if held else None)


def _fold_without_decisions(engine, entries, published, fold=Engine.fold):
    with mock.patch("paynopay_engine.core.engine.restore"):
        fold(engine, entries, published)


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
    "published decisions": (Engine, "fold", _fold_without_decisions),
    "clock events": (Partition, "clocks", lambda *_: []),
    "compare-and-set": (MemoryStore, "_matching", _any_checkpoint),
    "waiting for pending offsets": (MemoryLog, "committed", lambda log, p: log.offsets.get(p)),
    "reading past an open transaction": (Published, "take", _stop_at_an_open_transaction),
}


@pytest.mark.parametrize("guard", SABOTAGE)
def test_the_simulation_fails_without(guard, bundle, monkeypatch):
    monkeypatch.setattr(*SABOTAGE[guard])
    with pytest.raises((AssertionError, PaynopayError)):  # noqa: PT012
        for seed in range(300):
            simulate(seed, bundle)
