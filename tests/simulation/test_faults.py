"""PAYNOPAY_SEEDS=5000 runs more seeds; PAYNOPAY_FIRST_SEED=N starts elsewhere."""

import json
import os
import re
from collections import Counter, deque
from datetime import datetime, timedelta
from itertools import groupby
from operator import itemgetter
from unittest import mock

import pytest

from paynopay_contracts.answers import answer_of, parse_answer
from paynopay_contracts.decisions import encode_output, parse_decision, parse_reject
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.core import BatchResult, Engine, PartitionState, engine, read_record
from paynopay_engine.servers.join import Join
from paynopay_engine.servers.log import OUTPUTS
from paynopay_engine.servers.memory import (
    MemoryLog,
    MemoryStore,
    MemoryTransactionalConsumer,
)
from paynopay_engine.worker import partition
from paynopay_engine.worker.partition import Partition
from paynopay_engine.worker.recovery import recover
from tests import card_ledger
from tests.bank import START, by_account, rules_only, told_the_chance
from tests.simulation import auditor
from tests.simulation.feed import Feed
from tests.simulation.world import World

FIRST = int(os.environ.get("PAYNOPAY_FIRST_SEED", 0))
SEEDS = range(FIRST, FIRST + int(os.environ.get("PAYNOPAY_SEEDS", 300)))
ACCEPTED = "decided", "applied", "repeat", "question"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return told_the_chance(tmp_path_factory.mktemp("bundle"), auditor.POLICY)


def undisturbed(events, bundle):
    state = PartitionState()
    records = [[read_record(*one[1:]) for one in own] for _, own in groupby(events, itemgetter(0))]
    core, whole = Engine(state, bundle, BundleRegistry(None)), BatchResult()
    for own in records:
        whole.add(core.process(own))
    return state, whole


def committed_answers(world):
    outputs = [parse_decision(data) for *_, data in world.committed("decisions")]
    outputs += [parse_reject(data) for *_, data in world.committed("rejects")]
    answers = list(filter(None, map(answer_of, outputs)))
    found = {(one.source_partition, one.subject): encode_output(one) for one in answers}
    assert len(found) == len(answers)
    return found


def asked(messages):
    """One engine makes the undisturbed run, so it takes every partition for the first."""
    return {re.sub(rb'"source_partition":\d+', b"", data) for data in messages}


def stored_in(store):
    return {k: data for one in store.partitions.values() for k, data in one.accounts.items()}


def each_fee_ended_once(world):
    decisions, charges = (
        [json.loads(data) for *_, data in world.committed(topic)]
        for topic in ("decisions", "charges")
    )
    quoted = [(d["decision_id"], fee["id"]) for d in decisions for fee in d.get("pending_fees", ())]
    ended = [(c["decision_id"], fee["id"]) for c in charges for fee in c["fees"]]
    assert sorted(quoted) == sorted(ended)
    return charges


def simulate(seed, bundle):
    feed = Feed(seed, days=70 if seed % 2 else 6, punctual=seed % 3 == 0)
    world = World(seed, [bundle], feed.sent).run()
    events = world.committed("events")
    decisions = [json.loads(data) for *_, data in world.committed("decisions")]
    rejects = [json.loads(data) for *_, data in world.committed("rejects")]

    charges = each_fee_ended_once(world)

    fates, accounts, seen = auditor.audit(events)
    assert len(fates) >= len(feed.sent)
    assert len({decision["decision_id"] for decision in decisions}) == len(decisions)
    assert len(decisions) == sum(len(account.decisions) for account in accounts.values())
    assert [((r["source_partition"], r["source_offset"]), r["cause"]) for r in rejects] == [
        (at, fate) for at, fate in fates.items() if fate not in ACCEPTED
    ]
    for name, account in accounts.items():
        made = [decision for decision in decisions if decision["account_id"] == name]
        for decision, wanted in zip(made, account.decisions, strict=True):
            features = wanted.pop("features", {})
            assert wanted == {key: decision[key] for key in wanted}
            assert features == {name: decision["features"][name] for name in features}
        assert not account.ledger.holding("review")
        fields = itemgetter("source_offset", "item_id", "cause", "total_fees_minor")
        assert sorted(account.ended) == sorted(
            fields(c) for c in charges if c["account_id"] == name
        )
    for decision in decisions:
        if (decision["action"], decision["decided_by"]) == ("pay", "model"):
            assert decision["amount_minor"] - decision["balance_used_minor"] <= auditor.LIMIT

    answers = world.answers()
    assert set(answers) == set(committed_answers(world).values())
    seen["answered again"] = len(answers) - len(set(answers))

    state, calm = undisturbed(events, bundle)
    assert asked(world.dry_runs()) == asked(map(encode_output, calm.dry_runs))
    assert asked(world.replies()) == asked(map(encode_output, calm.replies))
    seen["questions"] = calm.questions
    assert by_account(decisions) == by_account(calm.decisions)
    assert by_account(charges) == by_account(calm.charges)
    tally = Counter(fates.values())
    assert (calm.applied, calm.repeats) == (tally["applied"], tally["repeat"])
    assert stored_in(world.store) == state.stored(state.accounts)
    if feed.punctual:  # the longest outage there can be: no clock comes until all else has
        _, held_up = undisturbed(sorted(events, key=lambda one: b'"clock"' in one[3]), bundle)
        assert by_account(decisions) == by_account(held_up.decisions)
        assert by_account(charges) == by_account(held_up.charges)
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
    writes = ("publish", "send", "send_offsets", "commit", "write")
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
        "answered again",
    }
    wanted |= {"settled", "funds", "limit", "model", "small-cheque", "no-transfers"}
    wanted |= {
        "override",
        "deadline",
        "blocked",
        "suspect",
        "well-scored",
        "fallback",
        "no balance",
    }
    wanted |= {"id_reused", "amount_changed", "too_late", "no_open_review", "id used again"}
    wanted |= {
        "backdated",
        "counter restarted",
        "taken as posted",
        "in doubt",
        "lapsed",
        "reversed",
    }
    wanted |= {"settled by its amount", "a later presentment posted", "ended by a later event"}
    wanted |= {"a deadline chose to pay", "a deadline chose to return", "questions"}
    wanted |= {"overdrawn", "late_credit", "back_in_credit", "not_paid"}
    wanted |= {"It would rest on items that may be counted twice."}
    wanted |= {f"The cap {per} is reached for the {per}." for per in ("day", "month", "year")}
    assert len(SEEDS) < 100 or not wanted - set(seen)


