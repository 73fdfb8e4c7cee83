"""What leaves a running process: its logs, its metrics and its sockets."""

import socket
import subprocess
import threading
from contextlib import contextmanager, suppress

import psutil
import pytest

from ops.stack import Redis
from ops.stack.ports import HOST
from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.redis import RedisStore
from paynopay_engine.servers.store import Checkpoint, StoreError
from tests.bank import (
    PAYNOPAY,
    POLICY,
    chance,
    posting,
    request,
    told_the_chance,
    update,
    write_events,
)
from tests.security.deployment import environment
from tests.security.grants import KAFKA_GRANTS, Grant
from tests.security.servers import PASSWORDS
from tests.streaming import Serving, until

ACCOUNT, AMOUNT, BALANCE, ATTRIBUTE = "DE-private-account", 918_273_645, 546_372_819, "bankrupt"
FAULTY_RULE = '[[rule]]\nid = "r"\nwhen = "int(attributes.status) > 1"\naction = "pay"\n'


def customer_events(number):
    own = {"account": ACCOUNT, "attributes": chance(0.9)}
    return [
        update(account=ACCOUNT, status=ATTRIBUTE),
        posting(f"p{number}", AMOUNT, BALANCE, account=ACCOUNT),
        request(f"i{number}", AMOUNT, BALANCE, **own),
        request(f"bad{number}", -AMOUNT, BALANCE, **own),
    ]


@contextmanager
def sockets_of(process):
    """All that it is seen to hold while the block runs."""
    seen, done, watched = set(), threading.Event(), psutil.Process(process.pid)

    def watch():
        with suppress(psutil.Error):
            while not done.wait(0.05):
                seen.update(watched.net_connections("inet"))

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield seen
    finally:
        done.set()
        thread.join()


@contextmanager
def full(redis):
    redis.admin.config_set("maxmemory", 1)
    try:
        yield "maxmemory"
    finally:
        redis.admin.config_set("maxmemory", 0)


@contextmanager
def read_only(redis):
    with socket.create_server((HOST, 0)) as silent_primary:
        redis.admin.replicaof(*silent_primary.getsockname())
        try:
            yield "replica"
        finally:
            redis.admin.replicaof("NO", "ONE")


def test_a_worker_shows_no_customer_or_password_and_talks_only_to_its_servers(
    secured, bank, tmp_path
):
    kafka, redis, name = secured.kafka, secured.redis, secured.name
    kafka.allow(name, KAFKA_GRANTS)
    told_the_chance(tmp_path / "bundle", POLICY + FAULTY_RULE)
    url = f"rediss://worker:{PASSWORDS['worker']}@{HOST}:{redis.tls_port}"
    variables = secured.as_("worker", redis=url, redis_username=None, redis_password=None)
    worker = Serving(["--bundle", tmp_path / "bundle"], variables, tmp_path / "output")
    bank.workers.append(worker)

    def logs(text):
        until(lambda: worker.alive() and text in worker.output)

    with sockets_of(worker.process) as sockets:
        for number, fault in enumerate([full, read_only]):
            with fault(redis) as cause:
                bank.publish(customer_events(number))
                logs(cause)
        bank.drain(worker)
        assert {decision["fallback_cause"] for decision in bank.read("decisions")} == {"rule_fault"}
        metrics, port = worker.get("/metrics")[1], int(worker.url.rpartition(":")[2])
        kafka.revoke(name, Grant("worker", "Write", "Topic", "NAME.decisions"))
        bank.publish(customer_events(2))
        output = worker.refusal()

    assert "error: Kafka denied" in output
    assert 'paynopay_rejects_total{cause="invalid"}' in metrics
    assert 'decided_by="fallback"' in metrics
    amounts = [f"{minor // 100:{form}}" for minor in (AMOUNT, BALANCE) for form in ("d", ",")]
    for private in (ACCOUNT, ATTRIBUTE, PASSWORDS["worker"], *amounts):
        assert private not in output
        assert private not in metrics

    assert {s.laddr for s in sockets if s.status == psutil.CONN_LISTEN} == {(HOST, port)}
    assert {s.type for s in sockets} == {socket.SOCK_STREAM}
    called = {f"{s.raddr.ip}:{s.raddr.port}" for s in sockets if s.raddr and s.laddr.port != port}
    assert called == {kafka.listeners["PASSWORD"], f"{HOST}:{redis.tls_port}"}


@pytest.mark.parametrize("lacking", ["HSET", "HMGET", "AUTH"])
def test_a_redis_that_quotes_a_command_back_gives_nothing_away(start_server, tmp_path, lacking):
    server = start_server(Redis(tmp_path, {"rename-command": f'{lacking} ""'}))
    password = PASSWORDS["worker"] if lacking == "AUTH" else None
    store = RedisStore(Connection.of(redis=server.url, redis_password=password))
    checkpoint = Checkpoint(partitions=1, time_zone="UTC", offsets={"events": 1})

    def use():
        store.read({0: (None, [ACCOUNT])})
        store.write(0, None, checkpoint, {ACCOUNT: b"state"})

    with pytest.raises(StoreError) as raised:
        use()
    assert str(raised.value) == f"Redis: unknown command '{lacking}'"


def test_decide_opens_no_socket(tmp_path):
    told_the_chance(tmp_path / "bundle", POLICY)
    events = [request(f"i{n}", 5, 0, attributes=chance(0.9)) for n in range(500)]
    log = write_events(tmp_path / "log", events)
    arguments = [PAYNOPAY, "decide", log, "--bundle", tmp_path / "bundle"]
    with (
        subprocess.Popen(arguments, stdout=subprocess.PIPE, env=environment()) as process,
        sockets_of(process) as sockets,
    ):
        assert b'"model"' in process.stdout.readline()
        # It is still there to be looked at, as the rest does not fit in the pipe.
        assert not psutil.Process(process.pid).net_connections("all")
        assert len(process.stdout.readlines()) == len(events) - 1
    assert (process.returncode, sockets) == (0, set())
