import json
import math
import re
import time
import urllib.parse
import urllib.request
from contextlib import ExitStack
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from string import Template

import numpy as np
import pytest

from ops.stack import Prometheus
from paynopay_contracts.manifest import Feature
from paynopay_engine.bundle.files import write_bundle
from paynopay_engine.model.drift import distribution_of
from tests.bank import chance, logistic_model, request
from tests.console.browsing import running_console
from tests.console.desk import add_staff
from tests.engine.connect.feeds import Topics, source
from tests.streaming import running_api, until

OPS = Path(__file__).parents[2] / "ops"
DASHBOARDS = [json.loads(file.read_text()) for file in (OPS / "grafana/dashboards").glob("*.json")]
QUERIES = [
    (panel["title"], target)
    for dashboard in DASHBOARDS
    for panel in dashboard["panels"]
    if panel["type"] != "row"
    for target in panel["targets"]
]
GRAFANA_OWN = {"__rate_interval": "1m", "__range": "1h"}
POLICY = """
currency = "EUR"
min_history_days = 0
[review]
probability_from = 0.6
probability_below = 0.7
[[fee]]
id = "paid"
on = "pay"
amount_minor = 10_00
"""


def write_bundle_with_distributions(folder):
    manifest, model = logistic_model({Feature(source="attribute", key="odds"): 1.0})
    seen = distribution_of(np.linspace(0, 1, 100, dtype=np.float32))
    manifest = manifest.model_copy(update={"distributions": {"probability": seen}})
    folder.mkdir()
    write_bundle(folder, POLICY, (manifest, model))
    return folder


def one_paid_one_reviewed_one_returned(number):
    now = datetime.now(UTC).isoformat()
    return [
        request("a", 200_00, 0, now, account=f"{number}:{p}", attributes=chance(p))
        for p in (0.99, 0.65, 0.2)
    ]


@pytest.fixture
def held():
    with ExitStack() as stack:
        yield stack


def test_every_panel_has_data_from_real_processes_and_a_shadow_adds_to_no_total(
    bank, kafka, start_server, tmp_path, held
):
    bundle = write_bundle_with_distributions(tmp_path / "bundle")
    live, shadow = bank.serve("--bundle", bundle), bank.serve("--bundle", bundle, "--shadow")
    topics = Topics(kafka, bank.connection.name)
    connector = bank.connect(source(ledger := topics.make("ledger"), "posting"))
    add_staff(tmp_path / "console")
    api, _ = held.enter_context(running_api(bank))
    urls = {"targets": live.url, "shadow": shadow.url, "connect": connector.url}
    urls["console"] = held.enter_context(running_console(bank, tmp_path / "console"))
    urls["api"] = str(api.base_url)
    jobs = {job: [urllib.parse.urlsplit(url).netloc] for job, url in urls.items()}
    prometheus = start_server(Prometheus(tmp_path / "prometheus", **jobs))
    rounds, sent = count(), []

    def send(times):
        events = [e for _ in range(times) for e in one_paid_one_reviewed_one_returned(next(rounds))]
        bank.publish(events)
        sent.extend(events)
        api.post("/v1/decisions", json=request("a", 1, 1, account="asking", dry_run=True))
        booked = {"account": "B", "booked": events[0]["time"], "id": len(sent)}
        topics.send(ledger, [booked | {"amount": 0, "balance": 0}])

    def ask(path, **parameters):
        url = f"{prometheus.url}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        with urllib.request.urlopen(url, timeout=60) as response:
            return json.load(response)["data"]

    def series(target):
        query = Template(target["expr"]).substitute(GRAFANA_OWN, currency="EUR", minor_units=100)
        return ask("query", query=query)["result"]

    def has_data(target):
        named = set(re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))
        # A stand-in for no data must not pass for data. Only the alerts may have none.
        expr = target["expr"]
        found = series({"expr": expr if "ALERTS" in expr else expr.replace(" or vector(0)", "")})
        return found and all(
            math.isfinite(float(one["value"][1])) and named <= one["metric"].keys() for one in found
        )

    def shown(title):
        (target,) = (target for name, target in QUERIES if name == title)
        return [float(one["value"][1]) for one in series(target)]

    send(340)  # drift needs 1,000 scored items
    empty, deadline = QUERIES, time.monotonic() + 120
    while empty := [(title, target) for title, target in empty if not has_data(target)]:
        assert all(worker.alive() for worker in bank.workers)
        assert time.monotonic() < deadline, empty
        send(1)  # a rate needs a counter that moves between scrapes
        time.sleep(0.5)

    each = len(sent) // 3
    both = {"expr": "sum(paynopay_open_reviews)"}
    until(lambda: float(series(both)[0]["value"][1]) == 2 * each)
    assert shown("Open reviews") == [each]
    # The last payment may be in another partition than the last review, and be counted after it.
    until(lambda: shown("Reserved now, $currency") == [each * (200 + 10 + 200)])
    assert (shown("Workers ready"), shown("Partitions served")) == ([1], [3])

    (menu,) = (v for d in DASHBOARDS for v in d["templating"]["list"] if v["type"] == "query")
    selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", menu["query"]).groups()
    assert ask(f"label/{label}/values", **{"match[]": selector}) == ["EUR"]

    rules = [rule for group in ask("rules")["groups"] for rule in group["rules"]]
    assert len(rules) == (OPS / "prometheus/alerts.yml").read_text().count("- alert:")
    assert {rule["health"] for rule in rules} == {"ok"}
    assert [rule["name"] for rule in rules if rule["state"] == "firing"] == []


def test_no_panel_but_the_shadow_s_own_reads_a_shadow():
    for title, target in QUERIES:
        for metric, matchers in re.findall(
            r"\b((?:process|paynopay)_\w+)(\{.*?\})?", target["expr"]
        ):
            own = re.match("paynopay_(api|connect|console)_", metric)
            job = f"paynopay-{own[1]}" if own else "paynopay"
            job = "paynopay-shadow" if title == "Shadow agreement" else job
            assert matchers.startswith(f'{{job="{job}"'), title


def test_panels_use_only_the_variables_that_their_dashboard_offers():
    assert {dashboard["uid"] for dashboard in DASHBOARDS} == {
        "paynopay-operations",
        "paynopay-credit-risk",
    }
    for dashboard in DASHBOARDS:
        offered = {variable["name"] for variable in dashboard["templating"]["list"]}
        used = set(re.findall(r"\$\{?(\w+)", json.dumps(dashboard["panels"])))
        assert used - GRAFANA_OWN.keys() == offered
