import json
import os
import re
import signal
import subprocess
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx2
import pytest

from paynopay_engine.servers.log import messages_of
from paynopay_engine.worker.embedded import Embedded
from paynopay_training.demo.live_bank import LiveBank
from paynopay_training.simulator.bank import SyntheticBank
from tests.bank import PAYNOPAY, rules_only
from tests.console.desk import POLICY, form_token, hidden_fields, listed, words
from tests.streaming import until

pytestmark = pytest.mark.slow
README = Path(__file__).parents[2] / "README.md"


@pytest.mark.heavy
def test_the_live_demo_has_reviews_to_decide_and_stops_cleanly(tmp_path):
    command = [PAYNOPAY, "demo", "--live", "--port", "0", "--metrics-port", "0", "--api-port", "0"]
    scratch, output = tmp_path / "scratch", tmp_path / "output"
    scratch.mkdir()
    with output.open("w") as file:
        environment = os.environ | {"TMPDIR": str(scratch)}
        process = subprocess.Popen(command, cwd=scratch, env=environment, stdout=file, stderr=file)
    try:
        until(lambda: process.poll() is not None or "Ctrl-C" in output.read_text(), 600)
        assert process.poll() is None, output.read_text()
        printed = dict(re.findall(r"^  (\w+) +(\S+)", output.read_text(), re.MULTILINE))
        options = {"follow_redirects": True, "timeout": 60, "trust_env": False}
        with httpx2.Client(base_url=printed["Console"], **options) as browser:
            login = browser.get("/login")
            fields = {"name": printed["Name"], "password": printed["Password"]}
            queue = browser.post("/login", data=fields | {"token": form_token(login)})
            assert len(listed(queue)) >= 10
            assert "overdue" not in words(queue)
            rows = [row for row in queue.text.split("<tr id=")[1:] if "your limit" not in row]
            link = re.search(r'href="([^"]+)"', rows[0])[1].replace("&amp;", "&")
            fields = {"action": "pay", "reason": "Known to the branch"}
            sent = browser.post(link, data=hidden_fields(browser.get(link)) | fields)
            until(lambda: "was applied" in words(browser.get(sent.url)))
            pages = [login, queue, sent, *map(browser.get, ("/today", "/search", "/missing"))]
            assert all("A synthetic bank" in page.text for page in pages)
            assert 'decided_by="override"} 1.0' in browser.get(printed["Metrics"]).text
        (curl,) = re.findall(r"(?ms)^curl .*?}'$", README.read_text())
        curl = curl.replace("http://127.0.0.1:8480", printed["API"])
        done = subprocess.run(
            curl, shell=True, env=os.environ | {"TOKEN": printed["Token"]}, capture_output=True
        )
        assert json.loads(done.stdout)["action"] in ("pay", "return")
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
        assert "Traceback" not in output.read_text()
        assert list(scratch.glob("paynopay*")) == []
    finally:
        process.kill()
        process.wait()


def test_the_live_bank_keeps_reviews_coming_and_leaves_them_to_the_officer():
    embedded, now = Embedded(rules_only(POLICY)), time.time()
    start = datetime.now(UTC).date() - timedelta(120)
    bank = LiveBank(
        SyntheticBank(accounts=40, days=120, seed=1, start=start).events(), embedded.log
    )
    open_reviews = []
    for second in range(600):
        bank.step(now + second)
        embedded.drain()
        books = [partition.state for partition in embedded.worker.serving.values()]
        open_reviews.append(sum(len(keys) for state in books for keys in state.deadlines.values()))
    assert open_reviews == sorted(open_reviews)
    assert open_reviews[-1] > open_reviews[300] > 0
    assert any(
        b'"item_id":"L' in value and b'"posting"' in value
        for _, (_, _, value) in messages_of(embedded.log, "events")
    )
    assert list(messages_of(embedded.log, "rejects")) == []
