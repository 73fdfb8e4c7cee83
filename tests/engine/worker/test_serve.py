import json
import time
import urllib.parse
import urllib.request

import pytest

from ops.stack import Prometheus
from paynopay_engine.servers.redis import RedisStore
from tests.bank import (
    POLICY,
    SCENARIOS,
    by_account,
    check_scenario,
    posting,
    request,
    run,
    untidy_events,
    with_model,
    write_events,
)
from tests.inline import InlineWorker
from tests.streaming import until


@pytest.fixture
def policy(tmp_path):
    (tmp_path / "policy.toml").write_text(POLICY)
    return tmp_path / "policy.toml"


@pytest.mark.parametrize("case", SCENARIOS, ids=lambda case: case.name)
def test_each_scenario_gives_its_expected_decisions_through_kafka(case, bank):
    bank.publish((case / "events.jsonl").read_bytes().splitlines())
    # By this clock it is 1970. By today's, the worker would end every review that is left open.
    with InlineWorker(bank, (case / "policy.toml").read_text(), clock=time.monotonic) as worker:
        worker.drain()
    expected = check_scenario(case, bank.read("decisions"), bank.read("charges"))
    assert len(bank.read("rejects")) == expected["rejects"]


def test_a_stopped_worker_leaves_all_in_redis_and_the_next_carries_on(bank, tmp_path):
    bundle = with_model(tmp_path / "bundle", POLICY, {"shortfall_minor": -1e-4}, 4)
    events = untidy_events(3, 3_000, accounts=40)
    for half in (events[:1_500], events[1_500:]):
        bank.publish(half)
        worker = bank.serve(
            "--bundle", tmp_path / "bundle", "--cache-accounts", 5, "--batch-size", 99
        )
        bank.drain(worker)
        worker.stop()
        store = RedisStore(bank.connection)
        assert all(store.checkpoint(p).offsets["events"] == bank.log.committed(p) for p in range(3))
    expected = run(events, bundle)
    assert by_account(bank.read("decisions")) == by_account(expected.decisions)
    assert len(bank.read("rejects")) == len(expected.rejects)


def test_history_warms_accounts_without_deciding_its_requests(bank, policy, tmp_path):
    past = [posting("pay", 900, 900, -20), request("old", 50, 900, -10)]
    past.append(posting("p", -50, 850, -10, item_id="old"))
    worker = bank.serve("--policy", policy)
    bank.run("publish", write_events(tmp_path / "past.jsonl", past), "--history")
    bank.publish([request("new", 999, 850)])
    bank.drain(worker)
    (decision,) = bank.read("decisions")
    whole = run([*past, request("new", 999, 850)]).decisions[-1]
    assert decision["features"] == whole.feature_values()
    assert decision["features"]["credits_30d_minor"] == 900


def test_real_prometheus_scrapes_a_healthy_ready_worker(bank, policy, start_server, tmp_path):
    worker = bank.serve("--policy", policy).ready()
    assert worker.get("/healthz") == (200, "ok\n")
    bank.publish([request("a", 5, 0), request("a", 5, 0), request("b", 5, 9_000), b"?"])
    target = worker.url.removeprefix("http://")
    prometheus = start_server(Prometheus(tmp_path / "prometheus", targets=[target]))

    def events():
        query = urllib.parse.urlencode({"query": "paynopay_events_total > 0"})
        with urllib.request.urlopen(f"{prometheus.url}/api/v1/query?{query}") as response:
            series = json.load(response)["data"]["result"]
        return {one["metric"]["result"]: one["value"][1] for one in series}

    started = {"applied": "3"}  # one on each partition
    until(lambda: events() == {"decided": "2", "repeat": "1", "rejected": "1"} | started)
    assert (
        'paynopay_decisions_total{action="pay",decided_by="funds"} 1.0' in worker.get("/metrics")[1]
    )
