"""The HTTP server of the console and of the API, which runs while another thread works for it."""

import asyncio
import signal
import socket
import ssl
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from types import FrameType

import uvicorn
from starlette.types import ASGIApp

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.http_connection import Connection, Loop, max_connections
from paynopay_engine.listening import Listener

Work = Callable[[threading.Event], None]  # goes on until the event is set


@dataclass(frozen=True)
class Patience:
    """How long a server waits, in seconds."""

    keep_alive: int = 75  # for a connection's next request: longer than most load balancers do
    drain: int = 0  # on SIGTERM, unready and still serving, for load balancers to notice
    finish: int = 5  # after that, for the requests in hand


class Server:
    """The web server. It takes its port at once, so that a clash shows before any long work."""

    def __init__(
        self,
        host: str,
        *ports: int,
        cert_file: Path | None = None,
        key_file: Path | None = None,
        client_ca_file: Path | None = None,
        patience: Patience | None = None,
    ) -> None:
        """Take the first free port. With `client_ca_file`, each client needs a certificate."""
        if not host:  # as from an unset shell variable; to a socket it means every address
            raise PaynopayError("--host is empty: give 127.0.0.1, or 0.0.0.0 for all")
        _check_certificate(cert_file, key_file)
        _check_authority(client_ca_file, cert_file)
        self._cert_file, self._key_file, self._client_ca_file = cert_file, key_file, client_ca_file
        self._patience = patience or Patience()
        self._uvicorn: uvicorn.Server | None = None
        try:
            listener = Listener(host, ports)
        except PaynopayError as error:
            raise PaynopayError(f"cannot listen on {error}. Check --host and --port.") from None
        self._socket = listener.socket
        # Connections inherit it. Without it, a reply's body waits 40 ms behind its headers.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.in_the_clear = not cert_file and not ip_address(listener.address).is_loopback
        self.url = f"{'https' if cert_file else 'http'}://{listener.authority}"

    def is_stopping(self) -> bool:
        return bool(self._uvicorn and self._uvicorn.should_exit)

    def run(self, app: ASGIApp, work: Work) -> None:
        """Serve until Ctrl-C or SIGTERM, or until the work ends or fails."""
        server = self._server(app)
        # uvicorn raises the signal again once it has stopped, into these handlers.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: _finish(server))
        self._serve(server, work)

    @contextmanager
    def running(self, app: ASGIApp, work: Work) -> Iterator[None]:
        """Serve on another thread, for as long as the block lasts."""
        server = self._server(app)
        with ThreadPoolExecutor(1) as pool:
            serving = pool.submit(self._serve, server, work)
            try:
                yield
            finally:
                _finish(server)
        serving.result()

    def _serve(self, server: uvicorn.Server, work: Work) -> None:
        stop = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            working = pool.submit(work, stop)
            working.add_done_callback(lambda _: _finish(server))
            try:
                with asyncio.Runner(loop_factory=Loop) as runner:
                    runner.run(server.serve([self._socket]))
            finally:
                stop.set()
        working.result()

    def _server(self, app: ASGIApp) -> uvicorn.Server:
        Connection.limit = max_connections()
        config = uvicorn.Config(
            app,
            log_config=None,
            log_level="warning",
            access_log=False,  # addresses hold account ids
            proxy_headers=False,  # the console must see the true peer
            server_header=False,
            lifespan="off",
            http=Connection,
            ws="none",
            timeout_keep_alive=self._patience.keep_alive,
            timeout_lame_duck=self._patience.drain,
            timeout_graceful_shutdown=self._patience.finish,
            ssl_certfile=self._cert_file,
            ssl_keyfile=self._key_file,
            ssl_ca_certs=str(self._client_ca_file) if self._client_ca_file else None,
            ssl_cert_reqs=ssl.CERT_REQUIRED if self._client_ca_file else ssl.CERT_NONE,
        )
        self._uvicorn = _Uvicorn(config)
        return self._uvicorn


class _Uvicorn(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if sig == signal.SIGINT:  # at a terminal, no load balancer needs telling
            self.config.timeout_lame_duck = 0
        super().handle_exit(sig, frame)


def _finish(server: uvicorn.Server) -> None:
    server.should_exit = True


def _check_authority(client_ca_file: Path | None, cert_file: Path | None) -> None:
    if not client_ca_file:
        return
    if not cert_file:
        raise PaynopayError("--client-ca-file needs --cert-file and --key-file")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_verify_locations(client_ca_file)
    except OSError as error:
        raise PaynopayError(f"{client_ca_file} must hold certificates, as PEM: {error}") from None


def _check_certificate(cert_file: Path | None, key_file: Path | None) -> None:
    if bool(cert_file) != bool(key_file):
        raise PaynopayError("give both --cert-file and --key-file")
    if cert_file:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert_file, key_file, "")
        except OSError as error:
            raise PaynopayError(
                f"{cert_file} and {key_file} must be a certificate and its key, as PEM with no"
                f" passphrase: {error}"
            ) from None
