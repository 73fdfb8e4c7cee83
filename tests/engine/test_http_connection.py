"""Clients that hold a connection and ask nothing cannot keep others out."""

import socket
import ssl
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import pytest
import trustme
from starlette.responses import PlainTextResponse

from paynopay_engine import http_connection, http_server
from paynopay_engine.http_server import Patience, Server

GET = b"GET / HTTP/1.1\r\nHost: h\r\n\r\n"


@pytest.fixture
def serve():
    with ExitStack() as held:

        def start(**options):
            server = Server("127.0.0.1", 0, **options)
            held.enter_context(server.running(PlainTextResponse("ok"), lambda stop: stop.wait()))
            address = "127.0.0.1", urlsplit(server.url).port
            return lambda: held.enter_context(socket.create_connection(address, timeout=30))

        yield start


def is_served(link, request=GET):
    link.sendall(request)
    reply = b""
    while not reply.endswith(b"ok") and (more := link.recv(4_096)):
        reply += more
    return reply.startswith(b"HTTP/1.1 200")


def is_closed(link):
    with suppress(ConnectionResetError):
        return link.recv(4_096) == b""
    return True


def test_a_connection_is_closed_if_it_stays_silent_or_stops_within_a_head(serve, monkeypatch):
    monkeypatch.setattr(http_connection, "SILENT_SECONDS", 0.5)
    connect = serve()
    assert is_served(kept := connect())
    silent, halfway = connect(), connect()
    assert is_served(halfway)
    halfway.sendall(GET[:20])
    assert (is_closed(silent), is_closed(halfway), is_served(kept)) == (True, True, True)


def test_a_body_that_comes_after_its_reply_does_not_shorten_the_keep_alive(serve, monkeypatch):
    monkeypatch.setattr(http_connection, "SILENT_SECONDS", 0.3)
    connect = serve()
    link = connect()
    assert is_served(link, b"POST / HTTP/1.1\r\nContent-Length: 2\r\n\r\n")
    link.sendall(b"{}")
    assert (is_closed(connect()), is_closed(connect()), is_served(link)) == (True, True, True)


def test_a_silent_connection_is_closed_before_its_tls_handshake(serve, monkeypatch, tmp_path):
    monkeypatch.setattr(http_connection, "SILENT_SECONDS", 0.5)
    (authority := trustme.CA()).issue_cert("h").private_key_and_cert_chain_pem.write_to_path(
        pem := tmp_path / "pem"
    )
    connect = serve(cert_file=pem, key_file=pem)
    assert is_closed(connect())
    authority.configure_trust(context := ssl.create_default_context())
    with context.wrap_socket(connect(), server_hostname="h") as link:
        assert is_served(link)


def test_a_head_without_end_is_cut_off(serve, monkeypatch):
    monkeypatch.setattr(http_connection, "SILENT_SECONDS", 600)
    link = serve()()
    with suppress(ConnectionError):
        link.sendall(GET[:-2] + b"Long: " + b"x" * 100_000)
    assert is_closed(link)


def test_at_the_limit_silent_connections_make_way_before_those_in_use(serve, monkeypatch):
    monkeypatch.setattr(http_connection, "SILENT_SECONDS", 600)
    monkeypatch.setattr(http_server, "max_connections", lambda: 20)
    connect = serve()
    assert is_served(kept := connect())
    silent = [connect() for _ in range(50)]
    assert (is_served(connect()), is_served(kept), is_closed(silent[0])) == (True, True, True)


def test_an_idle_connection_is_kept_for_as_long_as_is_set(serve):
    link = serve(patience=Patience(keep_alive=1))()
    assert (is_served(link), is_closed(link)) == (True, True)
