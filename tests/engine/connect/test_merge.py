import json
import random
from datetime import UTC, datetime

import pytest

from paynopay_contracts.events import parse_event
from paynopay_engine.connect.entries import Entry, entry_for
from paynopay_engine.connect.mapper import Mapped
from paynopay_engine.connect.merge import Merge
from paynopay_engine.servers.source_progress import Progress
from tests.bank import START, closed, line, posting, request, update

REQUESTS, POSTINGS = PLACES = ("clearing", 0), ("ledger", 0)
DAY = 86_400
NOW = START.timestamp() + 400 * DAY


def entry(place, event, offset=0, written_at=NOW):
    data = line(event)
    mapped = Mapped("mapped", [(parse_event(data), data)])
    made = entry_for(place, offset, mapped, written_at, max(NOW, written_at))
    made.look = 1
    return made


def unread(_):
    return 0


def all_read(_):
    return 1


def merge_of(*entries, places=PLACES):
    merge = Merge(places, 2, 10, NOW)
    for one in entries:
        merge.add(one, NOW)
    return merge


def days(entries):
    times = (parse_event(one.events[0][1]).time for one in entries)
    return [(time - START).days for time in times]


def asked(day, **more):
    return entry(REQUESTS, request("a", 1, 0, day), **more)


def posted(day, **more):
    return entry(POSTINGS, posting("p", -1, 0, day), **more)


def test_unread_messages_hold_the_others_back_however_long_they_take():
    merge = merge_of(asked(1), asked(300), posted(2))
    assert merge.take(9, unread, NOW + 3_600) == []
    assert days(merge.take(9, all_read, NOW + 3_600)) == [1, 2, 300]


def test_a_source_that_is_still_writing_history_holds_them_until_it_is_idle():
    merge = merge_of(asked(1), asked(300), posted(2))
    assert days(merge.take(9, all_read, NOW + 1.9)) == [1, 2]
    assert days(merge.take(9, all_read, NOW + 2)) == [300]


def test_messages_that_give_no_event_do_not_keep_a_source_from_being_idle():
    merge = merge_of(asked(300), posted(2))
    merge.add(Entry(POSTINGS, 9, "filtered"), NOW + 2)
    assert len(merge.take(9, all_read, NOW + 2)) == 3


def test_a_live_request_waits_for_no_source_that_is_up_to_date():
    merge = merge_of(posted(397), asked(400))  # as when Friday's postings come on Monday
    assert days(merge.take(9, all_read, NOW)) == [397, 400]


@pytest.mark.parametrize(("day", "written_at"), [(30_000, NOW), (200, START.timestamp() + DAY)])
def test_an_event_that_is_dated_ahead_does_not_hold_its_partition(day, written_at):
    merge = merge_of(posted(day, written_at=written_at), posted(2), asked(3))
    assert days(merge.take(9, all_read, NOW + 2)) == [day, 2, 3]


def test_within_an_instant_a_request_follows_a_deposit_and_precedes_what_settles_it():
    events = [closed("a"), posting("p", -1, 0), request("a", 1, 0), posting("q", 1, 0), update()]
    places = [(str(number), 0) for number in range(5)]
    merge = merge_of(*map(entry, places, events), places=places)
    assert [one.place[0] for one in merge.take(9, all_read, NOW + 2)] == [*"34201"]


@pytest.mark.parametrize("seed", range(20))
def test_the_order_is_the_same_however_messages_arrive_and_across_restarts(seed):
    rng, places = random.Random(seed), [*PLACES, ("ledger", 1)]
    dated = {at: [day - rng.choice([0, 0, 0, 5]) for day in range(0, 90, 3)] for at in places}
    logs = {
        at: [entry(at, posting("p", -1, 0, day), n) for n, day in enumerate(dated[at])]
        for at in places
    }
    whole = merge_of(*(one for log in logs.values() for one in log), places=places)
    merge, committed, taken = merge_of(places=places), dict.fromkeys(places, 0), []
    read = dict(committed)
    while len(taken) < 90:
        if rng.random() < 0.02:
            merge, read = merge_of(places=places), dict(committed)
        if read[at := rng.choice(places)] < 30:
            merge.add(logs[at][read[at]], NOW)
            read[at] += 1
        ended = {at for at in places if read[at] == 30}
        taken += merge.take(rng.randint(1, 4), lambda at, ended=ended: int(at in ended), NOW + 2)
        committed |= {one.place: one.next_offset for one in taken}
    assert taken == whole.take(90, all_read, NOW + 2)


