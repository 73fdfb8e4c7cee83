import pytest

from tests.conftest import _serve
from tests.security.deployment import SecuredDeployment
from tests.security.issuer import Issuer
from tests.security.servers import PASSWORDS, Authority, SecuredKafka, SecuredRedis


@pytest.fixture(scope="package")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="package")
def issuer(tmp_path_factory, authority):
    with Issuer(tmp_path_factory.mktemp("issuer"), authority, PASSWORDS) as running:
        yield running


@pytest.fixture(scope="package")
def secured_kafka(tmp_path_factory, authority, issuer):
    yield from _serve(SecuredKafka(tmp_path_factory.mktemp("kafka"), authority, issuer))


@pytest.fixture(scope="package")
def secured_redis(tmp_path_factory, authority):
    yield from _serve(SecuredRedis(tmp_path_factory.mktemp("redis"), authority))


@pytest.fixture
def secured(tmp_path, authority, secured_kafka, secured_redis, name):
    """Redis's users are set up. Kafka's have no grants yet."""
    secured_redis.allow(name)
    return SecuredDeployment(tmp_path, authority, secured_kafka, secured_redis, name)


@pytest.fixture
def bank(deploy, secured_kafka, name):
    """The same deployment's topics, as Kafka's admin sees them."""
    return deploy(secured_kafka.address, "", name, partitions=1)


@pytest.fixture
def certificates_only(secured_redis):
    secured_redis.admin.config_set("tls-auth-clients", "yes")
    yield
    secured_redis.admin.config_set("tls-auth-clients", "optional")
