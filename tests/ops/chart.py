"""Helm, values for the chart, and what tests ask of the containers that it or Compose describes."""

import json
import pkgutil
import re
import subprocess
import tomllib
import urllib.request
from contextlib import suppress
from pathlib import Path

import typer
import yaml

from ops.stack.programs import Program
from tests.bank import POLICY
from tests.conftest import skip_if_unavailable
from tests.engine.connect.feeds import source

ROOT = Path(__file__).parents[2]
CHART = ROOT / "ops" / "helm" / "paynopay"
RELEASED_CHART = Path(__file__).with_name("chart-0.1.0.tgz")
ALERTS = (ROOT / "ops" / "prometheus" / "alerts.yml").read_text()
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
MANUAL = (ROOT / "docs" / "operations" / "kubernetes.md").read_text()
EXAMPLE, SCRAPING = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL))
SECRET = {"name": "secret", "key": "key"}


def merged(values, changes):
    both = values.keys() & changes.keys()
    inner = {key: merged(values[key], changes[key]) for key in both if type(changes[key]) is dict}
    return values | changes | inner


LEAST = {
    "image": "paynopay",
    "kafka": "kafka:9092",
    "worker": {"redis": "redis://redis:6379", "policy": POLICY},
}
EVERYTHING = merged(
    EXAMPLE,
    {
        "worker": {"policy": POLICY},
        "shadow": {"enabled": True, "image": "challenger", "bundlePath": "/bundle"},
        "connect": {"sources": source()},
        "monitoring": {"rules": ALERTS},
    },
)
# Chart 0.1 takes these too.
EARLIER_CHOICES = {
    "image": "paynopay",
    "kafka": "kafka:9092",
    "imagePullSecrets": ["registry"],
    "bundles": {"existingClaim": "ours"},
    "worker": {
        "bundle": "first",
        "args": ["--batch-size", "500"],
        "env": {"PAYNOPAY_PARTITIONS": 16},
        "secretEnv": {"PAYNOPAY_REDIS": SECRET},
        "strategy": "Recreate",
        "serviceAccountName": "worker",
        "podLabels": {"team": "payments"},
        "podAnnotations": {"owner": "payments"},
        "nodeSelector": {"pool": "steady"},
        "tolerations": [{"key": "steady", "operator": "Exists"}],
    },
    "console": {
        "enabled": True,
        "storage": {"existingClaim": "staff"},
        "secretFiles": {
            f"PAYNOPAY_CONSOLE_{name}": SECRET for name in ("GROUPS", "CERT_FILE", "KEY_FILE")
        },
    },
}


class Helm:
    def __init__(self, home, **environment):
        """It has a `home` of its own, so that it finds nobody's cluster."""
        with skip_if_unavailable():
            self._program = Program("helm", 4, "kubernetes-helm").locate()
        self._file, self._environment = home / "values.json", {"HOME": home, **environment}

    def __call__(self, words, values, chart=CHART):
        self._file.write_text(json.dumps(values))
        command = [self._program, *words.split(), chart, "--values", self._file]
        return subprocess.run(command, env=self._environment, capture_output=True, text=True)

    def rendered(self, values):
        done = self("template paynopay", values)
        assert (done.returncode, done.stderr) == (0, "")
        return list(filter(None, yaml.safe_load_all(done.stdout)))


def of_kind(resources, kind):
    """Give each one by its name, less the release's."""
    return {r["metadata"]["name"].partition("-")[2]: r for r in resources if r["kind"] == kind}


def pods(resources):
    jobs = {part: r["spec"]["jobTemplate"] for part, r in of_kind(resources, "CronJob").items()}
    owners = of_kind(resources, "Deployment") | jobs
    return {part: owner["spec"]["template"] for part, owner in owners.items()}


def claims_of(pod):
    claims = (volume.get("persistentVolumeClaim") for volume in pod["spec"]["volumes"])
    return [claim["claimName"] for claim in claims if claim]


def variables_of(word, *arguments):
    """Give the variables of a command's options. Raises on an option that it does not have."""
    app = pkgutil.resolve_name(PROJECT["entry-points"]["paynopay.commands"][word])
    if not isinstance(app, typer.Typer):
        function, app = app, typer.Typer()
        app.command()(function)
    command = typer.main.get_command(app)
    command.make_context(word, list(arguments))
    return {option.envvar for option in command.params}


def answers(url):
    with suppress(OSError), urllib.request.urlopen(url, timeout=60):
        return True
