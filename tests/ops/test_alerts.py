import re
import subprocess
from pathlib import Path

import pytest
import yaml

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
_CONNECTOR = ConnectorMetrics(parse_sources(source(), "sources.toml"))
_CONNECTOR.follow({("clearing", 0): (0, 0)})
CONNECTOR_LABELS = {
    sample.name: tuple(sample.labels) for one in _CONNECTOR.collect() for sample in one.samples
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


def test_alerts_read_only_series_that_live_workers_and_connectors_have():
    of_connectors = {rule["alert"] for rule in GROUPS[-1]["rules"]}
    for name, rule in ALERTS.items():
        selectors = re.findall(r"\b(up|process_\w+|paynopay_\w+)\b(\{.*?\})?", rule["expr"])
        assert selectors, name
        for metric, matchers in selectors:
            of_connector = name in of_connectors and metric not in LABELS
            job, known = ("-connect", CONNECTOR_LABELS) if of_connector else ("", LABELS)
            assert matchers.startswith(f'{{job="paynopay{job}"'), f"{name} would count a shadow"
            if metric.startswith("paynopay_"):
                labels = set(re.findall(r'(\w+)[=!]~?=?"', matchers))
                assert labels <= {"job", *known[metric.removesuffix("_bucket")]}, name


@pytest.mark.parametrize(
    ("page", "known"), [("monitoring", LABELS), ("connector", CONNECTOR_LABELS)]
)
def test_the_manual_lists_every_metric_with_its_labels(page, known):
    manual = (ROOT / f"docs/operations/{page}.md").read_text()
    rows = re.findall(r"^\| `(paynopay_\w+)` \|(.*?)\|", manual, re.MULTILINE)
    assert {name: tuple(re.findall(r"`(\w+)`", labels)) for name, labels in rows} == known
