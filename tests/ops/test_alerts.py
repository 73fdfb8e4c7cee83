import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from paynopay_engine.api.metrics import ApiMetrics
from paynopay_engine.connect.metrics import ConnectorMetrics
from paynopay_engine.connect.sources import parse_sources
from paynopay_engine.worker.metrics import COUNTERS, GAUGES, HISTOGRAMS
from tests.engine.connect.feeds import source

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "ops" / "prometheus"
GROUPS = yaml.safe_load((FOLDER / "alerts.yml").read_text())["groups"]
ALERTS = {rule["alert"]: rule for group in GROUPS for rule in group["rules"]}
LABELS = {
    **{f"paynopay_{name}_total": kind.labels for name, kind in COUNTERS.items()},
    **{f"paynopay_{name}": kind.labels for name, kind in GAUGES.items()},
    **{f"paynopay_{name}": () for name in HISTOGRAMS},
    "paynopay_shadow_comparisons_total": ("live", "shadow", "agree"),
}


def labels_in(collector):
    return {
        sample.name: tuple(sample.labels) for one in collector.collect() for sample in one.samples
    }


_CONNECTOR = ConnectorMetrics(parse_sources(source(), "sources.toml"))
_CONNECTOR.follow({("clearing", 0): (0, 0)})
CONNECTOR_LABELS = labels_in(_CONNECTOR)
_CONSOLE_PAGE = (ROOT / "docs/operations/console.md").read_text()
BY_JOB = {
    "paynopay": LABELS,
    "paynopay-connect": CONNECTOR_LABELS,
    "paynopay-api": labels_in(ApiMetrics(bool, int, SimpleNamespace(delay_seconds=0)).registry),
    "paynopay-console": dict.fromkeys(re.findall(r"`(paynopay_console_\w+)`", _CONSOLE_PAGE), ()),
}


def test_prometheus_accepts_the_settings_and_each_alert_fires_when_it_should(promtool):
    subprocess.run([*promtool, "check", "config", FOLDER / "prometheus.yml"], check=True)
    subprocess.run([*promtool, "test", "rules", FOLDER / "alerts.test.yml"], check=True)


def test_every_alert_has_a_case_that_fires_and_one_that_does_not():
    cases = yaml.safe_load((FOLDER / "alerts.test.yml").read_text())["tests"]
    checks = [check for case in cases for check in case["alert_rule_test"]]
    tested = {(check["alertname"], bool(check["exp_alerts"])) for check in checks}
    assert tested == {(name, fires) for name in ALERTS for fires in (True, False)}


def test_every_alert_links_to_its_runbook_entry_which_gives_its_severity():
    runbook = (ROOT / "docs/operations/runbook.md").read_text()
    entries = dict(re.findall(r"^### (Paynopay\w+)\n\n\*\*(\w+)\.\*\*", runbook, re.MULTILINE))
    assert entries == {name: rule["labels"]["severity"].title() for name, rule in ALERTS.items()}
    for name, rule in ALERTS.items():
        assert rule["annotations"]["runbook"] == f"docs/operations/runbook.md#{name.lower()}"


def test_alerts_read_only_series_that_their_jobs_have_and_none_of_a_shadow():
    for group, rule in ((one["name"], rule) for one in GROUPS for rule in one["rules"]):
        selectors = re.findall(r"\b(up|process_\w+|paynopay_\w+)\b(\{.*?\})?", rule["expr"])
        assert selectors, rule["alert"]
        for metric, matchers in selectors:
            job = group if group in BY_JOB and metric not in LABELS else "paynopay"
            assert matchers.startswith(f'{{job="{job}"'), rule["alert"]
            if metric.startswith("paynopay_"):
                labels = set(re.findall(r'(\w+)[=!]~?=?"', matchers))
                known = BY_JOB[job][metric.removesuffix("_bucket")]
                assert labels <= {"job", *known}, rule["alert"]


@pytest.mark.parametrize(
    ("page", "known"), [("monitoring", LABELS), ("connector", CONNECTOR_LABELS)]
)
def test_the_manual_lists_every_metric_with_its_labels(page, known):
    manual = (ROOT / f"docs/operations/{page}.md").read_text()
    rows = re.findall(r"^\| `(paynopay_\w+)` \|(.*?)\|", manual, re.MULTILINE)
    assert {name: tuple(re.findall(r"`(\w+)`", labels)) for name, labels in rows} == known
