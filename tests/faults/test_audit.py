"""The soak's comparison must be able to fail."""

from datetime import UTC, datetime
from itertools import islice
from unittest import mock

import pytest
from msgspec.structs import replace

from ops.soak.audit import audit
from ops.soak.harness import SoakFailed
from ops.soak.policy import POLICY as SOAK_POLICY
from ops.soak.traffic import traffic
from ops.soak.witnesses import Witnesses, check_witnesses
from paynopay_engine.servers.publishing import publish_lines
from paynopay_engine.worker.embedded import Embedded
from tests.bank import POLICY, event, line, request, rules_only

HARMS = {
    "lost": lambda records: records[1:],
    "doubled": lambda records: [records[0], *records],
    "altered": lambda records: [(0, records[0][1] + b" ", records[0][2]), *records[1:]],
    "swapped": lambda records: [records[1], records[0], *records[2:]],
}


@pytest.fixture
def drained():
    embedded = Embedded(rules_only(), partitions=1)
    publish_lines(islice(traffic(seed=1, accounts=10), 1_000), embedded.log)
    embedded.drain()
    embedded.worker.close()
    assert audit(embedded.log, embedded.store, rules_only()).wrong == 0
    return embedded


@pytest.mark.parametrize("topic", ["decisions", "rejects"])
@pytest.mark.parametrize("harm", HARMS)
def test_the_audit_finds_one_harmed_output(drained, topic, harm):
    drained.log.records[topic, 0] = HARMS[harm](drained.log.records[topic, 0])
    result = audit(drained.log, drained.store, rules_only())
    counted_as = harm if harm in ("lost", "doubled") else "different"
    assert getattr(result.tallies[topic], counted_as) == result.wrong == 1


@pytest.mark.parametrize("harm", ["lost", "doubled"])
def test_the_audit_finds_a_pending_fee_that_does_not_end_once(harm):
    bundle = rules_only(SOAK_POLICY.replace('fallback = "return"', 'fallback = "pay"'))
    embedded = served(islice(traffic(seed=1, accounts=10), 1_000), bundle, 1)
    assert audit(embedded.log, embedded.store, bundle).wrong == 0
    embedded.log.records["charges", 0] = HARMS[harm](embedded.log.records["charges", 0])
    tallies = audit(embedded.log, embedded.store, bundle).tallies
    assert getattr(tallies["charges"], harm) == 1 <= getattr(tallies["fees"], harm)


@pytest.mark.parametrize(
    ("copies", "wrong", "again"), [([0], 1, 0), ([1, 0], 1, 0), ([1, 1], 0, 1)]
)
def test_the_audit_lets_an_answer_come_twice_but_never_differ(drained, copies, wrong, again):
    (taken_at, good, within), *rest = drained.log.records["answers", 0]
    other = good.replace(b'"total_fees_minor":0', b'"total_fees_minor":1')
    first = [(taken_at, good if is_good else other, within) for is_good in copies]
    drained.log.records["answers", 0] = [*first, *rest]
    result = audit(drained.log, drained.store, rules_only())
    assert (result.tallies["answers"].wrong, result.answered_again) == (wrong, again)


def test_the_audit_finds_a_lost_account_and_a_changed_one(drained):
    stored = drained.store.partitions[0].accounts
    stored["účet-0"] = stored.pop("účet-1")
    tally = audit(drained.log, drained.store, rules_only()).tallies["accounts"]
    assert (tally.expected, tally.lost, tally.different) == (10, 1, 1)


@pytest.mark.parametrize(("kind", "lost"), [("clock", 0), ("override", 1)])
def test_only_a_clock_may_be_left_waiting_for_the_next_worker(kind, lost):
    bundle = rules_only(POLICY + "[[rule]]\nid = 'all'\nwhen = 'true'\naction = 'review'\n")
    embedded, now = Embedded(bundle, partitions=1), datetime.now(UTC).isoformat()
    embedded.log.send("A", line(request("a", 5, 0, now, decide_by=now)))
    with mock.patch.object(embedded.worker, "_send_clocks", list):
        embedded.drain()
    embedded.worker.close()
    embedded.log.send("A", line(event(kind, now, item_id="a", revision=1, action="pay")))
    assert audit(embedded.log, embedded.store, bundle).tallies["decisions"].lost == lost


def test_the_audit_finds_a_deadline_that_was_not_the_logs(drained):
    checkpoint = replace(drained.store.checkpoint(0), deadlines={"A": {"1:a": 0.0}})
    drained.store.write(0, checkpoint.offsets["events"], checkpoint, {})
    assert audit(drained.log, drained.store, rules_only()).tallies["accounts"].different == 1


def served(lines, bundle, partitions):
    embedded = Embedded(bundle, partitions)
    publish_lines(lines, embedded.log)
    embedded.drain()
    embedded.worker.close()
    return embedded


def test_the_audit_finds_a_move_that_carried_nothing():
    bundle, feed = rules_only(), traffic(seed=1, accounts=10)
    old, new = served(islice(feed, 500), bundle, 1), served(islice(feed, 500), bundle, 2)
    assert audit(new.log, new.store, bundle).wrong == 0
    tallies = audit(new.log, new.store, bundle, moved_from=old.log).tallies
    assert tallies["decisions"].different
    assert tallies["accounts"].different


def test_the_witnesses_name_all_that_a_move_left_behind():
    new = served(Witnesses().after(), rules_only(SOAK_POLICY), 2)
    with pytest.raises(
        SoakFailed, match="lost its repeat ids, reviews, reservations, fee counts, pending"
    ):
        check_witnesses(new.log)
