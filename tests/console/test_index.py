import re
import sqlite3
import threading
from contextlib import closing, nullcontext
from zoneinfo import ZoneInfo

import pytest

from paynopay_engine.console import lookups, projection
from paynopay_engine.console.follower import DAY_SECONDS, Follower
from paynopay_engine.console.index import Index
from paynopay_engine.core import Account
from paynopay_engine.servers import join
from paynopay_engine.servers.log import LogError, partition_of
from paynopay_engine.servers.memory import MemoryTransactionalConsumer
from paynopay_engine.worker.embedded import Embedded
from tests.bank import closed, event, line, posting, request, untidy_events
from tests.console.desk import cheque, soon, words
from tests.engine.core.test_account import FORMAT_2


def content(desk):
    """All but the row numbers, which depend on how the partitions took turns."""
    queries = (
        "SELECT account_id, item_id, presentment, deadline, status FROM items",
        "SELECT account_id, item_id, kind, message, reserved_minor FROM history",
        "SELECT account_id, time, amount_minor FROM postings",
        "SELECT account_id, state FROM accounts",
        "SELECT * FROM closes",
        "SELECT * FROM totals",
    )
    return [sorted(desk.index.db.execute(query), key=repr) for query in queries]


def test_on_an_untidy_feed_the_index_agrees_with_the_worker(desk, monkeypatch):
    monkeypatch.setattr(join, "_CHUNK", 7)
    monkeypatch.setattr(desk.embedded.worker, "_send_clocks", list)
    events, seen_waiting = untidy_events(5, 1_500), set()
    for start in range(0, len(events), 300):
        desk.happen(*events[start : start + 300])
        books = [partition.state for partition in desk.embedded.worker.serving.values()]
        reviews = {(a, key) for b in books for a, keys in b.deadlines.items() for key in keys}
        waiting = """SELECT account_id, presentment || ':' || item_id FROM items
            WHERE status = 'waiting'"""
        assert set(desk.index.db.execute(waiting)) == reviews
        seen_waiting |= reviews
    assert seen_waiting
    accounts = {name: data for b in books for name, data in b.accounts.items()}
    assert desk.index.accounts(accounts) == accounts
    unknown = "SELECT message FROM history WHERE kind = 'decision' AND reserved_minor IS NULL"
    assert [one for (one,) in desk.index.db.execute(unknown) if b'"settled"' not in one] == []
    (counted,) = desk.index.db.execute("SELECT sum(count) FROM totals").fetchone()
    assert counted == len(desk.decisions())


def test_an_index_that_an_earlier_release_wrote_goes_on_with_its_accounts(desk):
    desk.happen(posting("first", 1, 1))
    with desk.index.db:
        desk.index.db.execute("UPDATE accounts SET state = ?", (FORMAT_2,))
    desk.happen(posting("next", 40, 30, 1))
    account = Account.read(desk.index.accounts({"A"})["A"])
    assert account.available_minor == 30
    assert [item.item_id for item in account.open_items()] == ["ouvert-é", "waiting"]


def test_a_days_close_is_the_true_one_of_postings_that_came_out_of_order(desk):
    desk.happen(posting("second", 3_000, 3_000), posting("first", -100, 0))
    assert desk.index.db.execute("SELECT available_minor FROM closes").fetchall() == [(3_000,)]


def test_an_event_that_ends_more_reviews_than_one_read_holds_loses_none(desk, officer, monkeypatch):
    monkeypatch.setattr(join, "_CHUNK", 3)
    monkeypatch.setattr(desk.embedded.worker, "_send_clocks", list)
    asked = [request(str(n), 9, 0, item_type="cheque") for n in range(10)]
    desk.happen(*asked)
    assert len(officer.queue()) == 10
    desk.happen(posting("salary", 500, 500, 5))
    assert officer.queue() == []
    assert len(lookups.latest_postings(desk.index.db, "A")) == 1


def test_a_posting_with_no_presentment_ends_the_review_that_the_engine_ends(desk, officer):
    desk.happen(again := cheque("a") | {"presentment": 2})
    assert len(officer.queue()) == 1
    desk.happen(posting("p", -again["amount_minor"], 0, soon(), item_id="a"))
    assert officer.queue() == []
    assert not any(one.state.reviews for one in desk.embedded.worker.serving.values())


