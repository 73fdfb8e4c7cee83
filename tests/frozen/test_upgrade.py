"""What each release stored must go on working, on real servers, with no rebuild."""

import base64
import gzip
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import redis
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient

from paynopay_contracts.errors import PaynopayError
from paynopay_engine import VERSION
from paynopay_engine.bundle.files import load_bundle, write_bundle
from paynopay_engine.cli.halts import halt
from paynopay_engine.cli.releases import rollback
from paynopay_engine.cli.verify import verify
from paynopay_engine.core import Account, PartitionState
from paynopay_engine.servers.kafka.group import require_no_workers, set_offsets
from paynopay_engine.servers.kafka.log import KafkaLog
from paynopay_engine.servers.redis import RedisStore
from paynopay_engine.servers.store import CHECKPOINT_FORMAT, own_checkpoints
from tests.bank import POLICY, closed, posting, request, run
from tests.engine.admin.commands import invoke
from tests.frozen.freeze import IDENTITY, NAME, PARTITIONS, of
from tests.inline import InlineWorker
from tests.streaming import running_api, until

FOLDERS = [Path(__file__).with_name(f"format-{n}") for n in range(1, CHECKPOINT_FORMAT + 1)]
NEXT = [
    *of("steady", request("posted", 60_00, 50_00), request("new", 1_00, -10_00, 2)),
    *of("steady", posting("p", -60_00, -10_00, item_id="posted")),
    *of("steady", posting("q", -20_00, -30_00, 3, item_id="ouvert-é")),
    *of("steady", request("newer", 1_00, -30_00, 3), request("much later", 1_00, -30_00, 30)),
    *of("waiting", request("new", 1_00, 100_00, 3)),
    *of("unnamed", request("new", 1_00, 100_00, 1)),
    *of("tenant", request("RENT", 800_00, 2_200_00, 1)),
    *of("card", posting("q", -90_00, -100_00, 1, item_id="hold")),
]
EXPECTED = {
    # Two items are reserved with their fees, one of which is then posted. The rest lapse.
    ("steady", "new"): (-50_00, 0),
    ("steady", "newer"): (-41_00, 0),
    ("steady", "much later"): (-30_00, 10_00),
    ("waiting", "cheque"): (70_00, 10_00),
    ("waiting", "new"): (-30_00, 10_00),
    ("unnamed", "new"): (30_00, 0),
    ("tenant", "RENT"): (2_200_00, 0),
}


def read(path):
    return json.loads(gzip.decompress(path.read_bytes()))


def as_of(bank, data):
    """Give what was frozen the ids of the topics into which it is thawed."""
    now = bank.log.identity()
    for old, new in zip(
        *((ids.cluster, *ids.topics.values()) for ids in (IDENTITY, now)), strict=True
    ):
        data = data.replace(old.encode(), new.encode())
    return data


def fill_redis(folder, url, bank):
    for key, fields in read(folder / "redis.json.gz").items():
        stored = {field: as_of(bank, base64.b64decode(value)) for field, value in fields.items()}
        redis.Redis.from_url(url).hset(key.replace(NAME, bank.connection.name), mapping=stored)


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def folder(request):
    return request.param


@pytest.fixture
def thawed(folder, deploy, kafka, redis_server, name):
    """The topics and the group, with nothing in Redis."""
    bank = deploy(kafka.address, redis_server.url, name, partitions=PARTITIONS)
    producer, topics = (
        Producer({"bootstrap.servers": kafka.address}),
        read(folder / "topics.json.gz"),
    )
    for topic, partitions in topics.items():
        for number, messages in enumerate(partitions):
            for message in messages:
                producer.produce(bank.connection.topic(topic), message, partition=number)
    assert producer.flush(60) == 0
    require_no_workers(bank.log)
    set_offsets(bank.log, dict(enumerate(map(len, topics["events"]))))
    return bank


