"""Real servers on loopback, for tests, benchmarks and `./run stack`."""

from ops.stack.debezium import Debezium
from ops.stack.errors import ServerFailed, Unavailable
from ops.stack.kafka import Kafka, StockKafka
from ops.stack.kafka_cluster import KafkaCluster
from ops.stack.kubernetes import Etcd, KubernetesApi
from ops.stack.minio import MinIO
from ops.stack.ports import free_port
from ops.stack.postgresql import PostgreSQL
from ops.stack.prometheus import Prometheus
from ops.stack.redis import Redis
from ops.stack.schema_registry import SchemaRegistry
from ops.stack.sentinel import RedisWithSentinels
from ops.stack.server import Server

__all__ = [
    "Debezium",
    "Etcd",
    "Kafka",
    "KafkaCluster",
    "KubernetesApi",
    "MinIO",
    "PostgreSQL",
    "Prometheus",
    "Redis",
    "RedisWithSentinels",
    "SchemaRegistry",
    "Server",
    "ServerFailed",
    "StockKafka",
    "Unavailable",
    "free_port",
]
