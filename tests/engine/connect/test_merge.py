import random
from datetime import UTC, datetime

import pytest

from paynopay_contracts.events import parse_event
from paynopay_engine.connect.mapper import Mapped
from paynopay_engine.connect.merge import Entry, Merge, entry_for
from paynopay_engine.stream.source_progress import Progress
from tests.bank import START, closed, line, posting, request, update

REQUESTS, POSTINGS = PLACES = ("clearing", 0), ("ledger", 0)
DAY = 86_400
NOW = START.timestamp() + 400 * DAY


def entry(place, event, offset=0, written_at=NOW):
    data = line(event)
    made = entry_for(place, offset, Mapped("mapped", [(parse_event(data), data)]), written_at, NOW)
    made.look = 1
    return made


def unread(_):
    return 0


def all_read(_):
    return 1


def merge_of(*entries, places=PLACES):
    merge = Merge(places, 2, NOW)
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
    assert days(merge.take(9, unread, NOW + 3_600)) == [1, 2]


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
    assert days(merge.take(9, progress.reached, NOW)) == [399]
    progress.positions[POSTINGS] = 2
    progress.look({REQUESTS: 1, POSTINGS: 50})
    assert days(merge.take(9, progress.reached, NOW)) == [400]
