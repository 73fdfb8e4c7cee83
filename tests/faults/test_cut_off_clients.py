"""After a broker's shutdown, a librdkafka client may never connect again, and never say so.

The soak meets that by chance. Here a client is given a port that accepts and stays silent.
"""

import socket

import pytest

from paynopay_engine.servers.kafka import cluster, log, member, reader, transactional_consumer
from paynopay_engine.servers.redis import RedisStore
from tests.bank import POLICY, by_account, request, run
from tests.inline import InlineWorker

CLIENTS = {
    "group": (member, "Consumer", lambda _: True),
    "admin": (cluster, "AdminClient", lambda _: True),
    "reader": (reader, "Consumer", lambda given: "enable.partition.eof" in given),
    "last offsets": (
        reader,
        "Consumer",
        lambda given: given["isolation.level"] != "read_committed",
    ),
    "stable offsets": (
        reader,
        "Consumer",
        lambda given: (
            given["isolation.level"] == "read_committed" and "enable.partition.eof" not in given
        ),
    ),
}


@pytest.fixture
def silent_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"127.0.0.1:{server.getsockname()[1]}"


def test_a_worker_replaces_each_of_its_clients_that_has_lost_the_brokers_for_good(
    bank, silent_address, monkeypatch
):
    events = [request(item, 200, 100) for item in "ab"]
    bank.publish(events[:1])
    with InlineWorker(bank, POLICY) as inline:
        inline.drain()
    RedisStore(bank.connection).delete(0)
    bank.publish(events[1:])

    cut_off = set()
    for which, (module, kind, matches) in CLIENTS.items():

        def make(settings, which=which, matches=matches, real=getattr(module, kind)):  # noqa: B008
            if which not in cut_off and matches(settings):
                cut_off.add(which)
                settings = settings | {"bootstrap.servers": silent_address}
            return real(settings)

        monkeypatch.setattr(module, kind, make)
    for module in (cluster, reader, transactional_consumer):
        monkeypatch.setattr(module, "TIMEOUT_SECONDS", 1)
    partitions, bank.log = bank.log.partitions, log.KafkaLog(bank.connection)
    bank.log.partitions = partitions
    with InlineWorker(bank, POLICY) as inline:
        inline.until(lambda: inline.worker.ready)
        assert cut_off == set(CLIENTS)
        inline.drain()
    assert by_account(bank.read("decisions")) == by_account(run(events).decisions)
