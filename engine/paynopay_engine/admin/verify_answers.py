"""Confirm that each answer is the short form of a committed decision or reject."""

import heapq
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from operator import attrgetter

import msgspec

from paynopay_contracts.answers import Answer, answer_of, parse_answer
from paynopay_engine.admin.verify import Finding
from paynopay_engine.servers.join import Join, parse_output
from paynopay_engine.servers.log import Log, read_span

_offset = attrgetter("source_offset")


def verify_answers(log: Log, partition: int, span: range, events: range) -> Iterator[Finding]:
    """Check the answers in a span of their topic, if they are to these committed events."""
    spans = log.spans(partition)
    join = Join(log, partition, {topic: spans[topic].start for topic in ("decisions", "rejects")})
    with closing(join.up_to(events.stop, spans)):
        rows = iter(join)
        row = next(rows, None)
        for offset, answers in groupby(_in_order(log, partition, span), _offset):
            if offset not in events:
                continue
            while row and row.offset < offset:
                row = next(rows, None)
            outputs = [one for _, one in row.outputs] if row and row.offset == offset else []
            committed = {one.subject: one for one in filter(None, map(answer_of, outputs))}
            yield from (Finding(offset, _difference(a, committed.get(a.subject))) for a in answers)


def _in_order(log: Log, partition: int, span: range) -> Iterator[Answer]:
    """Yield all answers but dry runs', by their events' offsets. Only those sent again are held."""

    def those(*, late: bool) -> Iterator[Answer]:
        highest = -1
        for message in read_span(log, "answers", partition, span):
            answer = parse_output(parse_answer, "answers", partition, message)
            highest = max(highest, answer.source_offset)
            if not answer.dry_run and late == (answer.source_offset < highest):
                yield answer

    return heapq.merge(sorted(those(late=True), key=_offset), those(late=False), key=_offset)


def _difference(answer: Answer, committed: Answer | None) -> str | None:
    if answer == committed:
        return None
    item = f"{answer.account_id!r}, item {answer.item_id!r}"
    if committed is None:
        return f"{item}: it was answered with {answer.action}, and nothing was committed"
    was, now = map(msgspec.structs.asdict, (answer, committed))
    name = next(name for name in was if was[name] != now[name])
    return f"{item}: its answer's {name} was {was[name]!r}, and {now[name]!r} was committed"
