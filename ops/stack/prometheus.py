"""One Prometheus server that scrapes workers every second, and runs the alert rules."""

import json
from collections.abc import Iterable
from pathlib import Path

from ops.stack.http_get import http_get
from ops.stack.programs import PROMETHEUS, PROMTOOL
from ops.stack.server import Server

ALERTS = Path(__file__).resolve().parents[1] / "prometheus" / "alerts.yml"


class Prometheus(Server):
    """A server that scrapes `targets`, each `host:port`, and others in jobs of their own."""

    def __init__(
        self, folder: Path | str, targets: Iterable[str] = (), **others: Iterable[str]
    ) -> None:
        """The others are named as their jobs end: `shadow`, `api`, `connect` or `console`."""
        super().__init__(folder)
        self._jobs = {f"paynopay-{job}": list(some) for job, some in others.items()}
        self._jobs["paynopay"] = list(targets)

    @property
    def url(self) -> str:
        return f"http://{self.address}"

    @staticmethod
    def promtool_command() -> list[str]:
        return [str(PROMTOOL.locate())]

    def _prepare(self) -> list[str]:
        settings = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(ALERTS)],
            "scrape_configs": [
                {"job_name": job, "static_configs": [{"targets": targets}]}
                for job, targets in self._jobs.items()
            ],
        }
        # JSON is valid YAML.
        (self.folder / "prometheus.yml").write_text(json.dumps(settings, indent=2))
        return [
            str(PROMETHEUS.locate()),
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={self.address}",
        ]

    def _is_ready(self) -> bool:
        return http_get(self.port, "/-/ready") is not None
