"""Workers follow Redis's primary, and refuse a server that cannot be one."""

import json
import socket

import pytest
import redis

from ops.stack import Redis
from ops.stack.ports import HOST, free_port
from ops.stack.sentinel import SERVICE, RedisWithSentinels, Sentinel
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.bundle.files import load_rules_only
from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.redis import RedisStore
from paynopay_engine.servers.redis.checks import check_redis
from paynopay_engine.servers.store import StoreError
from tests.bank import POLICY, by_account, run, untidy_events
from tests.inline import InlineWorker
from tests.security.servers import Authority, SecuredRedis
from tests.streaming import until

EVENTS = untidy_events(7, 450, accounts=20)


def client(server):
    return redis.Redis.from_url(server.url)


def saved(bank, server):
    checkpoint = client(server).hget(f"{bank.connection.name}:state:0", "checkpoint")
    return json.loads(checkpoint)["offsets"]["events"] if checkpoint else 0


def is_current(bank, server):
    return saved(bank, server) == bank.log.spans(0)["events"].stop


def refusal(url, **settings):
    with pytest.raises(PaynopayError) as raised:
        RedisStore(Connection.of(redis=url, **settings)).checkpoint(0)
    assert not isinstance(raised.value, StoreError), f"a worker would retry: {raised.value}"
    return str(raised.value)


@pytest.mark.parametrize("busy", [True, False])
def test_a_worker_leaves_a_demoted_primary_for_an_older_one_under_the_same_name(
    deploy, kafka, name, start_server, tmp_path, monkeypatch, busy
):
    old = start_server(Redis(tmp_path / "old", {"repl-diskless-sync-delay": 0}))
    new = start_server(Redis(tmp_path / "new", {"replicaof": f"{HOST} {old.port}"}))
    named, resolve = [old], socket.getaddrinfo
    monkeypatch.setattr(
        socket,
        "getaddrinfo",
        lambda host, port, *rest: resolve(HOST, named[0].port if host == "cache" else port, *rest),
    )
    bank = deploy(kafka.address, "redis://cache", name, partitions=1)
    with InlineWorker(bank, POLICY) as worker:
        bank.publish(EVENTS[:150])
        worker.until(lambda: is_current(bank, new))
        client(new).replicaof("NO", "ONE")
        bank.publish(EVENTS[150:300])
        worker.until(lambda: is_current(bank, old))
        # It keeps its data and its clients, as it cannot reach the primary that it is given.
        client(old).replicaof(HOST, free_port())
        named[0] = new
        if not busy:
            worker.until(lambda: "cmdstat_hmget" in client(new).info("commandstats"))
        bank.publish(EVENTS[300:])
        worker.until(lambda: is_current(bank, new))
    assert by_account(bank.read("decisions")) == by_account(run(EVENTS).decisions)


@pytest.mark.heavy
def test_a_worker_follows_the_sentinels_to_a_replica_that_was_behind(
    deploy, kafka, name, start_server, tmp_path
):
    def failover():
        *_, finding = check_redis(bank.connection, 1)
        return finding.status, finding.text

    group = start_server(RedisWithSentinels(tmp_path / "redis"))
    first, second = group.servers
    bank = deploy(kafka.address, group.url, name, partitions=1)
    (policy := tmp_path / "policy.toml").write_text(POLICY)
    worker = bank.serve("--policy", policy).ready()
    bank.publish(EVENTS[:150])
    until(lambda: worker.alive() and is_current(bank, second))
    assert failover() == ("ok", "3 of 3 Sentinels, where a failover needs 2")
    group.sentinels[0].kill()
    assert failover()[0] == "warn"

    second.freeze()
    client(first).client_kill_filter(_type="replica")
    bank.publish(EVENTS[150:300])
    until(lambda: worker.alive() and is_current(bank, first))
    newest = saved(bank, first)
    first.kill()
    second.thaw()
    assert saved(bank, second) < newest
    bank.publish(EVENTS[300:])
    until(lambda: worker.alive() and is_current(bank, second))
    assert group.primary() is second
    expected = run(EVENTS, load_rules_only(policy))
    assert by_account(bank.read("decisions")) == by_account(expected.decisions)
    assert failover() == ("fail", "no replica could take over: start one")


