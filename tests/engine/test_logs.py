import json
import os
import socket
import subprocess
import sys
from datetime import datetime

from tests.bank import paynopay

JSON = os.environ | {"PAYNOPAY_LOG_FORMAT": "json"}

EVERY_WAY_TO_WRITE = """
import logging, sys, threading, warnings
from confluent_kafka import Producer
from paynopay_engine.logs import start_logging
from paynopay_engine.servers.kafka.clients import client_settings
from paynopay_engine.servers.connection import Connection
from paynopay_engine.terminal import note

start_logging()
logging.getLogger("ours").info("two\\nlines\\u2028%s", '"é"')
warnings.warn("a library's warning")
note("a note")
thread = threading.Thread(target=lambda: {}["in a thread"])
thread.start()
thread.join()
heard = []
logging.getLogger("kafka").addFilter(lambda record: heard.append(record) or True)
producer = Producer(client_settings(Connection.of(kafka=sys.argv[1])))
while not heard:
    producer.poll(0.05)
raise RuntimeError("the end")
"""


def objects(done):
    assert not done.stdout
    return [json.loads(line) for line in done.stderr.splitlines()]


def test_all_that_a_process_writes_is_one_object_a_line():
    with socket.socket() as closed:  # ours, and not listening
        closed.bind(("127.0.0.1", 0))
        command = [sys.executable, "-c", EVERY_WAY_TO_WRITE, f"127.0.0.1:{closed.getsockname()[1]}"]
        done = subprocess.run(command, env=JSON, capture_output=True, text=True, timeout=120)
    ours, warning, note, thread, *kafka, last = lines = objects(done)
    assert all(datetime.fromisoformat(line["time"]).tzinfo for line in lines)
    assert (ours["level"], ours["logger"]) == ("INFO", "ours")
    assert ours["message"] == 'two\nlines\u2028"é"'
    assert (warning["level"], note["message"]) == ("WARNING", "a note")
    assert thread["exception"].endswith("KeyError: 'in a thread'")
    assert any(one["logger"] == "kafka" and "refused" in one["message"] for one in kafka)
    assert (last["level"], done.returncode) == ("CRITICAL", 1)
    assert last["exception"].startswith("Traceback")


def test_the_error_with_which_a_worker_stops_is_one_object(tmp_path):
    (tmp_path / "policy.toml").write_text("a = 1\nb = 2\n")
    done = paynopay("serve", "--policy", tmp_path / "policy.toml", env=JSON, check=False)
    (last,) = objects(done)
    assert (last["level"], done.returncode) == ("ERROR", 1)
    assert last["message"].startswith("3 mistakes\n")


def test_so_is_a_mistake_in_its_options():
    done = paynopay("serve", env=JSON | {"PAYNOPAY_METRICS_PORT": "tcp://a:1"}, check=False)
    (last,) = objects(done)
    assert ("--metrics-port" in last["message"], done.returncode) == (True, 2)


def test_an_unknown_format_is_refused():
    done = paynopay("serve", env=JSON | {"PAYNOPAY_LOG_FORMAT": "jsonl"}, check=False)
    assert done.stderr == "error: PAYNOPAY_LOG_FORMAT must be text or json, not 'jsonl'\n"
