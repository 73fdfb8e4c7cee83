import itertools
import threading
import time
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from ops.stack import StockKafka
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import Activate, Challenger, Started
from paynopay_engine.admin.preview import preview
from paynopay_engine.bundle.files import load_rules_only, without_model
from paynopay_engine.cli.releases import promote, releases, rollback
from paynopay_engine.governance.releases import Releases
from paynopay_engine.servers.kafka.publisher import KafkaPublisher
from paynopay_engine.servers.live_bundle import releases_in
from paynopay_engine.servers.publishing import publish_lines
from paynopay_engine.worker.embedded import Embedded
from tests.bank import POLICY, START, event, line, request, run, untidy_events, with_model
from tests.engine.admin.commands import invoke
from tests.inline import InlineWorker

WEIGHTS = {"shortfall_minor": -1e-4, "returns_3m": -0.1}
CAPPED = POLICY + '[[fee]]\nid = "paid"\non = "pay"\namount_minor = 10_00\n'
CAPPED += '[[cap]]\nid = "cap"\nper = "month"\nmax_count = 2\n'


def test_the_preview_finds_no_change_in_the_live_bundle_and_just_those_of_a_new_rule(tmp_path):
    live, events = with_model(tmp_path / "live", CAPPED, WEIGHTS, 4), untidy_events(5, 600, days=50)
    rule = (
        "[[rule]]\nid = 'no'\nwhen = 'item_type == \"cheque\"'\naction = 'return'\nmandatory = true"
    )
    embedded = Embedded(live)
    publish_lines(map(line, events), embedded.log)
    embedded.drain()
    embedded.worker.close()

    same = preview(embedded.log, embedded.store, live, 10_000)
    assert len(same) == sum(d.decided_by != "settled" for d in run(events, live).decisions)
    assert any(fee.waiver for was, _ in same for fee in was.fees)
    for was, now in same:
        assert (was.action, was.probability, was.fees) == (now.action, now.probability, now.fees)
    stricter = with_model(tmp_path / "new", CAPPED + rule, WEIGHTS, 4)
    for was, now in preview(embedded.log, embedded.store, stricter, 100):
        hit = was.item_type == "cheque" and was.decided_by != "force_pay"
        assert now.action == ("return" if hit else was.action)


def test_each_rollback_undoes_one_more_promotion():
    def step(old, new, rollback=False):
        return Activate(
            time=datetime.now(UTC), previous_bundle_id=old, bundle_id=new, rollback=rollback
        )

    steps = [
        step("a", "b"),
        step("b", "c"),
        step("c", "c"),
        step("c", "b", True),
        step("b", "a", True),
    ]
    assert [Releases(steps[:count]).rollback().bundle_id for count in (1, 3, 4)] == ["a", "b", "a"]
    assert Releases(steps).rollback() is None
    trial = Activate(time=START, bundle_id="b", challenger=(tenth := Challenger("c", 0.1)))
    assert Releases([steps[0], trial]).rollback()[:2] == ("b", None)
    assert Releases([steps[0], trial, steps[1]]).rollback()[:2] == ("b", tenth)


@pytest.mark.heavy
def test_a_promotion_rules_only_and_a_rollback_under_load_lose_nothing_and_replay_exactly(
    bank, tmp_path
):
    old, new = (
        with_model(tmp_path / name, CAPPED, WEIGHTS, odds)
        for name, odds in (("old", 4), ("new", 0))
    )
    bank.publish(untidy_events(5, 600, days=50))
    workers = [bank.serve("--bundle", tmp_path / "old") for _ in range(2)]
    bank.drain(*(worker.ready() for worker in workers))
    sent, stop = [], threading.Event()

    def load():
        publisher = KafkaPublisher(bank.log)
        for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            sent.append(f"load-{number}")
            publisher.send(
                f"A{number % 5}", line(request(sent[-1], 900_00, 0, 51, account=f"A{number % 5}"))
            )
            time.sleep(0.005)
        publisher.flush()

    asked = bank.run("promote", tmp_path / "new", check=False)
    assert "pay -> return" in asked.stdout
    assert "nothing was switched" in asked.stderr
    (thread := threading.Thread(target=load)).start()
    try:
        for command in (["promote", tmp_path / "new"], ["promote", "--rules-only"], ["rollback"]):
            done = bank.run(*command, "--yes", "--by", "release-manager", "--reason", "A test.")
            assert "is live on 3 of 3 partitions" in done.stdout
    finally:
        stop.set()
        thread.join()
    bank.drain(*workers)

    decisions = [d for d in bank.read("decisions") if d["item_id"].startswith("load-")]
    assert sorted(decision["item_id"] for decision in decisions) == sorted(sent)
    used = itertools.groupby(d["bundle_id"] for d in decisions if d["account_id"] == "A0")
    assert [bundle_id for bundle_id, _ in used] == [old.id, new.id, without_model(new).id, new.id]
    assert "reproduced, 0 differences" in bank.run("verify").stdout
    assert bank.run("releases").stdout.count("by release-manager  A test.") == 3


