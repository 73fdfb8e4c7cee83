import csv
import json
from zoneinfo import ZoneInfo

import msgspec
import pytest
import typer
from confluent_kafka import Producer
from typer.testing import CliRunner

from paynopay_engine.admin.restore import partition_at_start
from paynopay_engine.admin.verify import verify_partition
from paynopay_engine.bundle.files import load_rules_only
from paynopay_engine.cli.verify import verify
from paynopay_engine.console.item_history import history_in_log
from paynopay_engine.servers.kafka.group import set_offsets
from paynopay_engine.servers.log import messages_of
from paynopay_engine.servers.memory import MemoryLog
from paynopay_engine.servers.publishing import publish_lines
from paynopay_engine.worker.embedded import Embedded
from paynopay_engine.worker.shadow import first_decision_from
from paynopay_training.cli.shadow import shadow
from tests.bank import (
    POLICY,
    by_account,
    closed,
    event,
    line,
    request,
    rules_only,
    run,
    untidy_events,
    with_model,
)
from tests.engine.core.test_pending_fees import EVERY_WAIT, with_every_wait
from tests.inline import InlineWorker
from tests.streaming import until

WEIGHTS = {"shortfall_minor": -1e-4, "returns_3m": -0.1}
REVIEWS = POLICY + '[[rule]]\nid = "look"\nwhen = \'item_type == "cheque"\'\naction = "review"\n'
EVENTS = untidy_events(11, 600, accounts=12)


def invoke(bank, app, *arguments):
    if not isinstance(app, typer.Typer):
        command, app = app, typer.Typer()
        app.command()(command)
    words = [str(word) for word in arguments]
    return CliRunner().invoke(app, words, env=bank.environment, catch_exceptions=False)


@pytest.fixture
def shadow_bank(bank, deploy, kafka, redis_server):
    return deploy(kafka.address, redis_server.url, f"{bank.connection.name}.shadow")


def test_a_shadow_decides_apart_writes_no_event_and_counts_its_agreement(
    bank, shadow_bank, tmp_path
):
    live = with_model(tmp_path / "live", POLICY, WEIGHTS, 4)
    challenger = with_model(tmp_path / "challenger", REVIEWS, WEIGHTS, 3)
    cheque = request("=1+1", 5, 0, 121, account="late", item_type="cheque")
    meddling = [
        event("activate", 121, bundle_id=live.id),
        event("override", 121, "late", item_id="=1+1", revision=1, action="pay"),
    ]
    bank.publish([*EVENTS, cheque, *meddling])
    ends = [bank.log.spans(partition)["events"] for partition in range(3)]
    worker = bank.serve("--shadow", "--bundle", tmp_path / "challenger")
    shadow_bank.drain(worker)
    assert bank.read("decisions") == []
    with InlineWorker(bank, live) as live_worker:
        live_worker.drain()

    ours, theirs = (run([*EVENTS, cheque], bundle).decisions for bundle in (challenger, live))
    assert by_account(shadow_bank.read("decisions")) == by_account(ours)
    assert by_account(bank.read("decisions")) == by_account(theirs)
    ours = [decision for decision in ours if decision.revision == 1]
    differing = sum(one.action != other.action for one, other in zip(ours, theirs, strict=True))

    def counted(agree):
        lines = worker.get("/metrics")[1].splitlines()
        start = f'paynopay_shadow_comparisons_total{{agree="{agree}"'
        return sum(float(text.split()[-1]) for text in lines if text.startswith(start))

    until(lambda: (counted("true"), counted("false")) == (len(ours) - differing, differing))
    assert [bank.log.spans(partition)["events"] for partition in range(3)] == ends

    invoke(bank, shadow, "report", "-o", tmp_path / "report")
    summary = json.loads((tmp_path / "report" / "summary.json").read_text())
    assert summary["items"] - summary["agreed"] == differing > 0
    with (tmp_path / "report" / "disagreements.csv").open() as file:
        assert "'=1+1" in [row["item_id"] for row in csv.DictReader(file)]

    bank.publish([closed("=1+1", 121, account="late"), event("erase", 121, "late")])
    with InlineWorker(bank, live) as live_worker:
        live_worker.drain()
    invoke(bank, shadow, "report", "-o", tmp_path / "report")
    assert "=1+1" not in (tmp_path / "report" / "disagreements.csv").read_text()


def test_a_halt_neither_reaches_a_shadow_nor_counts_as_a_disagreement(bank, shadow_bank, tmp_path):
    for order in ("halt", "resume"):
        bank.log.write("halts", [line(event(order))])
        bank.publish([request(order, 200, 100, account=order)])
        for deployment in (bank, shadow_bank):
            with InlineWorker(deployment, POLICY) as worker:
                worker.drain()
    assert [{d["action"] for d in one.read("decisions")} for one in (bank, shadow_bank)] == [
        {"pay", "return"},
        {"pay"},
    ]
    invoke(bank, shadow, "report", "-o", tmp_path / "report")
    summary = json.loads((tmp_path / "report" / "summary.json").read_text())
    assert (summary["items"], summary["agreed"]) == (1, 1)


