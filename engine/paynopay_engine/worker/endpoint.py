"""A worker's or a connector's HTTP endpoint: /metrics, /healthz and /readyz."""

import logging
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import BaseServer, ThreadingTCPServer
from typing import Protocol

from prometheus_client import CollectorRegistry, MetricsHandler

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.listening import Listener

DEFAULT_PORT, CONNECTOR_PORT = 9464, 9465

_logger = logging.getLogger(__name__)


class Health(Protocol):
    @property
    def ready(self) -> bool: ...

    @property
    def stuck(self) -> bool: ...


class _Server(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, listening: socket.socket, handler: type[BaseHTTPRequestHandler]) -> None:
        BaseServer.__init__(self, listening.getsockname(), handler)  # TCP's own makes a socket
        self.socket = listening

    def handle_error(self, request: object, client_address: object) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # as when a probe gives up
            _logger.exception("a request to the metrics endpoint failed")


class Endpoint:
    """The HTTP server. It binds at once, so a clash shows before the worker joins the group."""

    def __init__(
        self, host: str, port: int | None, metrics: CollectorRegistry, usual: int = DEFAULT_PORT
    ) -> None:
        if not host:  # as from an unset shell variable; to a socket it means every address
            raise PaynopayError("--metrics-host is empty: give 127.0.0.1, or 0.0.0.0 for all")
        self.worker: Health | None = None
        endpoint = self

        class Handler(MetricsHandler):
            registry = metrics
            timeout = 10

            def do_GET(self) -> None:
                path = self.path.partition("?")[0]
                if path == "/metrics":
                    super().do_GET()
                    return
                status, text = endpoint._answer(path)
                self.send_response(status)
                self.send_header("Content-Type", "text/plain")
                self.end_headers()
                self.wfile.write(f"{text}\n".encode())

        # With no port given, further workers on one machine take any that is free.
        try:
            listener = Listener(host, (usual, 0) if port is None else (port,))
        except PaynopayError as error:
            raise PaynopayError(f"cannot serve metrics on {error}") from None
        self._server, self.url = _Server(listener.socket, Handler), f"http://{listener.authority}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def _answer(self, path: str) -> tuple[int, str]:
        if path == "/healthz":
            return (503, "stuck") if self.worker and self.worker.stuck else (200, "ok")
        if path == "/readyz":
            return (200, "ready") if self.worker and self.worker.ready else (503, "not ready")
        return 404, "try /metrics, /healthz or /readyz"

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
