import pytest

from ops.stack import StockKafka
from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.kafka import cluster, log
from paynopay_engine.servers.log import LogError


@pytest.mark.heavy
def test_a_lost_leader_is_a_fault_that_passes_and_never_an_empty_partition(
    start_server, tmp_path, monkeypatch
):
    broker = start_server(StockKafka(tmp_path))
    topics = log.KafkaLog(Connection.of(kafka=broker.address)).open(create=True, partitions=1)
    topics.spans(0)  # the client now knows the leader
    monkeypatch.setattr(cluster, "TIMEOUT_SECONDS", 1)
    broker.freeze()
    with pytest.raises(LogError):
        topics.spans(0)
    broker.kill()
