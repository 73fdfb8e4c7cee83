import re
import signal
import subprocess
from contextlib import contextmanager

from confluent_kafka.admin import AdminClient
from playwright.sync_api import expect

from paynopay_engine.console.staff.users import Users
from paynopay_engine.console.topics import KafkaTopics
from paynopay_engine.stream.adapters.kafka.log import KafkaLog
from tests.bank import PAYNOPAY, chance, posting
from tests.console.desk import PASSWORD, QUICK_HASH, STAFF, cheque, soon
from tests.inline import InlineWorker
from tests.streaming import until

MARKUP = "7/8 é <img src=x onerror=alert(1)>"
expect.set_options(timeout=60_000)


@contextmanager
def running_console(bank, folder):
    Users(folder / "users.sqlite", QUICK_HASH).add(STAFF[0], PASSWORD)
    command, output = [PAYNOPAY, "console", "--port", "0", "--dir", folder], folder / "console.log"
    with output.open("w") as file:
        process = subprocess.Popen(command, env=bank.environment, stderr=file)
    try:
        until(lambda: process.poll() is not None or " is at " in output.read_text())
        assert process.poll() is None, output.read_text()
        yield re.search(r"http://127\.0\.0\.1:\d+", output.read_text())[0]
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0, output.read_text()
        assert "Traceback" not in output.read_text()
    finally:
        process.kill()
        process.wait()


def test_an_officer_takes_a_review_from_kafka_to_its_final_decision_by_keyboard(
    chromium, bank, reviewing_bundle, tmp_path
):
    page, complaints, requested = chromium.new_page(), [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("dialog", complaints.append)
    page.on("request", lambda request: requested.append(request.url))
    keys = page.keyboard
    with (
        InlineWorker(bank, reviewing_bundle) as worker,
        running_console(bank, tmp_path / "console") as url,
    ):
        page.goto(url)
        expect(page.get_by_label("Name")).to_be_focused()
        keys.type("officer-1")
        keys.press("Tab")
        keys.type(f"{PASSWORD}\n")
        expect(page.get_by_text("Nothing is waiting")).to_be_visible()

        wage = posting("wage", 100_00, 100_00, soon(days=-9))
        bank.publish(
            [wage, cheque(MARKUP, attributes=chance(0.9)), cheque("b", minutes=9, account="B")]
        )
        worker.drain()
        expect(page.locator("a.row")).to_have_count(2)  # with no reload
        with page.expect_navigation():
            keys.type("jj\n")
        expect(page.locator("#heading")).to_contain_text(MARKUP)
        expect(page.locator("svg.chart")).to_be_visible()

        keys.type("pSalary is due, per the branch\n")
        expect(page.get_by_role("status")).to_contain_text("waiting for a worker")
        worker.drain()
        expect(page.get_by_role("status")).to_contain_text("Your decision stands")
        expect(page.locator("h1")).to_contain_text("Paid")
        keys.press("n")
        expect(page.locator("#account")).to_have_text("B")

    (final,) = (decision for decision in bank.read("decisions") if decision["revision"] == 2)
    assert (final["item_id"], final["action"], final["officer"]) == (MARKUP, "pay", "officer-1")
    assert final["reasons"][0].endswith("Salary is due, per the branch")
    assert [c for c in complaints if "ERR_CONNECTION_REFUSED" not in str(c)] == []
    assert all(address.startswith(url) for address in requested)
    assert "Revision 2: paid by officer-1" in bank.run("explain", "A", MARKUP).stdout


def test_a_kafka_topic_made_anew_has_another_identity(bank, kafka):
    topics, name = KafkaTopics(bank.connection), bank.connection.topic("rejects")
    before, admin = topics.identity(), AdminClient({"bootstrap.servers": kafka.address})
    assert topics.identity() == before
    admin.delete_topics([name])[name].result()
    until(lambda: name not in admin.list_topics(timeout=60).topics)
    KafkaLog(bank.connection).open(create=True)
    assert topics.identity() != before
