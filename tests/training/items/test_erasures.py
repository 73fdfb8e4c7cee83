"""A log with an erasure gives what it would give if the erased events had never been sent."""

import csv
import gzip
import json
import os
import threading

import pytest
from typer.testing import CliRunner

import paynopay
from paynopay_contracts.decisions import encode_output
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.bundle.files import write_bundle
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.cli.state import state
from paynopay_engine.servers.kafka.log import KafkaLog
from paynopay_training.backtest.plan import Plan
from paynopay_training.backtest.run import run_backtest
from paynopay_training.cli.snapshot import snapshot
from paynopay_training.items.crew import Machines
from paynopay_training.items.sources import EventsTopic, LogFile
from paynopay_training.outcomes.report import write_outcomes
from paynopay_training.outcomes.sources import Files, Topics
from tests.bank import (
    POLICY,
    START,
    causes,
    closed,
    event,
    line,
    posting,
    request,
    run,
    update,
    with_model,
    write_events,
)
from tests.inline import InlineWorker
from tests.training.overdrafts import TEST_FROM, overdrafts

RETURNING = 'currency = "EUR"\n'
REVIEWING = RETURNING + '[[rule]]\nid = "all"\nwhen = "true"\naction = "review"\n'
BLOCKING = RETURNING + (
    '[[rule]]\nid = "blocked"\nwhen = "has(attributes.blocked)"\naction = "return"\n'
    "mandatory = true\n"
)

# A1 is erased for good. A2 is erased on day 230, and its id is used again from day 250.
EVENTS = overdrafts(20)
CUT = sum(one["time"] < event("erase", 230)["time"] for one in EVENTS)
WITH_ERASURES = [*EVENTS[:CUT], event("erase", 230, "A2"), *EVENTS[CUT:], event("erase", 450, "A1")]
NEVER_SENT = [
    one
    for place, one in enumerate(EVENTS)
    if one["account_id"] != "A1" and (one["account_id"] != "A2" or place >= CUT)
]


@pytest.fixture
def policy(tmp_path):
    (path := tmp_path / "policy.toml").write_text(POLICY)
    return path


def alike(tmp_path, make):
    """Give what `make` makes of the log with erasures, which must be so without their events."""
    results = []
    for name, events in (("erased", WITH_ERASURES), ("never-sent", NEVER_SENT)):
        (folder := tmp_path / name).mkdir()
        results.append(make(write_events(folder / "log.jsonl", events), folder / "out"))
    assert results[0] == results[1]
    return results[0]


def test_rows_have_nothing_from_before_an_erasure(tmp_path):
    rows = alike(tmp_path, lambda log, _: paynopay.rows(log).drop("line", strict=False).write_csv())
    assert ("A1," not in rows, rows.count("A2,")) == (True, 3)


def test_a_model_learns_nothing_from_before_an_erasure(tmp_path):
    def model(log, out):
        paynopay.train(log, out, test_from=TEST_FROM, model="logistic")
        return (out / "model.onnx").read_bytes()

    assert alike(tmp_path, model)


def test_snapshots_have_nothing_from_before_an_erasure(tmp_path):
    def table(log, out):
        snapshot(log, out)
        return out.read_text()

    assert "A1," not in alike(tmp_path, table)


def items_of(folder):
    with (folder / "items.csv").open() as file:
        return sorted((row["account_id"], row["item_id"]) for row in csv.DictReader(file))


@pytest.mark.parametrize("processes", [1, 2])
def test_a_backtest_has_nothing_from_before_an_erasure(tmp_path, policy, processes):
    def files(log, out):
        paynopay.backtest(log, policy, out, first=START, last="2026-03-01", processes=processes)
        return items_of(out), (out / "summary.json").read_text()

    items, _ = alike(tmp_path, files)
    assert [item for account, item in items if account in ("A1", "A2")] == ["i5", "i6", "i7"]


def outcomes(source, bundle, out, processes=1):
    write_outcomes(source, BundleRegistry(None, bundle), out, 1, (), Machines(processes))
    summary = json.loads((out / "summary.json").read_text())
    return {**summary, "source": None}, sorted(path.read_text() for path in out.glob("*.csv"))


def outcomes_of_files(log, out, bundle):
    decisions = run(log.read_bytes().splitlines(), bundle).decisions
    decided = write_events(log.with_name("decisions"), map(encode_output, decisions))
    return outcomes(Files(log, decided), bundle, out)


def test_outcomes_have_nothing_from_before_an_erasure(tmp_path):
    bundle = write_bundle(tmp_path, POLICY, None)
    summary, sheets = alike(tmp_path, lambda log, out: outcomes_of_files(log, out, bundle))
    assert (summary["without_request"], "A1," in "".join(sheets)) == (0, False)


def test_a_request_sent_again_after_an_erasure_has_the_outcome_of_its_second_decision(tmp_path):
    bundle = write_bundle(tmp_path, POLICY, None)
    first = [request("a", 500, 100), closed("a")]
    again = [request("a", 900, 100), posting("p", -900, -800, item_id="a")]
    results = [
        outcomes_of_files(write_events(tmp_path / "log", events), tmp_path / "out", bundle)
        for events in ([*first, event("erase", 1), *again], again)
    ]
    assert results[0] == results[1]


