import math
import subprocess

import numpy as np
import pytest
from prometheus_client import generate_latest

from paynopay_contracts.manifest import Distribution, Feature
from paynopay_engine.bundle.files import write_bundle
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.model.drift import distribution_of, stability_index
from paynopay_engine.servers.memory import (
    MemoryLog,
    MemoryStore,
    MemoryTransactionalConsumer,
)
from paynopay_engine.servers.publishing import publish_lines
from paynopay_engine.worker.loop import Tuning, Worker
from paynopay_engine.worker.metrics import Metrics
from tests.bank import START, chance, event, line, logistic_model, posting, request

POLICY = """
currency = "EUR"
min_history_days = 0
[review]
probability_from = 0.6
probability_below = 0.7
[[fee]]
id = "paid"
on = "pay"
amount_minor = 10_00
[[rule]]
id = "needs-tier"
item_type = "transfer"
when = "attributes.tier > 1.0"
action = "pay"
"""


class Watched:
    def __init__(self, folder):
        manifest, model = logistic_model({Feature(source="attribute", key="odds"): 1.0})
        halves = {"probability": 0.5, "amount_minor": 100}
        expected = {k: Distribution(edges=[v], shares=[0.5, 0.5, 0]) for k, v in halves.items()}
        trained = manifest.model_copy(update={"distributions": expected}), model
        self.bundle, self.now = write_bundle(folder, POLICY, trained), START.timestamp()
        self.log, self.metrics = MemoryLog(2, lambda: self.now), Metrics()
        parts = self.log, MemoryTransactionalConsumer(self.log), MemoryStore(), self.bundle
        self.worker = Worker(
            *parts, BundleRegistry(None, self.bundle), self.metrics, Tuning(), lambda: self.now
        )

    def take(self, events, after_seconds=0.0):
        publish_lines(map(line, events), self.log)
        self.now += after_seconds
        while self.worker.step() or not self.worker.ready:
            pass
        self.now += 1
        self.worker.step()

    def __call__(self, name, **labels):
        return self.metrics.registry.get_sample_value(f"paynopay_{name}", labels)


@pytest.fixture
def watched(tmp_path):
    return Watched(tmp_path)


def test_money_reviews_and_latency_are_counted_as_they_were_committed(watched, promtool):
    asked = [("a", 200_00, 0.99), ("b", 200_00, 0.5), ("c", 50_00, 0.65)]
    events = [request(i, amount, 0, account=i, attributes=chance(p)) for i, amount, p in asked]
    watched.take([*events, request("d", 5, 0, item_type="transfer", attributes=chance(0.2))], 0.2)
    assert watched("decisions_total", action="review", decided_by="model") == 1
    assert watched("fallbacks_total", cause="rule_fault") == 1
    assert watched("fees_minor_total", currency="EUR") == 10_00
    # 0.99 × 1082.19 − 0.01 × 12000 for paying a; 0.5 × 500 and 0.2 × 500 for returning b and d
    assert watched("expected_gain_minor_total", currency="EUR") == 951
    assert watched("expected_loss_minor_total", currency="EUR") == 350
    assert watched("reserved_minor", currency="EUR") == 260_00
    assert (watched("open_reviews"), watched("old_reservations"), watched("ready")) == (1, 0, 1)
    assert watched("bundle_partitions", bundle_id=watched.bundle.id) == 2
    assert [watched("event_to_commit_seconds_bucket", le=le) for le in ("0.1", "0.25")] == [0, 4]
    assert watched("event_to_commit_seconds_sum") == pytest.approx(0.8, abs=1e-4)

    watched.now += 6 * 86_400
    assert watched("ready") == 0  # its loop has not turned
    watched.worker.step()
    assert (watched("overdue_reviews"), watched("old_reservations")) == (1, 2)
    watched.take([posting("p", -200_00, 0, 6, account="a", item_id="a")])
    assert (watched("open_reviews"), watched("reserved_minor", currency="EUR")) == (0, 0)
    text = generate_latest(watched.metrics.registry)
    subprocess.run([*promtool, "check", "metrics"], input=text, check=True)


def test_a_refused_release_a_challengers_share_and_a_halt_show(watched):
    watched.take([event("activate", bundle_id="f" * 16)])
    assert watched("rejects_total", cause="bundle_unusable") == 2
    own = watched.bundle.id
    watched.take([event("activate", bundle_id=own, challenger={"bundle_id": own, "share": 0.25})])
    assert (watched("challenger_share", bundle_id=own), watched("halted")) == (0.25, 0)
    watched.log.write("halts", [line(event("halt"))])
    watched.now += 2
    watched.take([])
    assert watched("halted") == 1


def test_drift_shows_in_the_feature_that_moved_once_there_are_enough_items(watched):
    events = [
        request("a", 100 + (n % 10 > 0), 0, account=str(n), attributes=chance(0.3 + n % 2 / 2))
        for n in range(1_000)
    ]
    watched.take(events[:999])
    assert watched("drift_psi", feature="probability") is None
    watched.take(events[999:])
    assert watched("drift_psi", feature="probability") == 0
    expected = (0.1 - 0.5) * math.log(0.1 / 0.5) + (0.9 - 0.5) * math.log(0.9 / 0.5)
    assert watched("drift_psi", feature="amount_minor") == pytest.approx(expected)


@pytest.mark.parametrize(
    "values", [np.arange(100), np.zeros(9), [np.nan] * 9, [0.1, np.nan, 0.1, 0.7]]
)
def test_training_values_have_not_drifted_from_themselves(values):
    values = np.array(values, np.float32)
    assert stability_index(distribution_of(values), values) == pytest.approx(0, abs=1e-9)
    assert stability_index(distribution_of(values), np.full(9, 1e6, np.float32)) > 1


def test_a_pending_fee_is_counted_as_money_only_once_it_is_charged(watched):
    watched.take([request("h", 200_00, 0, hold=True, attributes=chance(0.99))])
    assert (watched("holds_total", action="pay"), watched("pending_fees")) == (1, 1)
    assert watched("fees_minor_total", currency="EUR") == 0
    watched.take([posting("p", -200_00, -200_00, item_id="h")])
    assert (watched("charges_total", cause="overdrawn"), watched("pending_fees")) == (1, 0)
    assert watched("fees_minor_total", currency="EUR") == 10_00