@pytest.mark.slow
def test_holds_and_their_fees_end_as_on_the_true_ledger_whatever_breaks():
    bundle, seen = rules_only(card_ledger.POLICY), Counter()
    for seed in SEEDS[::10]:
        ledgers = [
            card_ledger.lived(seed + n, kind, 60)[0] for n, kind in enumerate(card_ledger.KINDS)
        ]
        days = [
            (datetime.fromisoformat(e["time"]) - START, e) for one in ledgers for e in one.events
        ]
        sent = sorted(((since / timedelta(1), one) for since, one in days), key=itemgetter(0))
        world = World(seed, [bundle], sent).run()
        charged = Counter()
        for charge in each_fee_ended_once(world):
            charged[charge["account_id"], charge["item_id"]] += charge["total_fees_minor"]
            seen[charge["cause"]] += 1
        due = {
            (one.events[0]["account_id"], k): fee for one in ledgers for k, fee in one.fees.items()
        }
        assert +charged == +Counter(due)
        state, _ = undisturbed(world.committed("events"), bundle)
        assert stored_in(world.store) == state.stored(state.accounts)
    assert len(SEEDS) < 100 or {"overdrawn", "cleared_in_credit", "not_cleared"} <= seen.keys()


def simulate_upgrades(seed, bundles):
    """Each worker has a bundle of its own, so whoever takes over may want to decide otherwise."""
    world = World(seed, bundles, Feed(seed, days=6, punctual=False).sent).run()
    first = {}
    for answer in map(parse_answer, world.answers()):
        first.setdefault((answer.source_partition, answer.subject), answer)
    committed = committed_answers(world)
    assert committed.items() <= {(key, encode_output(one)) for key, one in first.items()}
    # A worker that had been replaced may also have ended a review which never came to be.
    assert all(one.revision > 1 for key, one in first.items() if key not in committed)

    each_fee_ended_once(world)
    # The accounts are as the published decisions leave them.
    rebuilt = MemoryStore()
    for number in range(world.log.partitions):
        deque(rebuild(world.log, rebuilt, number, bundles[0]), 0)
    assert stored_in(rebuilt) == stored_in(world.store)
    decisions = [parse_decision(data) for *_, data in world.committed("decisions")]
    return Counter((one.action, one.decided_by) for one in decisions if one.bound_by_answer)


def rebuild(log, store, number, bundle):
    partition = yield from recover(log, store, number, bundle, BundleRegistry(None), 1_000)
    partition.save(store, 0)


@pytest.fixture(scope="module")
def releases(bundle, tmp_path_factory):
    stricter = auditor.POLICY.replace(f"= {auditor.LIMIT}", "= 50_00").replace("0.1,", "0.2,")
    stricter = stricter.replace("from = 0.8", "from = 0.3")
    return [bundle, told_the_chance(tmp_path_factory.mktemp("stricter"), stricter)]


@pytest.mark.slow
def test_the_first_answer_binds_a_worker_with_another_bundle(releases):
    bound = sum((simulate_upgrades(seed, releases) for seed in SEEDS[::5]), Counter())
    wanted = {(action, "answer") for action in ("pay", "return", "review")} | {("pay", "model")}
    assert len(SEEDS) < 100 or wanted <= bound.keys()


def test_the_simulation_of_upgrades_fails_without_keeping_to_answers(releases, monkeypatch):
    monkeypatch.setattr(partition, "process_answered", lambda core, some, _: core.process(some))
    with pytest.raises(AssertionError):  # noqa: PT012
        for seed in range(300):
            simulate_upgrades(seed, releases)


def _any_checkpoint(store, number, _expected, matching=MemoryStore._matching):
    held = store.partitions.get(number)
    return matching(store, number, held.offset if held else None)


def _replay_without_decisions(core, records, published, replay=Engine.replay):
    with mock.patch("paynopay_engine.core.replay.redo_decisions", return_value={}):
        replay(core, records, published)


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
    "ending overdue reviews first": (engine, "next_round", lambda records, *_: (records, [])),
    "published charges": (engine, "redo_charges", lambda *_: []),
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
