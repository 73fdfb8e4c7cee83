"""`paynopay erase`, and what its event does."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import redis

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.bundle.files import load_rules_only
from paynopay_engine.cli.erase import erase
from paynopay_engine.cli.state import state
from paynopay_engine.cli.verify import verify
from paynopay_engine.core import PartitionState, read_record
from paynopay_engine.worker.partition import Partition
from tests.bank import (
    NOW,
    POLICY,
    TWO_CURRENCIES,
    causes,
    closed,
    event,
    line,
    posting,
    request,
    rules_only,
    run,
    update,
)
from tests.console.desk import soon
from tests.engine.admin import commands
from tests.inline import InlineWorker

REVIEWED = POLICY + '[[rule]]\nid = "look"\nwhen = "true"\naction = "review"\n'


@pytest.mark.parametrize(
    ("policy", "day", "refused"),
    [(POLICY, 10, True), (POLICY, 11, False), (REVIEWED, 11, True)],
)
def test_an_account_is_erased_only_once_nothing_is_reserved_or_in_review(policy, day, refused):
    kept = PartitionState()
    outcome = run([update(name="x"), request("a", 5, 0), event("erase", day)], policy, state=kept)
    assert causes(outcome) == ["items_open"] * refused
    assert (bool(kept.exposure["EUR"]), bool(kept.attributes), bool(kept.take_changes()["A"])) == (
        refused,
    ) * 3


def test_erasing_frees_an_account_that_began_in_the_wrong_currency():
    events = [
        posting("p", 5, 5, currency="USD"),
        request("a", 1, 5),
        event("erase"),
        request("a", 1, 5),
    ]
    outcome = run(events, TWO_CURRENCIES)
    assert (causes(outcome), [d.currency for d in outcome.decisions]) == (["currency"], ["EUR"])


@pytest.mark.parametrize(("day", "erased"), [(11, True), (2, False)])
def test_a_replay_in_another_zone_keeps_an_erasure_and_refuses_one_whose_reject_is_lost(
    day, erased
):
    events = [request("a", 5, 0, "2025-03-03T23:30:00Z"), event("erase", day)]
    (paid,) = run(events).decisions
    berlin = rules_only(POLICY + '[calendar]\ntime_zone = "Europe/Berlin"\n')
    replayed = Partition(0, 1, None, berlin, None)
    records = [read_record(n, NOW, line(one)) for n, one in enumerate(events)]
    replayed.engine.replay(records, {0: [paid]})
    assert (replayed.state.take_changes()["A"] == b"") == erased


def test_a_shadow_erases_an_account_whatever_it_has_itself_reserved():
    shadow = Partition(0, 1, None, rules_only(POLICY), None, shadow=True)
    events = [request("a", 5, 0), event("erase")]
    shadow.engine.process([read_record(n, NOW, line(one)) for n, one in enumerate(events)])
    assert (shadow.state.take_changes(), shadow.state.exposure) == ({"A": b""}, {"EUR": {}})


def test_an_erased_account_stays_out_of_redis_after_a_rebuild_and_a_restore(
    bank, command, redis_server, tmp_path
):
    def in_redis():
        client = redis.Redis.from_url(redis_server.url)
        keys = client.keys(f"{bank.connection.name}:*")
        return b"".join(b"".join(pair) for key in keys for pair in client.hgetall(key).items())

    (policy := tmp_path / "policy.toml").write_text(POLICY)
    own, bundle = {"account": "forget-me"}, load_rules_only(policy)
    serve = partial(commands.serve, policy=bundle)
    serve(bank, [update(0, "forget-me", name="Private"), request("a", 5, 0, soon(), **own)])
    serve(bank, [posting("p", 1, 1, account="stays")])
    command(state, "backup", "-o", tmp_path / "old.gz")
    with pytest.raises(PaynopayError, match=r"open items.*\n  a: paid"):
        command(erase, "forget-me", "--yes")
    serve(bank, [closed("a", soon(), **own)])
    with pytest.raises(PaynopayError, match="add --yes"):
        command(erase, "forget-me")
    assert b"Private" in in_redis()

    with InlineWorker(bank, bundle) as worker, ThreadPoolExecutor(1) as pool:
        worker.drain()
        erasing = pool.submit(bank.run, "erase", "forget-me", "--yes")
        worker.until(erasing.done)
    assert "Erased 'forget-me'" in erasing.result().stdout
    assert f"{bank.connection.name}.events, for ever" in erasing.result().stdout
    for recovery in ([], ["rebuild", "--policy", policy], ["restore", tmp_path / "old.gz"]):
        if recovery:
            commands.empty_redis(bank)
            command(state, *recovery)
            serve(bank, [])
        assert (b"forget-me" in in_redis(), b"Private" in in_redis()) == (False, False)
        assert b"stays" in in_redis()
    serve(bank, [request("a", 7, 9, soon(), **own)])
    assert "2 decisions reproduced, 0 differences" in command(verify, "--policy", policy)
