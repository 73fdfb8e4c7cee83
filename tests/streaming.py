"""Runs real `paynopay serve` processes, and reads their topics as a bank would."""

import json
import os
import re
import secrets
import signal
import subprocess
import time
import urllib.error
import urllib.request
from contextlib import contextmanager

import httpx2

from ops.stack.freezing import freeze
from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.kafka.log import KafkaLog
from paynopay_engine.servers.kafka.publisher import KafkaPublisher
from paynopay_engine.servers.log import LogError, messages_of
from paynopay_engine.servers.publishing import publish_lines
from tests.bank import PAYNOPAY, line, paynopay


def until(condition, seconds=120):
    """The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


class Serving:
    def __init__(self, arguments, environment, output, role="serve"):
        self._output = output
        with output.open("w") as file:
            command = [PAYNOPAY, role, "--metrics-port", "0", *map(str, arguments)]
            self.process = subprocess.Popen(command, env=environment, stdout=file, stderr=file)

    @property
    def output(self):
        return self._output.read_text()

    def alive(self):
        assert self.process.poll() is None, self.output
        return True

    @property
    def url(self):
        found = until(lambda: self.alive() and re.search(r"(http://\S+)/metrics", self.output))
        return found[1]

    def get(self, path):
        try:
            with urllib.request.urlopen(self.url + path, timeout=60) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def ready(self):
        until(lambda: self.get("/readyz")[0] == 200)
        return self

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(60) == 0, self.output

    def kill(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        freeze(self.process)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def refusal(self):
        assert self.process.wait(120) == 1, self.output
        assert "Traceback" not in self.output
        return self.output


class Deployment:
    def __init__(self, folder, kafka, redis, name, partitions=3, **settings):
        settings |= {"kafka": kafka, "redis": redis, "name": name}
        self.folder = folder
        self.connection = Connection.of(**settings)
        self.environment = os.environ | {
            f"PAYNOPAY_{k.upper()}": str(v) for k, v in settings.items()
        }
        self.log = KafkaLog(self.connection).open(create=True, partitions=partitions)
        self.workers = []
        self._publisher = None

    def serve(self, *arguments, role="serve"):
        output = self.folder / f"{self.connection.name}-{len(self.workers)}.log"
        self.workers.append(Serving(arguments, self.environment, output, role))
        return self.workers[-1]

    def connect(self, sources, *arguments):
        """Start a connector on a sources file of this text."""
        (path := self.folder / f"sources-{len(self.workers)}.toml").write_text(sources)
        return self.serve(path, *arguments, role="connect")

    def run(self, *arguments, check=True):
        return paynopay(*arguments, check=check, env=self.environment)

    def publish(self, events):
        self._publisher = self._publisher or KafkaPublisher(self.log)  # a new one takes 0.5 s
        publish_lines(map(line, events), self._publisher)

    def caught_up(self):
        try:
            return all(
                (self.log.committed(p) or 0) == self.log.spans(p)["events"].stop
                for p in range(self.log.partitions)
            )
        except LogError:
            return False

    def drain(self, *workers, seconds=120):
        until(lambda: all(worker.alive() for worker in workers) and self.caught_up(), seconds)

    def stream(self, topic):
        return (json.loads(value) for _, (_, _, value) in messages_of(self.log, topic))

    def read(self, topic):
        return list(self.stream(topic))

    def close(self):
        self._publisher = None
        for worker in self.workers:
            worker.kill()


@contextmanager
def running_api(bank, *options):
    (tokens := bank.folder / "tokens").write_text(token := secrets.token_hex())
    with (output := bank.folder / "api.log").open("w") as file:
        command = [PAYNOPAY, "api", "--port", "0", "--tokens-file", tokens, *options]
        process = subprocess.Popen(command, env=bank.environment, stdout=file, stderr=file)
    try:
        until(lambda: process.poll() is not None or " is at " in output.read_text())
        (url,) = re.findall(r"is at (\S+)", output.read_text())
        sent = {
            "headers": {"Authorization": f"Bearer {token}"},
            "params": {"timeout_ms": 30_000},
        }
        with httpx2.Client(base_url=url, trust_env=False, timeout=60, **sent) as client:
            yield client, process
    finally:
        process.kill()
        process.wait()
    assert "Traceback" not in output.read_text()