def test_a_promotion_that_waits_fails_and_a_rollback_then_undoes_just_that_one(bank, tmp_path):
    old, new, newer = (
        with_model(tmp_path / name, f"{POLICY}# {name}", WEIGHTS)
        for name in ("old", "new", "newer")
    )
    bank.publish([request("a", 5, 0)])
    with InlineWorker(bank, old) as worker:
        worker.drain()
    for name in ("new", "newer"):
        with pytest.raises(PaynopayError, match=r"not confirmed.*paynopay halt"):
            invoke(bank, promote, tmp_path / name, "--yes", "--wait", 0)
        bank.publish([request(name, 5, 0)])
    with pytest.raises(PaynopayError, match="not confirmed"):
        invoke(bank, rollback, "--yes", "--wait", 0)
    assert f"Live: {new.id}\nBut 1 of 3 partitions last" in invoke(bank, releases)
    bank.publish([request("b", 5, 0)])
    with InlineWorker(bank, old) as worker:
        worker.drain()
    assert [one["bundle_id"] for one in bank.read("decisions")] == [
        old.id,
        new.id,
        newer.id,
        new.id,
    ]


@pytest.mark.parametrize("share", ["10", "0.1", "0%", "100%", "-5%", "nan%"])
def test_a_share_is_a_percentage_between_none_and_all(share):
    with pytest.raises(PaynopayError, match="like 10%"):
        promote(share=share)


def test_an_activation_dated_2099_keeps_its_place_in_the_order():
    def step(year, new, old=None):
        return Activate(
            time=datetime(year, 1, 1, tzinfo=UTC), bundle_id=new, previous_bundle_id=old
        )

    steps = [step(2099, "b"), step(2026, "c", "b"), step(2027, "d", "c")]
    saved = [
        SimpleNamespace(activations=own, started=None, approvers=None)
        for own in (steps[1:], steps[:2], steps[::2], [])
    ]
    assert releases_in(saved).activations == steps
    start = Started(time=START, bundle_id="a")
    assert [Releases(steps[:count], start).rollback().bundle_id for count in (1, 3)] == ["a", "c"]


@pytest.mark.heavy
def test_on_a_stock_broker_restarts_choose_the_bundle_until_the_first_activation(
    deploy, start_server, redis_server, name, tmp_path
):
    def decider(item, *options, **fields):
        bank.publish([request(item, 5, 9, account=item, **fields)])
        worker = bank.serve(*options)
        bank.drain(worker.ready())
        worker.stop()
        return next(one["bundle_id"] for one in bank.read("decisions") if one["item_id"] == item)

    bank = deploy(start_server(StockKafka(tmp_path / "kafka")).address, redis_server.url, name)
    dollars = '[[scope]]\nid = "usd"\ncurrency = "USD"\neconomics.wrong_return_cost_minor = '
    texts = {"euro": POLICY, "first": f"{POLICY}{dollars}1", "second": f"{POLICY}{dollars}2"}
    for stem, text in texts.items():
        (tmp_path / stem).write_text(text)
    first, second = (load_rules_only(tmp_path / stem).id for stem in ("first", "second"))

    assert decider("a", "--policy", tmp_path / "first", currency="USD") == first
    assert "items are open in USD" in bank.serve("--policy", tmp_path / "euro").refusal()
    assert decider("b", "--policy", tmp_path / "second") == second
    bank.publish([event("activate", "2099-01-01T00:00:00Z", bundle_id=first)])
    assert decider("c", "--policy", tmp_path / "second") == first
    with pytest.raises(PaynopayError, match="not confirmed"):
        invoke(bank, rollback, "--yes", "--wait", 0)
    assert decider("d", "--policy", tmp_path / "first") == second
    assert f"Live: {second}" in invoke(bank, releases)
