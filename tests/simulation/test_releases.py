"""Bundles, shares, halts and forged orders arrive while everything breaks."""

import json
import random
from collections import Counter, defaultdict
from datetime import UTC, datetime
from hashlib import sha256
from itertools import groupby
from operator import itemgetter

import pytest

from paynopay_contracts.answers import parse_answer
from paynopay_contracts.decisions import encode_output
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import Challenger, encode_event
from paynopay_contracts.halts import Halt, Resume
from paynopay_engine.admin.restore import partition_at_start
from paynopay_engine.admin.verify import verify_partition
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.core import Engine, PartitionState, as_halted, binding, operating, read_record
from paynopay_engine.governance.releases import Releases
from paynopay_engine.servers import bundles, halts
from tests.approving import ANA, BEN, CLEO, STRANGER, activation, approvers_of, release, signed
from tests.bank import policy_bundle
from tests.simulation import auditor
from tests.simulation.feed import Feed
from tests.simulation.test_faults import SEEDS, committed_answers, each_fee_ended_once, stored_in
from tests.simulation.world import PARTITIONS, World

MORE = """
[[fee]]
id = "returned"
on = "return"
amount_minor = 3_00

[[rule]]
id = "look"
when = "amount_minor % 3 == 0"
action = "review"
default = "pay"
"""
BUNDLES = [
    policy_bundle(
        auditor.POLICY.replace('"return"', '"pay"', 1).replace(f"= {auditor.LIMIT}", f"= {limit}")
        + MORE
    )
    for limit in (400_00, 30_00, 100_00, 900_00)
]
FIRST = BUNDLES[0]


class Operators:
    """They give orders, and note apart from the engine what each should bring about."""

    def __init__(self, seed):
        self.rng, self.releases, self.given = random.Random(seed), Releases(), []
        self.lineups = [(FIRST.id, None)]  # the last is live, and a rollback takes it off
        self.live_from = defaultdict(list)  # by partition: each offset with its lineup
        self.switches = [(0, False)]

    def among(self, sent):
        steps = [self.promote, self.promote, self.switch, self.switch, self.roll_back, self.forge]
        for step in self.rng.choices(steps, k=14):
            at = self.rng.randrange(1, len(sent))
            sent.insert(at, (sent[at - 1][0], step))
        return [(0, self.name_approvers), *sent]

    def name_approvers(self, world):
        self.send(world, activation(self.releases, FIRST.id, time=now_in(world)))
        world.log.write("halts", [encode_event(approvers := approvers_of(ANA, BEN, CLEO))])
        self.send(world, approvers)

    def promote(self, world):
        new, live_id = self.rng.choice(BUNDLES), self.lineups[-1][0]
        parts = list(bundles.messages_for(new))
        world.log.write(
            "bundles", [*list(bundles.messages_for(new))[:1], *parts]
        )  # on a second try
        lineup = new.id, None
        if new.id != live_id and self.rng.random() < 0.6:
            lineup = live_id, Challenger(new.id, self.rng.choice([0.3, 0.6]))
        if lineup != self.lineups[-1]:
            self.lineups.append(lineup)
        self.activate(world, ANA, BEN)

    def roll_back(self, world):
        if len(self.lineups) > 1:
            self.lineups.pop()
            self.activate(world, CLEO, rollback=True)

    def forge(self, world):
        other = self.rng.choice(BUNDLES).id
        forged = [release(self.releases, other, *two) for two in ([ANA], [ANA, STRANGER])]
        world.log.broadcast(encode_event(self.rng.choice([*forged, *self.given])))
        world.log.write("halts", [encode_event(self.next_switch(world, STRANGER))])

    def switch(self, world):
        order = self.next_switch(world, BEN)
        world.log.write("halts", [encode_event(order)])
        self.switches.append((world.now, isinstance(order, Halt)))

    def next_switch(self, world, person):
        order = (Resume if self.switches[-1][1] else Halt)(time=now_in(world))
        return signed(order, person, number=len(self.switches))

    def activate(self, world, *people, **fields):
        bundle_id, challenger = self.lineups[-1]
        fields |= {"challenger": challenger, "time": now_in(world)}
        order = activation(self.releases, bundle_id, **fields)
        self.send(world, release(self.releases, order, *people))

    def send(self, world, order):
        for number in range(PARTITIONS):
            offset = world.log.append("events", number, encode_event(order))
            self.live_from[number].append((offset, self.lineups[-1]))
        self.releases = self.releases.after(order)
        self.given.append(order)

    def expected(self, decision):
        """Give the bundle and the arm that this decision must name."""
        own = self.live_from[decision["source_partition"]]
        bundle_id, challenger = [it for at, it in own if at < decision["source_offset"]][-1]
        if not challenger:
            return bundle_id, None
        drawn = sha256(f"{challenger.bundle_id}:{decision['account_id']}".encode()).hexdigest()
        is_drawn = int(drawn, 16) / 16**64 < challenger.share
        return (challenger.bundle_id, "challenger") if is_drawn else (bundle_id, "champion")