@pytest.mark.parametrize("source", ["checkpoint", "backup", "topics"])
def test_a_worker_goes_on_from_what_was_stored(thawed, folder, source, redis_server, name):
    if source == "checkpoint":
        fill_redis(folder, redis_server.url, thawed)
    elif source == "backup":
        lines = as_of(thawed, gzip.decompress((folder / "backup.gz").read_bytes()))
        renamed = thawed.folder / "backup.gz"
        renamed.write_bytes(gzip.compress(lines.replace(NAME.encode(), name.encode(), 1)))
        thawed.run("state", "restore", renamed)
    before = {decision["decision_id"] for decision in thawed.read("decisions")}
    rejects = thawed.read("rejects")
    thawed.publish(NEXT)
    with InlineWorker(thawed, load_bundle(folder / "bundle")) as inline:
        inline.drain()
    new = [d for d in thawed.read("decisions") if d["decision_id"] not in before]
    found = {
        (d["account_id"], d["item_id"]): (d["balance_used_minor"], d["total_fees_minor"])
        for d in new
    }
    expected = dict(EXPECTED)
    if (
        folder.name == "format-1"
    ):  # it charged for the last item, on a reservation that never lapsed
        expected["unnamed", "new"] = 20_00, 0
    assert (found, len(new)) == (expected, len(expected))
    assert {(d["action"], d["engine_version"]) for d in new} == {("pay", VERSION)}
    assert thawed.read("rejects") == rejects
    charged = [(one["item_id"], one["total_fees_minor"]) for one in thawed.read("charges")]
    assert charged == [("spent", 10_00), ("hold", 10_00)] * (folder in FOLDERS[5:])
    saved = own_checkpoints(thawed.log, RedisStore(thawed.connection))
    assert [one.log for one in saved] == [thawed.log.identity()] * PARTITIONS
    assert b"Bertie" not in redis.Redis.from_url(redis_server.url).hget(
        f"{name}:state:0", "a:steady"
    )
    assert ", 0 differences" in thawed.run("verify", "--bundle", folder / "bundle").stdout


@pytest.mark.slow
@pytest.mark.parametrize("folder", [FOLDERS[2], FOLDERS[-1]], ids=lambda folder: folder.name)
def test_the_api_finds_the_items_that_were_stored(thawed, folder, redis_server):
    fill_redis(folder, redis_server.url, thawed)
    thawed.log.open_replies()
    stored = {(d["item_id"], d["revision"]): d["decision_id"] for d in thawed.read("decisions")}
    with (
        InlineWorker(thawed, load_bundle(folder / "bundle")) as inline,
        running_api(thawed) as (api, _),
        ThreadPoolExecutor(1) as pool,
    ):
        names = {"account_id": "steady", "item_id": "posted", "timeout_ms": 30_000}
        inline.drain()
        retry = pool.submit(api.post, "/v1/decisions", json=NEXT[0])
        standing = pool.submit(api.get, "/v1/decisions", params=names)
        inline.until(standing.done)
    said = retry.result().json(), standing.result().json()
    assert [one["decision_id"] for one in said] == [stored["posted", 1]] * 2
    assert said[1]["status"] == "posted"


@pytest.mark.slow
@pytest.mark.parametrize("folder", FOLDERS[2:3])
def test_a_deployment_with_no_charges_topic_is_read_as_it_is_and_a_worker_makes_one(
    thawed, folder, kafka, redis_server
):
    topic = thawed.connection.topic("charges")
    fill_redis(folder, redis_server.url, thawed)
    admin = AdminClient({"bootstrap.servers": kafka.address})
    admin.delete_topics([topic])[topic].result()
    until(lambda: thawed.log.output_problem("charges"))
    thawed.log = KafkaLog(thawed.connection).open(create=False)  # as a console that stays up
    assert thawed.read("charges") == []
    assert ", 0 differences" in thawed.run("verify", "--bundle", folder / "bundle").stdout
    thawed.run("state", "backup", "-o", thawed.folder / "backup.gz")
    thawed.serve("--bundle", folder / "bundle").ready()
    thawed.publish(of("card", request("hold", 90_00, 10_00, hold=True), closed("hold")))
    assert [one["cause"] for one in until(lambda: thawed.read("charges"))] == ["not_cleared"]


