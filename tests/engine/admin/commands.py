"""Commands and workers in the test's own process, which is quicker than starting one."""

import typer
from typer.testing import CliRunner

from paynopay_engine.servers.redis import RedisStore
from tests.bank import POLICY
from tests.inline import InlineWorker


def invoke(bank, app, *arguments):
    if not isinstance(app, typer.Typer):
        app, function = typer.Typer(), app
        app.command()(function)
    words = [str(word) for word in arguments]
    result = CliRunner().invoke(app, words, env=bank.environment, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def serve(bank, events, policy=POLICY):
    bank.publish(events)
    with InlineWorker(bank, policy) as worker:
        worker.drain()


def empty_redis(bank):
    for partition in range(bank.log.partitions):
        RedisStore(bank.connection).delete(partition)
