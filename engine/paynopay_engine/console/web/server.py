"""Serves the pages while another thread keeps their index up."""

import signal
import ssl
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address
from pathlib import Path

import uvicorn

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.console.web.app import build_app
from paynopay_engine.console.web.site import Site
from paynopay_engine.listening import Listener

DEFAULT_PORT = 8470


class Server:
    """The web server. It takes its port at once, so that a clash shows before any long work."""

    def __init__(
        self,
        host: str,
        port: int | None,
        cert_file: Path | None = None,
        key_file: Path | None = None,
    ) -> None:
        if not host:  # as from an unset shell variable; to a socket it means every address
            raise PaynopayError("--host is empty: give 127.0.0.1, or 0.0.0.0 for all")
        _check_certificate(cert_file, key_file)
        self._cert_file, self._key_file = cert_file, key_file
        try:
            listener = Listener(host, (DEFAULT_PORT, 0) if port is None else (port,))
        except PaynopayError as error:
            raise PaynopayError(f"cannot listen on {error}. Check --host and --port.") from None
        self._socket = listener.socket
        self.in_the_clear = not cert_file and not ip_address(listener.address).is_loopback
        self.url = f"{'https' if cert_file else 'http'}://{listener.authority}"

    def run(self, site: Site, work: Callable[[threading.Event], None]) -> None:
        """Serve until Ctrl-C or SIGTERM, which set the event, or until the work ends or fails."""
        config = uvicorn.Config(
            build_app(site),
            log_config=None,
            log_level="warning",
            access_log=False,  # addresses hold account ids
            proxy_headers=False,  # `auth` must see the true peer
            server_header=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=5,
            ssl_certfile=self._cert_file,
            ssl_keyfile=self._key_file,
        )
        server, stop = uvicorn.Server(config), threading.Event()

        def finish(*_: object) -> None:
            server.should_exit = True

        # uvicorn raises the signal again once it has stopped, into these handlers.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, finish)
        with ThreadPoolExecutor(1) as pool:
            working = pool.submit(work, stop)
            working.add_done_callback(finish)
            try:
                server.run([self._socket])
            finally:
                stop.set()
        working.result()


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