def test_what_the_worker_rejected_or_took_for_a_repeat_does_not_count(desk, officer):
    desk.happen(posting("p", 100_00, 100_00, soon(days=-2)), first := cheque("a"))
    desk.happen(
        first,
        posting("p", -300_00, 9_999_00, soon(), item_id="a"),
        posting("dollars", -300_00, 9_999_00, soon(), item_id="a", currency="USD"),
        posting("fee", -1_00, 99_00, soon(), item_id="a", category="fee"),
        closed("a", soon(days=3)),
        closed("a", soon(), presentment=2),
    )
    assert officer.queue() == ["a"]
    assert "9,999" not in words(officer.item("a"))
    assert "Review the rule cheques 1 EUR 300.00" in words(officer.get("/today"))
    desk.happen(closed("a", soon()), closed("a", soon(), "cancelled"))
    assert "Returned by the bank" in words(officer.item("a"))
    assert "cancelled" not in words(officer.item("a"))


def test_an_event_waits_until_a_worker_has_judged_it(desk, officer):
    desk.happen(cheque("a"))
    desk.send(closed("a", soon()))
    desk.follow()
    assert officer.queue() == ["a"]
    desk.happen()
    assert officer.queue() == []


def test_an_aborted_decision_is_never_shown(desk, officer):
    desk.happen(cheque("a"))
    zombie, (real,) = MemoryTransactionalConsumer(desk.embedded.log), desk.published("decisions")
    zombie.send("decisions", partition_of("A", 2), [("A", real.replace(b'"a"', b'"ghost"'))])
    desk.happen(cheque("b"))
    zombie.reset()
    desk.follow()
    assert officer.queue() == ["a", "b"]


def test_a_crash_in_a_batch_resumes_to_what_a_rebuild_gives(open_desk, monkeypatch):
    desk, events = open_desk(), untidy_events(2, 400)
    desk.happen(*events[:200])
    record, calls = projection.record_decision, iter(range(30))
    with monkeypatch.context() as patch:
        patch.setattr(projection, "record_decision", lambda *a: (next(calls), record(*a)))
        with pytest.raises(StopIteration):
            desk.happen(*events[200:])
    with monkeypatch.context() as patch:
        seen = []
        patch.setattr(projection, "record_decision", lambda *a: (seen.append(a), record(*a)))
        resumed = open_desk(topics=desk.topics)
    assert 0 < len(seen) < len(desk.decisions()) - 30
    assert content(resumed) == content(open_desk("fresh"))


@pytest.mark.parametrize("mishap", ["removed", "damaged", "another version"])
def test_a_lost_index_is_built_again_and_the_users_stay(open_desk, mishap):
    desk = open_desk()
    desk.happen(cheque("a"))
    if mishap == "another version":
        desk.index.db.executescript("DROP TABLE items; PRAGMA user_version = 99")
    desk.index.close()
    if mishap == "removed":
        (desk.folder / "index.sqlite").unlink()
    if mishap == "damaged":
        (desk.folder / "index.sqlite").write_bytes(b"rubbish" * 1_000)
    assert open_desk(topics=desk.topics).browser("viewer-1").queue() == ["a"]


def test_topics_made_anew_are_noticed_while_running(desk, officer, reviewing_bundle):
    desk.happen(cheque("old"))
    desk.embedded = Embedded(reviewing_bundle, partitions=3)
    desk.topics.log, desk.topics.id, desk.seconds_on = desk.embedded.log, "another", 10
    desk.happen(cheque("new"), cheque("newer"))
    assert officer.queue() == ["new", "newer"]


def test_decisions_are_shown_though_the_groups_offsets_have_expired(desk, open_desk):
    desk.happen(cheque("a"))
    desk.embedded.log.offsets.clear()
    assert open_desk("fresh").browser("viewer-1").queue() == ["a"]


