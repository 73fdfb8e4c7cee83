"""`state export` and `state import`."""

import json
from contextlib import closing
from zoneinfo import ZoneInfo

import pytest

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.bundle.files import load_rules_only
from paynopay_engine.cli.state import state
from paynopay_engine.cli.verify import verify
from paynopay_engine.console import lookups
from paynopay_engine.console.account_view import account_view
from paynopay_engine.console.follower import Follower
from paynopay_engine.console.index import Index
from paynopay_engine.console.topics import KafkaTopics
from paynopay_engine.servers.log import messages_of
from paynopay_engine.servers.publishing import publish_lines
from paynopay_engine.servers.redis import RedisStore
from paynopay_engine.servers.store import own_checkpoints
from paynopay_engine.worker.embedded import Embedded
from tests.bank import POLICY, START, event, line, request, untidy_events
from tests.console.desk import cheque, soon
from tests.engine.admin.commands import empty_redis, invoke, serve
from tests.streaming import until

CAPPED = f"""{POLICY}
[[fee]]
id = "paid"
on = "pay"
amount_minor = 10_00
[[cap]]
id = "cap"
per = "month"
max_count = 2
[[rule]]
id = "look"
when = 'item_type == "look"'
action = "review"
"""
EVENTS = untidy_events(3, 900, accounts=20, days=40)
BEFORE = [*EVENTS[:600], cheque("waits", item_type="look", account="R")]
AFTER = [*EVENTS[560:], event("override", soon(), "R", item_id="waits", revision=1, action="pay")]
_PLACE = "source_partition", "source_offset"


def unplaced(decisions):
    return {d["decision_id"]: d | dict.fromkeys(_PLACE) for d in decisions}


def totals(bank):
    saved = own_checkpoints(bank.log, RedisStore(bank.connection))
    days = [day for one in saved for day in one.exposure.get("EUR", {}).values()]
    deadlines = {key: due for one in saved for key, due in one.deadlines.items()}
    return [sum(column) for column in zip(*days, strict=True)], deadlines


@pytest.fixture
def new(deploy, kafka, redis_server, name):
    return deploy(kafka.address, redis_server.url, f"{name}-new", partitions=5)


def test_moved_accounts_are_decided_as_if_they_had_stayed(bank, command, new, tmp_path):
    export, policy = tmp_path / "export.gz", tmp_path / "policy.toml"
    policy.write_text(CAPPED)
    bundle = load_rules_only(policy)
    serve(bank, BEFORE[:-1], bundle)
    bank.publish(BEFORE[-1:])
    with pytest.raises(PaynopayError, match="let a worker finish"):
        command(state, "export", "-o", export)
    serve(bank, [], bundle)
    command(state, "export", "-o", export)
    assert "21 accounts and 1 open reviews" in invoke(new, state, "import", export)
    assert totals(new) == totals(bank)
    invoke(new, state, "backup", "-o", tmp_path / "first.gz")

    serve(new, [], bundle)
    with (
        closing(Index(tmp_path / "index.sqlite", ZoneInfo("UTC"))) as index,
        closing(Follower(KafkaTopics(new.connection), index)) as follower,
    ):
        until(lambda: not follower.step() and not follower.catching_up)
        assert [row.key for row in lookups.open_reviews(index.db, None).rows] == [("R", "waits", 1)]
        assert account_view(index.db, "R", START.date()).funds().reserved_minor == 300_00

    serve(new, AFTER[:200], bundle)
    empty_redis(new)
    with pytest.raises(PaynopayError, match="begin with imported accounts"):
        serve(new, AFTER[200:], bundle)
    invoke(new, state, "import", export)
    serve(new, [], bundle)
    moved = [*bank.read("decisions"), *new.read("decisions")]
    unmoved = Embedded(bundle)
    publish_lines(map(line, [*BEFORE, *AFTER]), unmoved.log)
    unmoved.drain()
    stayed = [json.loads(data) for _, (_, _, data) in messages_of(unmoved.log, "decisions")]
    assert (unplaced(moved), len(moved)) == (unplaced(stayed), len(stayed))
    said = invoke(new, verify, "--policy", policy, "--backup", tmp_path / "first.gz")
    assert ", 0 differences" in said


def test_an_import_takes_only_unused_topics_and_a_backup_only_when_told(
    bank, command, new, tmp_path
):
    serve(bank, EVENTS[:50])
    command(state, "backup", "-o", backup := tmp_path / "backup.gz")
    with pytest.raises(PaynopayError, match="add --from-backup"):
        invoke(new, state, "import", backup)
    new.publish([request("early", 1, 0)])
    for target in (new, bank):
        with pytest.raises(PaynopayError, match="is not empty"):
            invoke(target, state, "import", backup, "--from-backup")
    fresh = f"{bank.connection.name}-fresh"
    said = command(state, "import", backup, "--from-backup", "--name", fresh)
    assert f"into 3 partitions of {fresh}" in said
