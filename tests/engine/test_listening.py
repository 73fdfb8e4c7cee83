"""The worker's endpoint and the console, on IPv4 and IPv6."""

import socket
import urllib.request
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from prometheus_client import CollectorRegistry

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.http_server import Server
from paynopay_engine.worker.endpoint import Endpoint


def has_ipv6_loopback():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


pytestmark = pytest.mark.skipif(not has_ipv6_loopback(), reason="this machine has no ::1")

HOSTS = pytest.mark.parametrize(
    ("host", "shown", "reached_at"),
    [
        ("::1", "[::1]", ["::1"]),
        ("[::1]", "[::1]", ["::1"]),
        ("::", "[::1]", ["::1", "127.0.0.1"]),
        ("0.0.0.0", "127.0.0.1", ["127.0.0.1"]),
        ("localhost", "localhost", ["127.0.0.1"]),
    ],
)


def connect_to_each(addresses, url):
    for address in addresses:
        socket.create_connection((address, urlsplit(url).port), timeout=60).close()


@HOSTS
def test_a_worker_answers_at_the_url_that_it_gives(host, shown, reached_at):
    with closing(Endpoint(host, 0, CollectorRegistry())) as endpoint:
        assert endpoint.url.startswith(f"http://{shown}:")
        with urllib.request.urlopen(f"{endpoint.url}/healthz", timeout=60) as response:
            assert response.read() == b"ok\n"
        connect_to_each(reached_at, endpoint.url)


@HOSTS
def test_the_console_listens_likewise(host, shown, reached_at):
    server = Server(host, 0)
    assert server.url.startswith(f"http://{shown}:")
    assert server.in_the_clear == (host in ("::", "0.0.0.0"))
    connect_to_each(reached_at, server.url)


def test_every_address_means_those_of_ipv4_on_a_kernel_with_no_ipv6(monkeypatch):
    monkeypatch.setattr(socket, "has_dualstack_ipv6", lambda: False)
    assert Server("::", 0).url.startswith("http://127.0.0.1:")


def test_a_port_that_is_taken_is_named():
    with socket.create_server(("::1", 0), family=socket.AF_INET6) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(PaynopayError, match=rf"on \[::1\]:{port}: Address already in use$"):
            Endpoint("::1", port, CollectorRegistry())
