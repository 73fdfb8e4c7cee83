import threading
from contextlib import ExitStack
from functools import partial

import httpx2
import pytest

from paynopay_engine.api.app import Api
from paynopay_engine.api.callers import Callers
from paynopay_engine.api.exchange import Exchange
from paynopay_engine.http_server import Server
from paynopay_engine.servers.memory import MemoryGateway
from paynopay_engine.worker.embedded import Embedded
from tests.bank import CHEQUES_WAIT, rules_only

TOKEN = "0123456789abcdef" * 2


class Site:
    """The real worker on a log in memory, and as many copies of the API as a test starts."""

    def __init__(self, held):
        self.embedded, self._held = Embedded(rules_only(CHEQUES_WAIT)), held
        self.working, stop = threading.Lock(), threading.Event()  # hold it, and no worker runs
        self.embedded.worker._send_clocks = lambda: None  # the tests' dates are long past

        def work():
            while not stop.wait(0.002):
                with self.working:
                    self.embedded.drain()

        (thread := threading.Thread(target=work)).start()
        held.callback(thread.join)
        held.callback(stop.set)

    def copy(self, callers=None, verify=True, **serving):
        gateway, server = MemoryGateway(self.embedded.log), Server("127.0.0.1", 0, **serving)
        exchange = Exchange(gateway)
        api = Api(exchange, callers or Callers([TOKEN], 100_000), server.is_stopping)
        self._held.enter_context(server.running(api.app, partial(gateway.run, exchange.hear)))
        options = {"headers": {"Authorization": f"Bearer {TOKEN}"}, "verify": verify}
        client = httpx2.Client(base_url=server.url, trust_env=False, timeout=60, **options)
        client.gateway, client.exchange = gateway, exchange
        return self._held.enter_context(client)


@pytest.fixture
def site():
    with ExitStack() as held:
        yield Site(held)


@pytest.fixture
def api(site):
    return site.copy()