def test_a_topic_gives_nothing_from_before_an_erasure_that_no_worker_refused(
    bank, tmp_path, policy
):
    # Only the rejects topic shows that B's item was paid, and so kept its account.
    refused = [request("b", 500, 100, 300, account="B"), event("erase", 300, "B")]
    bundle = write_bundle(tmp_path, POLICY, None)
    bank.publish([*WITH_ERASURES, *refused])
    with InlineWorker(bank, bundle) as worker:
        worker.drain()
    log = write_events(tmp_path / "log", [*NEVER_SENT, refused[0]])

    topic = EventsTopic.open(bank.connection, None, "UTC", START.date())
    run_backtest(topic, Plan(START.date(), TEST_FROM, (), (policy,)), tmp_path / "topic")
    paynopay.backtest(log, policy, tmp_path / "file", first=START, last=TEST_FROM)
    assert ("B", "b") in items_of(tmp_path / "topic") == items_of(tmp_path / "file")

    topics = Topics("decisions", KafkaLog(bank.connection).open(create=False))
    from_files = outcomes_of_files(log, tmp_path / "outcomes", bundle)
    assert outcomes(topics, bundle, tmp_path / "live", processes=2) == from_files


def test_a_backup_does_not_bring_back_an_account_that_was_erased_since(bank, tmp_path):
    def items(source):
        plan = Plan(START.date(), TEST_FROM, (tmp_path / "bundle",), ())
        run_backtest(source, plan, tmp_path / "out")
        return (tmp_path / "out/items.csv").read_text()

    with_model(tmp_path / "bundle", POLICY, {"history_days": 0.01})
    bank.publish([posting("old", 100, 100, -100)])
    with InlineWorker(bank, POLICY) as worker:
        worker.drain()
    words = ["backup", "-o", str(backup := tmp_path / "backup.gz")]
    assert CliRunner().invoke(state, words, env=bank.environment).exit_code == 0
    anew = [request("a", 500, 100, 1), posting("p", -500, -400, 1), posting("q", 1, -399, 90)]
    bank.publish([event("erase"), *anew])
    topic = EventsTopic.open(bank.connection, backup, "UTC", START.date())
    assert items(topic) == items(LogFile(write_events(tmp_path / "log", anew)))


OLD = [request("old", 500, 100, -60), closed("old", -60), posting("p", 100, 200, -1)]
OTHER = request("other", 500, 100, account="B")
COVERED, UNCOVERED, ERASE = request("a", 50, 200), request("a", 500, 200), event("erase", 1)
POSTED = posting("q", -500, -300, 2, item_id="a")
OVERRIDE = event("override", 2, item_id="a", revision=1, action="return")


@pytest.mark.parametrize(
    ("policy_text", "events", "is_erased"),
    [
        (RETURNING, [COVERED, ERASE], False),
        (RETURNING, [COVERED, posting("q", -50, 150, item_id="a"), ERASE], True),
        (RETURNING, [COVERED, closed("a", outcome="cancelled"), ERASE], True),
        (RETURNING, [COVERED, event("erase", 10)], False),
        (RETURNING, [COVERED, event("erase", 11)], True),
        (RETURNING, [COVERED, ERASE, posting("q", -50, 150, 2, item_id="a"), ERASE], True),
        (BLOCKING, [update(blocked=True), COVERED, ERASE], True),
        (RETURNING, [UNCOVERED | {"force_pay": True}, ERASE], False),
        (RETURNING, [UNCOVERED, ERASE], True),
        (RETURNING, [UNCOVERED, ERASE, request("a", 500, 900, 2), POSTED], True),
        (POLICY, [UNCOVERED, ERASE, POSTED], False),
        (POLICY, [UNCOVERED, event("erase", 11), POSTED | {"time": event("", 12)["time"]}], True),
        (REVIEWING, [UNCOVERED, ERASE, OVERRIDE], False),
        (RETURNING, [event("erase", "2999-01-01T00:00:00Z")], False),
        (RETURNING, [line(ERASE).replace(b'"erase"', b'"\\u0065rase"')], True),
    ],
    ids=[
        *("reserved", "posted", "closed", "on its last day", "lapsed", "asked again", "blocked"),
        *("forced", "returned", "its id is used again", "posted afterwards", "posted too late"),
        *("in review", "dated ahead", "escaped"),
    ],
)
def test_an_erasure_counts_just_where_the_core_accepts_it(tmp_path, policy_text, events, is_erased):
    events = [*OLD, OTHER, *events]
    decided = run(events, policy_text)
    refusals = sum(cause in ("items_open", "future") for cause in causes(decided))
    assert (refusals < sum(b"rase" in line(one) for one in events)) == is_erased

    (log := tmp_path / "log.gz").write_bytes(gzip.compress(b"\n".join(map(line, events))))
    (policy := tmp_path / "policy.toml").write_text(policy_text)
    assert ("old" not in paynopay.rows(log, policy=policy)["item_id"]) == is_erased


def test_a_pipe_is_read_unless_it_holds_an_erasure(tmp_path):
    def rows(events):
        os.mkfifo(pipe := tmp_path / str(len(events)))
        threading.Thread(target=write_events, args=(pipe, events), daemon=True).start()
        return paynopay.rows(pipe)

    assert list(rows(OLD)["item_id"]) == ["old"]
    with pytest.raises(PaynopayError, match=r"line 4 erases an account.*Save it to a file"):
        rows([*OLD, ERASE])