def now_in(world):
    return datetime.fromtimestamp(world.now, UTC)


def check_halts_were_obeyed(world, operators, seen):
    """Whatever came a second after a halt, and was first answered before its end, is halted."""
    for number in range(PARTITIONS):
        answered = set()
        for answered_at, data, _ in world.log.records["answers", number]:
            answer = parse_answer(data)
            if answer.decision_id and answer.source_offset not in answered:
                answered.add(answer.source_offset)
                since, halted = [it for it in operators.switches if it[0] <= answered_at][-1]
                if world.log.records["events", number][answer.source_offset][0] > since + 1:
                    assert bool(answer.halted) == halted
                else:
                    seen["halted ahead of the backlog"] += bool(answer.halted and halted)


def simulate(seed):
    operators, seen = Operators(seed), Counter()
    world = World(seed, [FIRST], operators.among(Feed(seed, days=6, punctual=False).sent)).run()
    messages = world.committed("decisions")
    decisions = [json.loads(data) for *_, data in messages]
    for one in decisions:
        assert (one["bundle_id"], one.get("arm")) == operators.expected(one)
        if one.get("halted") and one["action"] != "return" and one["added_overdraft_minor"]:
            assert one["decided_by"] == "force_pay"
        if one["decided_by"] == "halt":
            assert (one["total_fees_minor"], one.get("pending_fees")) == (0, None)
        seen.update([one.get("arm"), (one["decided_by"], one["revision"])])
    check_halts_were_obeyed(world, operators, seen)
    each_fee_ended_once(world)

    first = {}
    for answer in map(parse_answer, world.answers()):
        first.setdefault((answer.source_partition, answer.subject), encode_output(answer))
    assert committed_answers(world).items() <= first.items()

    registry, stored = BundleRegistry(None, *BUNDLES), {}
    for number, own in groupby(world.committed("events"), itemgetter(0)):
        halted = {
            d["source_offset"]: True
            for d in decisions
            if d.get("halted") and d["source_partition"] == number
        }
        calm, made = Engine(PartitionState(number), FIRST, registry), []
        for some in as_halted(calm, [read_record(*one[1:]) for one in own], halted):
            result = calm.process(some)
            made += result.messages
            seen.update(one.cause for one in result.rejects)
        assert made == [data for partition, *_, data in messages if partition == number]
        stored |= calm.state.stored(calm.state.accounts)
        start, end = (
            partition_at_start(world.log, number, FIRST, "", None),
            world.log.offsets[number],
        )
        findings = list(verify_partition(world.log, start, end, registry, bool))
        assert [one.difference for one in findings if one.difference] == []
        assert sum(not one.of_charge for one in findings) == len(made)
    assert stored_in(world.store) == stored
    return seen


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(bundles, "_PART_BYTES", 500)


@pytest.mark.slow
def test_every_partition_follows_the_signed_releases_and_halts_whatever_breaks():
    seen = Counter()
    for seed in SEEDS[::10]:
        try:
            seen += simulate(seed)
        except (AssertionError, PaynopayError) as error:
            error.add_note(f"Run it alone with PAYNOPAY_FIRST_SEED={seed} PAYNOPAY_SEEDS=1")
            raise
    wanted = {"champion", "challenger", "unapproved", "halted ahead of the backlog"}
    assert len(SEEDS) < 100 or not (wanted | {("halt", 1), ("halt", 2)}) - set(seen)


SABOTAGE = {
    "checking a release": (operating, "release_refusal", lambda *_: None),
    "checking a halt": (halts, "refusal", lambda *_, **__: None),
    "reading the halts again": (halts, "MAX_AGE_SECONDS", 1e9),
    "keeping to an answer's halt": (binding, "as_halted", lambda _, records, __: [records]),
}


@pytest.mark.parametrize("guard", SABOTAGE)
def test_the_simulation_of_releases_fails_without(guard, monkeypatch):
    monkeypatch.setattr(*SABOTAGE[guard])
    with pytest.raises((AssertionError, PaynopayError)):  # noqa: PT012
        for seed in range(300):
            simulate(seed)
