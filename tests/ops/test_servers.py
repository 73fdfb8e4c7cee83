import json
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from ipaddress import ip_address
from pathlib import Path

import psutil
import pytest
from confluent_kafka import Consumer, Producer
from confluent_kafka.admin import AdminClient, NewTopic
from prometheus_client import CollectorRegistry, Gauge, start_http_server
from redis import AuthenticationError
from redis import Redis as RedisClient

from ops.stack import Prometheus, Redis, ServerFailed

pytestmark = pytest.mark.servers

ROOT = Path(__file__).parents[2]


def eventually(answer):
    for _ in range(1200):
        if found := answer():
            return found
        time.sleep(0.1)
    pytest.fail("It never happened.")


def listens_on_loopback_only(server):
    connections = psutil.Process(server.pid).net_connections()
    hosts = [each.laddr.ip for each in connections if each.status == psutil.CONN_LISTEN]
    return bool(hosts) and all(ip_address(host).is_loopback for host in hosts)


def test_kafka_delivers_committed_records_and_hides_aborted_ones(kafka, name):
    broker = {"bootstrap.servers": kafka.address}
    admin = AdminClient(broker)
    admin.create_topics([NewTopic(name, 1)])[name].result()
    producer = Producer({**broker, "transactional.id": name})
    producer.init_transactions(60)
    for value, end in [(b"no", producer.abort_transaction), (b"yes", producer.commit_transaction)]:
        producer.begin_transaction()
        producer.produce(name, value)
        assert producer.flush(60) == 0
        end(60)

    with closing(Consumer({**broker, "group.id": name, "auto.offset.reset": "earliest"})) as reader:
        reader.subscribe([name])
        record = reader.poll(60)
        assert record.value() == b"yes"
        assert record.offset() > 0


def test_kafka_and_redis_listen_on_loopback_only(kafka, redis_server):
    assert listens_on_loopback_only(kafka)
    assert listens_on_loopback_only(redis_server)


def test_prometheus_scrapes_its_targets_from_loopback(start_server, tmp_path):
    registry = CollectorRegistry()
    Gauge("answer", "", registry=registry).set(42)
    target, _ = start_http_server(0, "127.0.0.1", registry)

    def query():
        with closing(HTTPConnection(prometheus.address)) as connection:
            connection.request("GET", "/api/v1/query?query=answer")
            return json.load(connection.getresponse())["data"]["result"]

    with target:
        try:
            prometheus = start_server(Prometheus(tmp_path, [f"127.0.0.1:{target.server_port}"]))
            assert eventually(query)[0]["value"][1] == "42"
        finally:
            target.shutdown()
    assert listens_on_loopback_only(prometheus)


def test_promtool_accepts_the_settings_of_prometheus(promtool, start_server, tmp_path):
    start_server(Prometheus(tmp_path, ["127.0.0.1:1"])).stop()
    command = [*promtool, "check", "config", tmp_path / "prometheus.yml"]
    assert subprocess.run(command).returncode == 0


def test_redis_keeps_its_data_over_a_stop_and_loses_the_rest_in_a_kill(start_server, tmp_path):
    server = start_server(Redis(tmp_path))
    with RedisClient.from_url(server.url) as client:
        client.set("saved", 1)
        server.stop()
        server.start()
        client.set("unsaved", 1)
        server.kill()
        server.start()
        assert client.keys() == [b"saved"]


def test_a_frozen_server_can_be_thawed_or_stopped_cleanly(start_server, tmp_path):
    server = start_server(Redis(tmp_path))
    process = psutil.Process(server.pid)
    for _ in range(200):
        server.freeze()
        threads = [psutil.Process(thread.id).status() for thread in process.threads()]
        assert set(threads) == {psutil.STATUS_STOPPED}
        server.thaw()
    with RedisClient.from_url(server.url) as client:
        assert client.ping()
    server.freeze()
    server.stop()
    assert not process.is_running()
    assert (tmp_path / "dump.rdb").exists()


def test_extra_settings_reach_the_server(start_server, tmp_path):
    server = start_server(Redis(tmp_path, {"requirepass": "sesame"}))
    with RedisClient.from_url(server.url, password="sesame") as client:
        assert client.ping()
    with RedisClient.from_url(server.url) as client, pytest.raises(AuthenticationError):
        client.ping()


def test_a_server_that_cannot_start_shows_its_log(start_server, tmp_path):
    with pytest.raises(ServerFailed, match=r"(?s)Redis exited with code 1.*no-such-setting"):
        start_server(Redis(tmp_path, {"no-such-setting": 1}))


def test_another_listener_is_never_taken_for_the_server(start_server, tmp_path):
    server = Redis(tmp_path)
    with (
        socket.create_server(("127.0.0.1", server.port)),
        pytest.raises(ServerFailed, match=f"{server.address} is in use"),
    ):
        start_server(server)


def test_a_server_outlives_the_thread_that_started_it(start_server, tmp_path):
    with ThreadPoolExecutor(1) as thread:
        server = thread.submit(start_server, Redis(tmp_path)).result()
    with RedisClient.from_url(server.url) as client:
        assert client.ping()


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux ties a process to its parent.")
@pytest.mark.usefixtures("redis_server")
def test_a_server_does_not_outlive_a_killed_owner(tmp_path):
    script = "import sys, ops.stack as s; print(s.Redis(sys.argv[1]).start().pid); input()"
    command = [sys.executable, "-u", "-c", script, tmp_path]
    with subprocess.Popen(
        command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as owner:
        server = psutil.Process(int(owner.stdout.readline()))
        owner.kill()

    def is_gone():
        try:
            return server.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert eventually(is_gone)