def test_the_sentinel_with_the_latest_news_is_believed(start_server, tmp_path):
    stale, current = (start_server(Redis(tmp_path / n)) for n in ("stale", "current"))
    behind, ahead = (
        Sentinel(tmp_path / "a", stale, 30_000),
        Sentinel(tmp_path / "b", current, 30_000),
    )
    with (ahead.folder / "sentinel.conf").open("a") as file:
        file.write(f"sentinel config-epoch {SERVICE} 1\n")
    addresses = [f"{HOST}:{free_port()}", start_server(behind).address, start_server(ahead).address]
    client(current).set("paynopay:state:0", "here")
    RedisStore(Connection.of(redis=f"redis+sentinel://{','.join(addresses)}/{SERVICE}")).delete(0)
    assert not client(current).keys()


def test_a_mistake_in_naming_the_sentinels_stops_a_worker(start_server, tmp_path, redis_server):
    sentinel = start_server(Sentinel(tmp_path, redis_server, 30_000))
    assert "no service called other" in refusal(f"redis+sentinel://{sentinel.address}/other")
    assert "is no Sentinel" in refusal(f"redis+sentinel://{redis_server.address}/{SERVICE}")
    assert "names a Sentinel" in refusal(f"redis://{sentinel.address}")
    assert "names a Sentinel" in refusal(f"redis://{sentinel.address}/1")
    assert "Redis URL" in refusal(f"redis+sentinel://{sentinel.address}")
    assert "Redis URL" in refusal(f"redis://{sentinel.address},{sentinel.address}")
    sentinel.kill()
    store = RedisStore(Connection.of(redis=f"redis+sentinel://{sentinel.address}/{SERVICE}"))
    with pytest.raises(StoreError, match="no Sentinel answers"):
        store.checkpoint(0)


def test_sentinels_take_tls_and_a_user_of_their_own(start_server, tmp_path, monkeypatch):
    authority = Authority(tmp_path)
    primary = start_server(SecuredRedis(tmp_path / "redis", authority))
    password = primary.settings["requirepass"]
    sentinel, port = Sentinel(tmp_path / "sentinel", primary, 30_000), free_port()
    tls = {k: v for k, v in primary.settings.items() if k.startswith("tls")} | {"tls-port": port}
    file = sentinel.folder / "sentinel.conf"
    file.write_text(
        file.read_text().replace(f" {primary.port} ", f" {primary.tls_port} ")
        + "".join(f"{key} {value}\n" for key, value in tls.items())
        + "user default off\n"
        + "user paynopay on >secret +sentinel|get-master-addr-by-name +sentinel|master\n"
    )
    start_server(sentinel)
    url = f"rediss+sentinel://{HOST}:{port}/{SERVICE}/1"
    settings = {"redis_password": password, "redis_ca_file": str(authority.file)}
    assert "refused this user" in refusal(url, **settings)
    monkeypatch.setenv("PAYNOPAY_REDIS_SENTINEL_USERNAME", "paynopay")
    monkeypatch.setenv("PAYNOPAY_REDIS_SENTINEL_PASSWORD", "secret")
    assert "certificate is refused" in refusal(url, redis_password=password)
    assert RedisStore(Connection.of(redis=url, **settings)).checkpoint(0) is None


def test_a_cluster_stops_a_worker_and_is_named(deploy, kafka, name, start_server, tmp_path):
    settings = {"cluster-enabled": True, "cluster-port": free_port()}
    node = start_server(Redis(tmp_path / "node", settings))
    assert "Redis Cluster" in refusal(f"redis://{node.address}/1")
    bank = deploy(kafka.address, node.url, name, partitions=1)
    with pytest.raises(PaynopayError, match="Redis Cluster"), InlineWorker(bank, POLICY) as worker:
        worker.drain()