def test_a_partition_that_is_held_back_is_no_longer_read_once_its_buffer_is_full():
    merge, one = merge_of(), entry(REQUESTS, request("a", 1, 0, datetime.now(UTC).isoformat()))
    held = 0
    while not merge.full(NOW):
        merge.add(one, NOW)
        held += 1
        assert held < 100_000
    assert merge.full(NOW) == {REQUESTS}
    merge.take(held, all_read, NOW + 2)
    assert not merge.full(NOW)


def test_a_trickle_of_old_events_holds_no_live_request_once_its_source_has_been_idle():
    merge = merge_of()
    assert merge.take(9, all_read, NOW + 2) == []
    for one in (posted(300), asked(350), asked(400)):
        merge.add(one, NOW + 3)
    assert days(merge.take(9, all_read, NOW + 3)) == [300]
    merge.add(posted(360), NOW + 4)
    assert days(merge.take(9, all_read, NOW + 4)) == [350, 360, 400]
    assert days(merge_of(posted(300), asked(400)).take(9, all_read, NOW + 1)) == [300]


def test_an_event_waits_for_what_was_written_before_it_and_not_for_a_busy_source_to_pause():
    progress, merge = Progress({REQUESTS: 0, POSTINGS: 0}), merge_of(posted(399), asked(400))
    progress.positions |= {REQUESTS: 1, POSTINGS: 1}
    progress.look({REQUESTS: 1, POSTINGS: 2})
    assert merge.take(9, progress.reached, NOW) == []
    progress.positions[POSTINGS] = 2
    progress.look({REQUESTS: 1, POSTINGS: 50})
    assert days(merge.take(9, progress.reached, NOW)) == [399, 400]


def ago(seconds):
    return datetime.fromtimestamp(NOW - seconds, UTC).isoformat()


def names(entries):
    events = (json.loads(one.events[0][1]) for one in entries)
    return [one.get("posting_id") or one["item_id"] for one in events]


def take_at(merge, seconds):
    """Look at the partitions' ends at this time, and find them all read."""
    merge.note_look(look := 1 + seconds, NOW + seconds)
    return names(merge.take(10_000, lambda _: look, NOW + seconds))


@pytest.mark.parametrize("age", [600, 300 * DAY])  # ahead of its timestamp, or of the others alone
@pytest.mark.parametrize(("ahead", "customers"), [(1, 30), (1, 1_000), (50, 2), (6_000, 30)])
def test_no_rent_overtakes_its_salary_behind_a_posting_that_is_dated_ahead(age, ahead, customers):
    odd = [posting(f"odd{n}", 1, 1, ago(age - 3_600), account="X") for n in range(ahead)]
    salaries = [posting(f"s{n}", 9, 9, ago(age), account=str(n)) for n in range(customers)]
    rents = [request(f"r{n}", 9, 9, ago(age - 60), account=str(n)) for n in range(customers)]
    merge = merge_of(
        *(entry(POSTINGS, one) for one in odd + salaries), *(entry(REQUESTS, one) for one in rents)
    )
    order = take_at(merge, 2)
    assert all(order.index(f"s{n}") < order.index(f"r{n}") for n in range(customers))


def test_a_backdated_posting_brings_no_other_ahead_of_its_request():
    own = [posting("paid", -9, 0, 3, item_id="a"), posting("late", 1, 1, 0, account="B")]
    merge = merge_of(*(entry(POSTINGS, one) for one in own), asked(2))
    assert take_at(merge, 2) == ["a", "paid", "late"]


def test_a_backdated_posting_follows_one_that_was_written_first_to_another_partition():
    first = entry(POSTINGS, posting("first", 1, 1, ago(90)), written_at=NOW - 90)
    second = entry(("ledger", 1), posting("backdated", 1, 2, ago(DAY)), written_at=NOW - 80)
    merge = merge_of(first, second, places=[POSTINGS, ("ledger", 1)])
    assert take_at(merge, 2) == ["first", "backdated"]


def behind(seconds, balance=None, others=()):
    """A request, after a posting that took this long to reach its topic."""
    return merge_of(
        entry(POSTINGS, posting("old", 1, 1, ago(seconds))),
        *others,
        entry(REQUESTS, request("rent", 9, balance, ago(0))),
    )


