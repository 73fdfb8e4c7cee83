"""One deployment on the secured servers, used in one role at a time."""

import os
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import typer
from typer.testing import CliRunner

from ops.stack.ports import HOST
from paynopay_engine.cli.halts import halt
from paynopay_engine.cli.publish import publish
from paynopay_engine.cli.rejects import rejects
from paynopay_engine.cli.releases import promote
from paynopay_engine.cli.serve import serve
from paynopay_engine.cli.state import state
from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.kafka.log import KafkaLog
from tests.bank import POLICY
from tests.inline import InlineWorker
from tests.security.grants import REDIS_RULES
from tests.security.issuer import AUDIENCE
from tests.security.servers import PASSWORDS

_PROGRAM = typer.Typer()
_PROGRAM.command()(publish)
_PROGRAM.command()(serve)
_PROGRAM.command()(halt)
_PROGRAM.command()(promote)
_PROGRAM.add_typer(rejects, name="rejects")
_PROGRAM.add_typer(state, name="state")


def environment(**settings):
    """These settings, and none from the shell that runs the tests."""
    others = {k: v for k, v in os.environ.items() if not k.startswith("PAYNOPAY_")}
    return others | {f"PAYNOPAY_{k.upper()}": str(v) for k, v in settings.items() if v}


def command(variables, *arguments):
    """What a command prints, run in this process. A refusal is raised."""
    with mock.patch.dict(os.environ, variables, clear=True):
        result = CliRunner().invoke(_PROGRAM, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def connection(variables):
    with mock.patch.dict(os.environ, variables, clear=True):
        return Connection.of()


class SecuredDeployment:
    def __init__(self, folder, authority, kafka, redis, name):
        self.folder, self.authority, self.name = folder, authority, name
        self.kafka, self.redis = kafka, redis

    def as_(self, role, **changes):
        """The role's environment: passwords, from a file for Kafka and a variable for Redis."""
        password_file = self.folder / f"{role}.password"
        password_file.write_text(PASSWORDS[role] + "\n")
        settings = {
            "name": self.name,
            "kafka": self.kafka.listeners["PASSWORD"],
            "kafka_ca_file": self.authority.file,
            "kafka_username": role,
            "kafka_password_file": password_file,
        }
        if role in REDIS_RULES:
            settings |= {
                "redis": f"rediss://{HOST}:{self.redis.tls_port}",
                "redis_ca_file": self.authority.file,
                "redis_username": role,
                "redis_password": PASSWORDS[role],
            }
        return environment(**settings | changes)

    def by_token(self, role, **changes):
        settings = {
            "kafka": self.kafka.listeners["TOKEN"],
            "kafka_oauth_url": self.kafka.issuer.url,
            "kafka_oauth_scope": AUDIENCE,
            "kafka_oauth_ca_file": self.authority.file,
        }
        return self.as_(role, **settings | changes)

    def by_certificate(self, role, authority=None, **changes):
        certificate, key = (authority or self.authority).issue(role)
        settings = {
            "kafka": self.kafka.listeners["CERTIFICATE"],
            "kafka_username": None,
            "kafka_password_file": None,
            "kafka_cert_file": certificate,
            "kafka_key_file": key,
            "redis_cert_file": certificate,
            "redis_key_file": key,
        }
        return self.as_(role, **settings | changes)


@contextmanager
def working(own, bank, replying=False):
    """A worker that starts as `serve` does. `bank` watches it as the servers' admin."""
    log = KafkaLog(own).open(create=True)
    if replying:
        log.open_replies()
    log.refuse_unsafe()
    view = SimpleNamespace(log=log, connection=own, caught_up=bank.caught_up)
    with InlineWorker(view, POLICY) as worker:
        yield worker
