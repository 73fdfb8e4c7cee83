import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from confluent_kafka.admin import AdminClient, NewTopic
from redis import Redis as RedisClient

from ops.stack import Prometheus

pytestmark = pytest.mark.servers

ROOT = Path(__file__).parents[2]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": ROOT}


def command(folder):
    return [sys.executable, "-m", "ops.stack", "--dir", folder]


@contextmanager
def running_stack(folder):
    with subprocess.Popen(command(folder), **PIPES) as stack:
        try:
            assert stack.stdout.readline(), stack.stderr.read()
            lines = (folder / "stack.env").read_text().splitlines()
            yield stack, dict(line.split("=") for line in lines)
        finally:
            stack.terminate()


@pytest.mark.usefixtures("kafka", "redis_server")
@pytest.mark.heavy
def test_the_stack_stops_cleanly_keeps_its_data_and_reports_a_dead_server(start_server, tmp_path):
    start_server(Prometheus(tmp_path / "available")).stop()
    folder = tmp_path / "stack"

    with running_stack(folder) as (stack, addresses):
        assert set(addresses) == {"PAYNOPAY_KAFKA", "PAYNOPAY_REDIS", "PAYNOPAY_PROMETHEUS"}
        admin = AdminClient({"bootstrap.servers": addresses["PAYNOPAY_KAFKA"], "log_level": 0})
        admin.create_topics([NewTopic("kept", 1)])["kept"].result()
        with RedisClient.from_url(addresses["PAYNOPAY_REDIS"]) as redis:
            redis.set("kept", "yes")

        second = subprocess.run(command(folder), **PIPES)
        assert second.returncode == 1
        assert "already running" in second.stderr
        assert (folder / "stack.env").exists()

        servers = psutil.Process(stack.pid).children()
        stack.send_signal(signal.SIGTERM)
        assert stack.wait() == 0
    assert [server.is_running() for server in servers] == [False] * 3
    assert not (folder / "stack.env").exists()

    with running_stack(folder) as (stack, again):
        assert again == addresses
        assert "kept" in admin.list_topics(timeout=60).topics
        servers = psutil.Process(stack.pid).children()
        with RedisClient.from_url(addresses["PAYNOPAY_REDIS"]) as redis:
            assert redis.get("kept") == b"yes"
            psutil.Process(redis.info()["process_id"]).kill()
        assert stack.wait() == 1
        assert "error: Redis was ended by signal 9" in stack.stderr.read()
    assert not any(server.is_running() for server in servers)
    assert not (folder / "stack.env").exists()


def test_a_stack_that_cannot_start_leaves_no_stale_addresses(tmp_path, monkeypatch):
    (tmp_path / "stack.env").write_text("PAYNOPAY_KAFKA=127.0.0.1:1\n")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("PAYNOPAY_CACHE", "/dev/null")
    stack = subprocess.run(command(tmp_path), **PIPES)
    assert stack.returncode == 1
    assert "error: java 17 or later is not on PATH" in stack.stderr
    assert not (tmp_path / "stack.env").exists()