@pytest.mark.slow
@pytest.mark.parametrize("folder", FOLDERS[2:3])
def test_the_bundles_of_a_shared_folder_move_into_the_log(
    thawed, folder, kafka, redis_server, name
):
    shared, first = thawed.folder / "shared", load_bundle(folder / "bundle")
    shutil.copytree(folder / "bundle", shared / first.id)
    (shared / "new").mkdir()
    promoted = write_bundle(shared / "new", POLICY, None)
    (shared / "new").rename(shared / promoted.id)
    fill_redis(folder, redis_server.url, thawed)
    # As that version stored a promotion.
    activation = {"type": "activate", "time": "2026-09-01T00:00:00Z", "by": "someone"}
    activation |= {"bundle_id": promoted.id, "previous_bundle_id": first.id}
    client = redis.Redis.from_url(redis_server.url)
    for key in (f"{name}:state:{number}" for number in range(PARTITIONS)):
        saved = json.loads(client.hget(key, "checkpoint")) | {"activations": [activation]}
        client.hset(key, "checkpoint", json.dumps(saved))
    admin = AdminClient({"bootstrap.servers": kafka.address})
    for topic in ("bundles", "halts"):
        admin.delete_topics([f"{name}.{topic}"])[f"{name}.{topic}"].result()
        until(lambda topic=topic: not thawed.log.has(topic))

    with pytest.raises(PaynopayError, match="upgrade the workers"):
        invoke(thawed, halt, "--yes")
    with pytest.raises(PaynopayError, match="upgrade and start the workers first"):
        invoke(thawed, rollback, "--yes", "--bundles", shared)
    thawed.serve("--bundle", folder / "bundle", "--bundles", shared).ready().stop()
    shutil.rmtree(shared)
    (unused := thawed.folder / "unused.toml").write_text(f"{POLICY}# never live")
    worker = thawed.serve("--policy", unused).ready()
    thawed.publish(of("new", request("after the upgrade", 1, 1)))
    invoke(thawed, rollback, "--yes")
    thawed.publish(of("new", request("after the rollback", 1, 1)))
    thawed.drain(worker)
    by = [one["bundle_id"] for one in thawed.read("decisions") if one["account_id"] == "new"]
    assert by == [promoted.id, first.id]
    assert ", 0 differences" in invoke(thawed, verify)


@pytest.mark.parametrize("folder", FOLDERS[:1])
def test_verify_counts_apart_what_an_earlier_version_decided_otherwise(thawed, folder):
    said = thawed.run("verify", "--bundle", folder / "bundle").stdout
    assert "9 decisions reproduced, 0 differences" in said
    assert "4 decisions of the earlier version 0.1.0 differ" in said
    assert "(of the earlier version 0.1.0): 'unnamed', item 'last'" in said


@pytest.mark.parametrize("folder", FOLDERS[:1])
def test_verify_passes_after_an_upgrade_and_is_strict_from_a_backup(
    thawed, folder, redis_server, name
):
    """0.1.0 dropped a posting of the tenant's, which a replay from the start applies."""
    fill_redis(folder, redis_server.url, thawed)
    bundle, backup = load_bundle(folder / "bundle"), thawed.folder / "upgrade.gz"
    with InlineWorker(thawed, bundle) as inline:
        inline.drain()
    thawed.run("state", "backup", "-o", backup)
    thawed.publish(of("tenant", request("large", 9_000_00, 2_200_00, 1)))
    with InlineWorker(thawed, bundle) as inline:
        inline.drain()
    said = thawed.run("verify", "--bundle", folder / "bundle").stdout
    assert "1 decisions on accounts as 0.1.0 left them differ" in said
    said = thawed.run("verify", "--bundle", folder / "bundle", "--backup", backup).stdout
    assert said.endswith(" decisions reproduced, 0 differences\n")


def test_an_item_that_format_1_kept_open_past_the_window_is_forgotten():
    fields = read(FOLDERS[0] / "redis.json.gz")[f"{NAME}:state:1"]
    state = PartitionState(exposure={"EUR": {19_950: (1, 80_00)}})
    state.load([("A", base64.b64decode(fields["a:unnamed"]))])
    outcome = run([request("new", 1, 100_00, -100)], state=state)
    account = Account.read(state.accounts["A"])
    assert (outcome.lapsed, [item.item_id for item in account.open_items()]) == (1, ["new"])
    assert (account.head.open_minor, account.tallies["total_minor"].tolist()) == (1, [1])