def test_a_seeded_shadow_starts_from_the_live_accounts(bank, shadow_bank):
    bank.publish(EVENTS[:400])
    with InlineWorker(bank, POLICY) as worker:
        worker.drain()
    invoke(bank, shadow, "seed")
    bank.publish(EVENTS[400:])
    with InlineWorker(shadow_bank, POLICY) as worker:
        worker.drain()
    later = [decision for decision in run(EVENTS).decisions if decision.source_offset >= 400]
    assert by_account(shadow_bank.read("decisions")) == by_account(later)


def test_the_live_decisions_to_compare_with_are_found_without_reading_them_all():
    log = MemoryLog(1)
    for number in range(20_000):
        log.append("decisions", 0, b'{"source_offset": %d, "action": "pay"}' % (3 * number))
    for wanted in (0, 1, 12_345, 19_999):
        assert wanted - 2_000 <= first_decision_from(log, 0, 3 * wanted) <= wanted


def test_verify_reproduces_each_decision_with_its_own_bundle_and_finds_a_forged_one(
    bank, deploy, kafka, redis_server, tmp_path
):
    first = with_model(tmp_path / "first", REVIEWS, WEIGHTS, 4)
    second = with_model(tmp_path / "second", REVIEWS, WEIGHTS, 2)
    (tmp_path / "second").rename(tmp_path / second.id)
    bank.publish([*EVENTS[:300], event("activate", bundle_id=second.id), *EVENTS[300:]])
    with InlineWorker(bank, first, tmp_path) as worker:
        worker.until(lambda: any(d["decided_by"] == "deadline" for d in bank.read("decisions")))
        worker.drain()
    decisions = bank.read("decisions")
    assert {decision["bundle_id"] for decision in decisions} == {first.id, second.id}
    options = ("--bundle", tmp_path / "first", "--bundles", tmp_path)
    assert f"{len(decisions)} decisions reproduced, 0 diff" in invoke(bank, verify, *options).stdout
    april = sum(decision["time"].startswith("2025-04") for decision in decisions)
    ranged = invoke(bank, verify, *options, "--from", "2025-04-01", "--to", "2025-04-30")
    assert ranged.stdout.startswith(f"{april} decisions reproduced")

    # The same log again, with one decision's reason changed and another decision doubled.
    forged = deploy(kafka.address, redis_server.url, f"{bank.connection.name}-forged")
    producer = Producer({"bootstrap.servers": kafka.address, "enable.idempotence": True})
    places, target = {}, decisions[-1]["decision_id"]
    for topic in ("events", "decisions", "rejects"):
        for partition, (offset, _, data) in messages_of(bank.log, topic):
            copies = 1
            if topic == "events":
                places.setdefault(partition, []).append(offset)
            else:
                fields = json.loads(data)
                fields["source_offset"] = places[partition].index(fields["source_offset"])
                if fields.get("decision_id") == target:
                    fields["reasons"], copies = ["Because."], 2
                data = msgspec.json.encode(fields)
            for _ in range(copies):
                producer.produce(forged.connection.topic(topic), data, partition=partition)
    producer.flush()
    set_offsets(forged.log, {partition: len(offsets) for partition, offsets in places.items()})
    result = invoke(forged, verify, *options)
    assert result.exit_code == 1
    assert "reasons was ['Because.']" in result.stdout
    assert "answered more than once" in result.stdout
    assert f"{len(decisions) - 1} decisions reproduced, 2 differences" in result.stdout


def test_features_that_a_policy_leaves_out_are_worked_out_again(bank, tmp_path):
    (policy := tmp_path / "lean.toml").write_text("publish_features = false\n" + POLICY)
    bank.publish(EVENTS)
    with InlineWorker(bank, load_rules_only(policy)) as worker:
        worker.drain()
    assert {decision["features"] for decision in bank.read("decisions")} == {None}
    assert " 0 differences" in invoke(bank, verify, "--policy", policy).stdout
    full = [one for one in run(EVENTS).decisions if one.added_overdraft_minor][-1]
    key = full.account_id, full.item_id, full.presentment
    (again,) = history_in_log(bank.log, key, ZoneInfo("UTC")).decisions
    assert again.feature_values() == full.feature_values()
    assert full.feature_values()["history_days"] > 0


def test_verify_reproduces_charges_and_finds_one_that_is_altered_or_missing():
    bundle = rules_only(EVERY_WAIT)
    embedded = Embedded(bundle, partitions=1)
    publish_lines(map(line, with_every_wait(1)), embedded.log)
    embedded.drain()

    def findings():
        start = partition_at_start(embedded.log, 0, bundle, "", None)
        end = embedded.log.committed(0)
        return list(verify_partition(embedded.log, start, end, lambda _: bundle, lambda _: True))

    found, charges = findings(), embedded.log.records["charges", 0]
    assert [one.difference for one in found if one.difference] == []
    assert sum(one.of_charge for one in found) == sum(bool(data) for _, data, _ in charges) > 20
    taken_at, data, within = charges[0]
    charges[0] = taken_at, data.replace(b'"reason":"', b'"reason":"No. '), within
    assert [": reason was 'No. " in one.difference for one in findings() if one.difference] == [
        True
    ]
    del charges[0]
    assert any("has no charge" in (one.difference or "") for one in findings())
