"""Real Kafka, Redis and Prometheus on loopback, for tests, benchmarks and `./run stack`."""

from ops.stack.errors import ServerFailed, Unavailable
from ops.stack.kafka import Kafka, StockKafka
from ops.stack.kafka_cluster import KafkaCluster
from ops.stack.ports import free_port
from ops.stack.prometheus import Prometheus
from ops.stack.redis import Redis
from ops.stack.sentinel import RedisWithSentinels
from ops.stack.server import Server

__all__ = [
    "Kafka",
    "KafkaCluster",
    "Prometheus",
    "Redis",
    "RedisWithSentinels",
    "Server",
    "ServerFailed",
    "StockKafka",
    "Unavailable",
    "free_port",
]
