import pytest

from tests.engine.connect.feeds import Topics


@pytest.fixture
def topics(kafka, name):
    return Topics(kafka, name)


@pytest.fixture
def bank(deploy, kafka, name):
    """Our topics, with no Redis: a connector needs none."""
    return deploy(kafka.address, "redis://127.0.0.1:1", name)