def test_funds_that_rest_on_expired_events_are_said_to_be_unknown(desk, open_desk, monkeypatch):
    desk.happen(request("paid", 60_00, 100_00, soon()), cheque("a"))
    log, spans = desk.embedded.log, desk.embedded.log.spans

    def without_the_first_event(partition):
        whole = spans(partition)
        return whole | {"events": whole["events"][1:]}

    monkeypatch.setattr(log, "spans", without_the_first_event)
    page = words(open_desk("fresh").browser("viewer-1").item("a"))
    assert "Reserved for other items not known Left for this item EUR 40.00" in page
    assert "lacks some of this account's events" in page


def test_retention_drops_old_items_but_no_open_review(open_desk):
    desk = open_desk(keep_days=2)
    desk.happen(posting("old", 1, 1, soon(days=-50)), posting("recent", 1, 2, soon()))
    desk.happen(cheque("open"), request("done", 1, 100_00, soon()))
    desk.seconds_on = 3 * DAY_SECONDS
    desk.follow()
    viewer = desk.browser("viewer-1")
    assert (viewer.item("open").status_code, viewer.item("done").status_code) == (200, 404)
    assert lookups.latest_postings(desk.index.db, "A") == []
    desk.happen(closed("open", soon()))
    assert list(desk.index.accounts("A")) == ["A"]
    desk.seconds_on = 37 * DAY_SECONDS
    desk.follow()
    assert not any(content(desk))


def test_a_message_that_cannot_be_read_is_passed_over_and_owned_up_to(desk, officer):
    desk.embedded.drain()
    desk.embedded.log.append("decisions", partition_of("A", 2), line({"format_version": 2}))
    desk.happen(cheque("a"))
    assert officer.queue() == ["a"]
    assert "cannot read are left out: 1" in words(officer.get("/"))


@pytest.mark.parametrize(
    "fault", [LogError("Kafka is down"), sqlite3.OperationalError("disk full")]
)
def test_through_a_fault_pages_say_so_and_nothing_is_sent(desk, officer, monkeypatch, fault):
    stop = threading.Event()

    def fail(_):
        stop.set()
        raise fault

    desk.happen(cheque("a"))
    with monkeypatch.context() as patch:
        patch.setattr(desk.embedded.log, "committed", fail)
        desk.follower.run(stop)
    assert re.search(f"out of date.*no decision can be sent.*{fault}", words(officer.get("/")))
    assert "paynopay_console_up_to_date 0.0" in officer.get("/metrics").text
    assert (officer.decide("a").status_code, desk.answers()) == (503, [])
    desk.happen(cheque("b"))
    assert officer.queue() == ["a", "b"]
    assert "no decision can be sent" not in words(officer.get("/"))


@pytest.mark.parametrize(
    ("change", "starts"),
    [({}, True), ({"folder": "new"}, False), ({"zone": "Asia/Tokyo"}, False)],
)
def test_in_an_outage_a_console_starts_only_on_an_index_of_its_own(desk, change, starts):
    def unreachable():
        raise LogError("cannot reach Kafka")

    desk.happen(cheque("a"))
    desk.topics.open = unreachable
    path = desk.folder.with_name(change.get("folder", "console")) / "index.sqlite"
    with closing(Index(path, ZoneInfo(change.get("zone", "UTC")))) as index:
        follower = Follower(desk.topics, index)
        with pytest.raises(LogError):
            follower.start(rebuild=True)
        with nullcontext() if starts else pytest.raises(LogError):
            follower.start()
    assert lookups.count_open_reviews(desk.index.db) == 1


def test_an_erased_account_leaves_the_index_and_its_files_also_after_a_rebuild(desk, open_desk):
    own = {"account": "forget-me"}
    astray = line(cheque("astray", **own))
    desk.embedded.log.append("events", 1 - partition_of("forget-me", 2), astray)
    desk.happen(posting("p", 5, 5, soon(), **own), cheque("a", **own), cheque("stays"))
    desk.browser("officer-1").decide("a", "return", **own)
    desk.happen(event("erase", soon(), **own))
    for each in (desk, open_desk("rebuilt")):
        stored = b"".join(path.read_bytes() for path in each.folder.iterdir())
        assert (b"forget-me" in stored, b"stays" in stored) == (False, True)