def test_a_request_with_no_balance_waits_for_a_feed_that_is_behind_it():
    merge = behind(60)
    assert (take_at(merge, 0), take_at(merge, 5)) == (["old"], [])
    for name, age in ("salary", 1), ("later", -1):
        merge.add(entry(POSTINGS, posting(name, 9, 9, ago(age)), written_at=NOW + 6), NOW + 6)
    assert take_at(merge, 6)[:2] == ["salary", "rent"]


def test_it_waits_no_longer_than_is_stated_and_is_then_counted():
    merge = behind(60)
    assert take_at(merge, 9.9) == ["old"]
    merge.note_look(99, NOW + 10)
    (rent,) = merge.take(9, lambda _: 99, NOW + 10)
    assert rent.overdue


def test_it_waits_no_longer_than_the_feed_needs():
    merge = behind(0.5)
    assert (take_at(merge, 0.9), take_at(merge, 1)) == (["old"], ["rent"])


def test_a_posting_that_is_dated_ahead_does_not_hide_the_feeds_delay():
    merge = behind(4, others=[entry(POSTINGS, posting("odd", 1, 1, ago(-3_600), account="X"))])
    assert (take_at(merge, 7.9), take_at(merge, 8)) == (["old", "odd"], ["rent"])


def test_nor_does_a_partition_that_keeps_up():
    places = [*PLACES, prompt := ("ledger", 1)]
    merge = merge_of(
        entry(POSTINGS, posting("old", 1, 1, ago(4))),
        entry(prompt, posting("new", 1, 1, ago(0.01), account="X")),
        entry(REQUESTS, request("rent", 9, None, ago(0))),
        places=places,
    )
    assert (take_at(merge, 7.9), take_at(merge, 8)) == (["old", "new"], ["rent"])


def test_a_posting_that_waits_for_its_accounts_other_one_blocks_no_salary_behind_it():
    places = [*PLACES, prompt := ("ledger", 1)]
    merge = merge_of(
        entry(prompt, posting("x2", 1, 1, ago(20), account="X"), written_at=NOW - 20),
        entry(POSTINGS, posting("x1", 1, 1, ago(24), account="X"), written_at=NOW - 19),
        entry(POSTINGS, posting("salary", 1, 1, ago(23)), written_at=NOW - 19),
        entry(REQUESTS, request("rent", 9, 9, ago(22)), written_at=NOW - 22),
        places=places,
    )
    order = take_at(merge, 2)
    assert order.index("salary") < order.index("rent")


def test_in_a_catch_up_a_posting_that_is_dated_ahead_stays_behind_earlier_requests():
    rent = entry(REQUESTS, request("rent", 9, 9, ago(5 * 3_600)), written_at=NOW - 5 * 3_600)
    debit = entry(POSTINGS, posting("debit", -9, 0, ago(2 * 3_600)), written_at=NOW - 3 * 3_600)
    assert take_at(merge_of(rent, debit), 2) == ["rent", "debit"]


def test_a_request_that_is_dated_by_its_day_alone_follows_what_was_written_before_it():
    noon = NOW - 21 * 3_600
    rent = entry(REQUESTS, request("rent", 9, 9, ago(NOW - noon)), written_at=noon + 7_200)
    salary = entry(POSTINGS, posting("pay", 9, 9, ago(NOW - noon - 3_600)), written_at=noon + 3_600)
    assert take_at(merge_of(rent, salary), 2) == ["pay", "rent"]


def test_a_request_with_its_own_balance_does_not_wait():
    assert take_at(behind(60, balance=5), 0) == ["old", "rent"]


def test_a_feed_that_has_sent_its_batch_holds_no_request():
    batch = entry(POSTINGS, posting("old", 1, 1, ago(DAY)), written_at=NOW - 3_600)
    merge = merge_of(batch, entry(REQUESTS, request("rent", 9, None, ago(0))))
    assert take_at(merge, 0) == ["old", "rent"]


def test_a_slow_backfill_holds_a_live_request_for_the_stated_time_at_most():
    merge, went_at = merge_of(entry(REQUESTS, request("rent", 9, 9, ago(0)))), []
    for second in range(30):
        merge.add(posted(second), NOW + second)
        went_at += [second] * ("rent" in take_at(merge, second))
    assert went_at == [10]
