"""One Prometheus server that scrapes workers every second."""

import json
from collections.abc import Iterable
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path

from ops.stack.ports import HOST
from ops.stack.programs import PROMETHEUS, PROMTOOL
from ops.stack.server import Server


class Prometheus(Server):
    """`targets` are the `host:port` addresses scraped as the job `paynopay`."""

    def __init__(self, folder: Path | str, targets: Iterable[str] = ()) -> None:
        super().__init__(folder)
        self.targets = list(targets)

    @property
    def url(self) -> str:
        return f"http://{self.address}"

    @staticmethod
    def promtool_command() -> list[str]:
        return [str(PROMTOOL.locate())]

    def _prepare(self) -> list[str]:
        job = {"job_name": "paynopay", "static_configs": [{"targets": self.targets}]}
        settings = {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}
        # JSON is valid YAML.
        (self.folder / "prometheus.yml").write_text(json.dumps(settings, indent=2))
        return [
            str(PROMETHEUS.locate()),
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={self.address}",
        ]

    def _is_ready(self) -> bool:
        with closing(HTTPConnection(HOST, self.port, timeout=1)) as connection:
            connection.request("GET", "/-/ready")
            return connection.getresponse().status == HTTPStatus.OK
