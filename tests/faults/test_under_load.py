"""Real workers under load meet the soak's faults, one after another."""

import random
from contextlib import closing

import pytest

from ops.soak import failovers, faults
from ops.soak.audit import audit, audit_calls
from ops.soak.harness import Harness
from ops.soak.policy import POLICY as SOAK_POLICY
from ops.soak.scenario import Scenario
from ops.soak.traffic import traffic
from ops.stack import Kafka, KafkaCluster, Redis, RedisWithSentinels
from paynopay_engine.bundle.files import write_bundle
from tests.bank import POLICY, with_model

pytestmark = pytest.mark.servers

FEE = '[[fee]]\nid = "paid-item"\non = "pay"\namount_minor = 10_00\n'
# A broker is slow to start, so of its two faults the gentler is left to the soak.
KINDS = (*faults.WORKER_FAULTS, *faults.API_FAULTS, *faults.FLUSHES, *faults.OUTAGES)
FAULTS = [fault for fault in KINDS if fault is not faults.broker_restarted]


@pytest.mark.heavy
def test_no_fault_of_a_worker_the_broker_or_redis_loses_doubles_or_changes_a_decision(
    start_server, tmp_path
):
    weights = {"shortfall_minor": -1e-4, "credits_30d_minor": 1e-5}
    bundle = with_model(
        tmp_path / "bundle", "late_posting_seconds = 3\n" + POLICY + FEE, weights, 3
    )
    kafka = start_server(Kafka(tmp_path / "kafka"))
    server = start_server(Redis(tmp_path / "redis"))
    with closing(Harness(tmp_path, kafka, server, tmp_path / "bundle", partitions=3)) as harness:
        load, rng = harness.begin(traffic(seed=1, accounts=200), per_second=500), random.Random(1)
        harness.begin_calls()
        for fault in FAULTS:
            with harness.releasing():
                fault(harness, rng)
                harness.settle_callers()
        harness.finish()
        result = audit(harness.log, harness.store, bundle)
        audit_calls(harness.log, harness.callers.calls, result)
    assert result.wrong == 0, result
    assert result.events >= load.sent
    assert result.decided_by["model"]
    assert result.decided_by["halt"]
    assert result.by_challengers
    assert all(tally.expected for tally in result.tallies.values())


@pytest.mark.heavy
def test_no_decision_changes_over_a_new_primary_a_new_leader_and_a_move(start_server, tmp_path):
    (bundle := tmp_path / "bundle").mkdir()
    write_bundle(bundle, SOAK_POLICY, None)
    kafka = start_server(KafkaCluster(tmp_path / "kafka"))
    server = start_server(RedisWithSentinels(tmp_path / "redis"))
    audits = Scenario(events=1_000, rate=300, accounts=200, seed=1).run_with_move(
        Harness(tmp_path, kafka, server, bundle, partitions=2),
        [failovers.primary_killed, failovers.leader_stopped],
    )
    for result in audits:
        assert result.wrong == 0, result
        assert all(tally.expected for tally in result.tallies.values())
