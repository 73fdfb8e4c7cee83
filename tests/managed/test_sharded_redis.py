"""A sharded database behind one address, as Redis Enterprise's is.

A Redis Cluster of one node refuses keys in several slots just so. A relay hides that it is a
Cluster, and its eviction policy.
"""

import socket
import socketserver
import threading
from contextlib import suppress

import pytest
import redis

from ops.stack import Redis, free_port
from ops.stack.ports import HOST
from paynopay_engine.admin.stores import open_stores
from paynopay_engine.cli.state import state
from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.log import TOPICS
from paynopay_engine.servers.redis import RedisStore
from paynopay_engine.servers.redis.checks import check_redis
from paynopay_engine.servers.store import Checkpoint, StoreError
from paynopay_training.cli.shadow import shadow
from tests.bank import POLICY, request
from tests.engine.admin.commands import empty_redis, invoke, serve
from tests.streaming import until

CHECKPOINT = Checkpoint(partitions=2, time_zone="UTC", offsets=dict.fromkeys(TOPICS, 1))
ACCOUNTS = [f"account-{number}" for number in range(30)]
# Each keeps its length, which the reply has stated.
HIDDEN = {b"cluster_enabled:1": b"cluster_enabled:0", b"maxmemory_policy:": b"something_hidden:"}


def pass_on(source, target):
    with suppress(OSError):
        while data := source.recv(2**20):
            for told, hidden in HIDDEN.items():
                data = data.replace(told, hidden)
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection((HOST, self.server.node.port)) as node:
            for link in (node, self.request):
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            threading.Thread(target=pass_on, args=(self.request, node), daemon=True).start()
            pass_on(node, self.request)


@pytest.fixture
def url(start_server, tmp_path):
    node = start_server(Redis(tmp_path, {"cluster-enabled": True, "cluster-port": free_port()}))
    admin = redis.Redis.from_url(node.url)
    admin.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16_383)
    until(lambda: admin.cluster("INFO")["cluster_state"] == "ok")
    with pytest.raises(redis.ResponseError, match="same slot"):
        admin.copy("bank:state:0", "bank:spare:0")
    with socketserver.ThreadingTCPServer((HOST, 0), Relay) as relay:
        relay.node, relay.daemon_threads = node, True
        threading.Thread(target=relay.serve_forever, args=[0.05], daemon=True).start()
        yield f"redis://{HOST}:{relay.server_address[1]}"
        relay.shutdown()


def stored(connection):
    store = RedisStore(connection)
    return {partition: dict(store.accounts(partition)) for partition in range(3)}


def test_workers_and_every_command_that_copies_work_across_slots(
    deploy, kafka, url, name, tmp_path
):
    bank = deploy(kafka.address, url, name)
    serve(bank, [request("a", 70, 10, account=account) for account in ACCOUNTS])
    before = stored(bank.connection)
    assert sorted(account for some in before.values() for account in some) == sorted(ACCOUNTS)
    assert all(before.values())

    invoke(bank, state, "backup", "-o", backup := tmp_path / "backup.gz")
    empty_redis(bank)
    invoke(bank, state, "restore", backup)
    assert stored(bank.connection) == before

    (policy := tmp_path / "policy.toml").write_text(POLICY)
    empty_redis(bank)
    invoke(bank, state, "rebuild", "--policy", policy)
    assert stored(bank.connection) == before

    invoke(bank, shadow, "seed")
    assert stored(bank.connection.shadow) == before

    invoke(bank, state, "export", "-o", export := tmp_path / "export.gz")
    invoke(bank, state, "import", export, "--name", f"{name}-moved")
    moved = stored(Connection.of(redis=url, name=f"{name}-moved"))
    assert [some.keys() for some in moved.values()] == [some.keys() for some in before.values()]

    admin, names = redis.Redis.from_url(url), (name, f"{name}.shadow", f"{name}-moved")
    lifetimes = {key.decode(): admin.ttl(key) for key in admin.keys("*")}
    assert lifetimes == {f"{one}:state:{number}": -1 for one in names for number in range(3)}


def test_no_partition_is_moved_in_once_another_is_lost(url):
    live, spare = open_stores(Connection.of(redis=url, name="bank"))
    for partition in (0, 1):
        live.write(partition, None, CHECKPOINT, {"A": b"old"})
        spare.write(partition, None, CHECKPOINT, {"A": b"new"})
    admin = redis.Redis.from_url(url)
    admin.delete(max(admin.keys("bank:spare:*")))
    with pytest.raises(StoreError, match="lost this command's copy of partition 1"):
        spare.move_to(live, 0, 1)
    assert dict(live.accounts(0)) == {"A": b"old"}


def test_the_doctor_passes_the_commands_and_asks_about_the_eviction_policy(url):
    findings = {f.check: f for f in check_redis(Connection.of(redis=url), partitions=8)}
    assert "fail" not in {finding.status for finding in findings.values()}
    assert (findings["commands"].status, findings["eviction"].status) == ("ok", "warn")
