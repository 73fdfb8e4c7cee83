import pytest
from msgspec.structs import replace

from paynopay_contracts.decisions import encode_output
from paynopay_engine.servers import join as join_module
from paynopay_engine.servers import log as log_module
from paynopay_engine.servers.join import Join, UnreadableOutputError
from paynopay_engine.servers.log import LogError
from paynopay_engine.servers.memory import MemoryLog, MemoryTransactionalConsumer
from tests.bank import request, run

ANSWERS = run([request("a", 5, 9), request("a", 6, 9)])
OUTPUTS = {"decisions": ANSWERS.decisions[0], "rejects": ANSWERS.rejects[0]}


@pytest.fixture(autouse=True, params=[1, 3, 2_000])
def _chunk(request, monkeypatch):
    monkeypatch.setattr(join_module, "_CHUNK", request.param)


def answer(topic, source_offset):
    return encode_output(replace(OUTPUTS[topic], source_offset=source_offset))


def log_of(events, **answered):
    log = MemoryLog(1)
    for number in range(events):
        log.append("events", 0, b"%d" % number)
    for topic, offsets in answered.items():
        for offset in offsets:
            log.append(topic, 0, answer(topic, offset))
    return log


def join_of(log, end=None, **starts):
    spans = log.spans(0)
    end = spans["events"].stop if end is None else end
    return Join(log, 0, dict.fromkeys(spans, 0) | starts).up_to(end, spans)


def brief(rows):
    """Each row as its offset, whether it has its event, and the initials of its outputs."""
    return [
        (row.offset, bool(row.event), "".join(type(one).__name__[0] for _, one in row.outputs))
        for row in rows
    ]


def test_each_event_comes_once_with_all_its_outputs_however_many():
    log = log_of(4, decisions=[0, *[2] * 7], rejects=[2, 3])
    assert brief(join_of(log)) == [
        (0, True, "D"),
        (1, True, ""),
        (2, True, "DDDDDDDR"),
        (3, True, "R"),
    ]


def test_outputs_whose_events_have_expired_come_without_them():
    log = log_of(3, decisions=[0, 2], rejects=[1])
    rows = join_of(log, events=2)
    assert brief(rows) == [(0, False, "D"), (1, False, "R"), (2, True, "D")]


def test_a_second_run_over_the_same_events_loses_no_output():
    log = log_of(9, decisions=[*range(9), *range(9)])
    join = join_of(log, end=5)
    rows = list(join)
    assert brief(rows) == [(offset, True, "D") for offset in range(5)]
    later = [row.offset for row in join.rest() for _ in row.outputs]
    assert sorted(later) == sorted([*range(5, 9), *range(9)])


@pytest.mark.parametrize("end", range(6))
def test_a_join_that_resumes_from_the_offsets_repeats_nothing_and_skips_nothing(end):
    log = log_of(6, decisions=[0, 1, 1, 4, 5], rejects=[1, 3])
    first = join_of(log, end)
    before = brief(first)
    assert (len(before), first.published_before > end) == (end, True)
    assert before + brief(join_of(log, **first.offsets)) == brief(join_of(log))


def test_an_open_transaction_holds_back_the_events_that_it_may_answer(monkeypatch):
    log = log_of(3, decisions=[0, 1])
    writer = MemoryTransactionalConsumer(log)
    writer.send("decisions", 0, [("A", answer("decisions", 1))])
    join, rows = join_of(log), []
    while join.read():
        rows += join.take()
    assert (brief(rows), join.done) == ([(0, True, "D")], False)
    monkeypatch.setattr(log_module, "_PATIENCE_SECONDS", 0.01)
    with pytest.raises(LogError, match="a transaction was left open"):
        list(join)
    writer.commit()
    assert brief(join) == [(1, True, "DD"), (2, True, "")]


@pytest.mark.parametrize("foreign", [b"{}", b"rubbish", b'{"account_id": "\xff"}'])
def test_an_output_that_is_not_ours_stops_the_join_unless_it_is_asked_to_go_on(foreign):
    log, errors = log_of(2, decisions=[0]), []
    log.append("decisions", 0, foreign)
    log.append("decisions", 0, answer("decisions", 1))
    with pytest.raises(UnreadableOutputError, match="partition 0: offset 1 of the decisions topic"):
        list(join_of(log))
    join, rows = join_of(log), []
    while join.read(errors.append):
        rows += join.take()
    assert (brief(rows), len(errors)) == ([(0, True, "D"), (1, True, "D")], 1)
