"""A worker's HTTP endpoint: /metrics, /healthz and /readyz."""

import threading
from http.server import ThreadingHTTPServer
from socketserver import TCPServer

from prometheus_client import CollectorRegistry, MetricsHandler

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.stream.worker import Worker

DEFAULT_PORT = 9464


class _Server(ThreadingHTTPServer):
    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # the HTTP server's own asks DNS for this machine's name


class Endpoint:
    """The HTTP server. It binds at once, so a clash shows before the worker joins the group."""

    def __init__(self, host: str, port: int | None, metrics: CollectorRegistry) -> None:
        if not host:  # as from an unset shell variable; to a socket it means every address
            raise PaynopayError("--metrics-host is empty: give 127.0.0.1, or 0.0.0.0 for all")
        self.worker: Worker | None = None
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
        for candidate in (DEFAULT_PORT, 0) if port is None else (port,):
            try:
                self._server = _Server((host, candidate), Handler)
                break
            except OSError as error:
                cause = error.strerror
        else:
            raise PaynopayError(f"cannot serve metrics on {host}:{port}: {cause}")
        self.url = f"http://{host}:{self._server.server_address[1]}"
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
