import pytest
from confluent_kafka.admin import AdminClient


@pytest.fixture
def bank(deploy, kafka, redis_server, name):
    """One partition, so that a test can name offsets."""
    return deploy(kafka.address, redis_server.url, name, partitions=1)


@pytest.fixture
def admin(kafka):
    return AdminClient({"bootstrap.servers": kafka.address})
