"""The `console` command on real Kafka, in Chromium, through outages."""

import re

import pytest
from confluent_kafka.admin import AdminClient
from playwright.sync_api import expect

from ops.stack import Kafka
from paynopay_engine.servers.kafka.log import KafkaLog
from tests.bank import chance, posting
from tests.console.browsing import running_console
from tests.console.desk import POLICY, add_staff, cheque, soon
from tests.inline import InlineWorker
from tests.streaming import until

MARKUP = "7/8 é <img src=x onerror=alert(1)>"


@pytest.fixture
def folder(tmp_path):
    add_staff(tmp_path / "console")
    return tmp_path / "console"


@pytest.fixture
def work(reviewing_bundle):
    def start_drain_and_stop(bank):
        with InlineWorker(bank, reviewing_bundle) as worker:
            worker.drain()

    return start_drain_and_stop


def test_an_officer_takes_a_review_from_kafka_to_its_final_decision_by_keyboard(
    open_tab, bank, reviewing_bundle, folder
):
    with InlineWorker(bank, reviewing_bundle) as worker, running_console(bank, folder) as url:
        tab, complaints, requested = open_tab(url), [], []
        tab.page.on("console", lambda message: complaints.append(message.text))
        tab.page.on("dialog", lambda dialog: complaints.append(dialog))
        tab.page.on("request", lambda request: requested.append(request.url))
        tab.shows("Nothing is waiting")

        wage = posting("wage", 100_00, 100_00, soon(days=-9))
        bank.publish(
            [wage, cheque(MARKUP, attributes=chance(0.9)), cheque("b", minutes=9, account="B")]
        )
        worker.drain()
        expect(tab.page.locator("a.row")).to_have_count(2)  # with no reload
        tab.keys.type("jj")
        expect(tab.press("Enter").page.locator("#heading")).to_contain_text(MARKUP)
        expect(tab.page.locator("svg.chart")).to_be_visible()

        tab.keys.press("Alt+p")
        tab.keys.type("Salary is due, per the branch")
        tab.press("Enter").shows("is waiting for the decision engine")
        worker.drain()
        tab.shows("Your decision to pay EUR 300.00 on account A was applied")
        expect(tab.press("Alt+n").page.locator("#account")).to_have_text("B")
        assert (complaints, tab.errors) == ([], [])

    (final,) = (decision for decision in bank.read("decisions") if decision["revision"] == 2)
    assert (final["item_id"], final["action"], final["officer"]) == (MARKUP, "pay", "officer-1")
    assert final["reasons"][0].endswith("Salary is due, per the branch")
    assert all(address.startswith(url) for address in requested)
    assert "Paid by officer-1" in bank.run("explain", "A", MARKUP).stdout


def test_the_console_takes_the_policys_time_zone(open_tab, bank, folder, tmp_path):
    policy = tmp_path / "tokyo.toml"
    policy.write_text(POLICY + '[calendar]\ntime_zone = "Asia/Tokyo"')
    with running_console(bank, folder, "--policy", policy) as url:
        open_tab(url).go("/today").shows("from midnight in Asia/Tokyo")


def test_with_the_workers_down_pages_say_so_and_a_sent_decision_stays_in_sight(
    open_tab, bank, reviewing_bundle, work, folder
):
    bank.publish([cheque("a")])
    work(bank)
    with running_console(bank, folder) as url:
        tab = open_tab(url)
        tab.shows("Cheque")
        tab.shows("The decision engine is not deciding")
        tab.item("a").decide("return")
        tab.item("a").shows("Your decision to return EUR 300.00 on account A was sent")
        with InlineWorker(bank, reviewing_bundle) as worker:
            worker.drain()
            tab.shows("was applied")
            expect(tab.main).not_to_contain_text("is not deciding")


@pytest.fixture(scope="module")
def own_kafka(kafka, tmp_path_factory):
    """A broker that a test may freeze or stop. The shared one shows that Kafka can be had."""
    with Kafka(tmp_path_factory.mktemp("own-kafka")) as broker:
        yield broker


@pytest.fixture
def fragile_bank(deploy, own_kafka, redis_server, name, work):
    own_kafka.start().thaw()
    bank = deploy(own_kafka.address, redis_server.url, name, partitions=1)
    bank.publish([cheque("first"), cheque("a")])
    work(bank)
    return bank


def connected_tab(open_tab, url):
    """An officer who has sent one decision, so the console has a connection open for the next."""
    tab = open_tab(url)
    tab.shows("2 items waiting")
    return tab.item("first").decide("pay").item("a")


@pytest.mark.heavy
def test_a_decision_sent_to_a_frozen_kafka_and_sent_again_is_said_to_stand(
    open_tab, fragile_bank, own_kafka, reviewing_bundle, folder
):
    with running_console(fragile_bank, folder) as url:
        tab, colleague = connected_tab(open_tab, url), open_tab(url, "officer-2").item("a")
        own_kafka.freeze()
        tab.decide("return", "No salary").shows("may not have arrived")
        colleague.shows("out of date")
        # The officer sends it again before their page has heard of the first.
        tab.page.evaluate("() => { fetch = () => new Promise(() => {}); }")
        own_kafka.thaw()
        with InlineWorker(fragile_bank, reviewing_bundle) as worker:
            worker.until(lambda: "Returned by officer-1" in colleague.text)
        expect(tab.reason).to_have_value("No salary")
        tab.reason.focus()
        assert "not applied" not in tab.press("Enter").text
        tab.shows("Your decision to return EUR 300.00 on account A was applied")


@pytest.mark.heavy
def test_while_kafka_is_down_a_send_is_explained_and_the_console_starts_and_then_recovers(
    open_tab, fragile_bank, own_kafka, folder
):
    with running_console(fragile_bank, folder) as url:
        tab = connected_tab(open_tab, url)
        own_kafka.kill()
        tab.decide("return", "No salary").shows(re.compile("may not have arrived|was not sent"))
        expect(tab.reason).to_have_value("No salary")
    with running_console(fragile_bank, folder) as url:
        tab = open_tab(url).go("/search?q=A")
        tab.shows(re.compile(r"out of date.*It shows what was known on.*EUR 300\.00", re.DOTALL))
        tab.item("a").decide("return").shows("was not sent")
        assert tab.page.request.get(f"{url}/healthz").text() == "out of date\n"
        own_kafka.start()
        expect(tab.main).not_to_contain_text("out of date", use_inner_text=True)
        tab.decide("return").shows("was sent, and is waiting")


def test_a_kafka_topic_made_anew_has_another_identity(bank, kafka):
    before, name = bank.log.identity(), bank.connection.topic("rejects")
    admin = AdminClient({"bootstrap.servers": kafka.address})
    assert bank.log.identity() == before
    admin.delete_topics([name])[name].result()
    until(lambda: name not in admin.list_topics(timeout=60).topics)
    assert KafkaLog(bank.connection).open(create=True).identity() != before
