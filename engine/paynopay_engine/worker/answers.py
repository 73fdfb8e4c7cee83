"""The answers topic, to which workers write at once and outside their transactions."""

from collections.abc import Generator
from contextlib import closing
from operator import itemgetter

from paynopay_contracts.answers import Answer, answer_of, parse_answer
from paynopay_contracts.decisions import encode_output
from paynopay_engine.core import BatchResult
from paynopay_engine.servers.join import parse_output
from paynopay_engine.servers.log import Committed, Log, Outgoing
from paynopay_engine.worker.partition import Partition


def answers_in(result: BatchResult) -> list[Outgoing]:
    """Give a batch's answers, in the order of their events."""
    answers: list[Outgoing] = list(zip(result.account_ids, result.answers, strict=True))
    if not (result.rejects or result.dry_runs):
        return answers
    rows = list(zip(result.offsets, answers, strict=True))
    for one in (*filter(None, map(answer_of, result.rejects)), *result.dry_runs):
        rows.append((one.source_offset, (one.account_id or None, encode_output(one))))
    return [answer for _, answer in sorted(rows, key=itemgetter(0))]


def _uncommitted(span: range, committed: Committed) -> range:
    """Give the part of a partition's answers that holds any whose events are not committed."""
    if committed.answers is None:  # so any that are there belong to earlier topics of this name
        return range(span.stop, span.stop)
    # If it is not there, those answers have expired, or the topic was made anew.
    known = span.start <= committed.answers <= span.stop
    return range(committed.answers, span.stop) if known else span


def recall_answers(log: Log, partition: Partition) -> Generator[bool, None, bool]:
    """Give a recovered partition the answers to events that are not committed. The first binds.

    Says whether its place must be committed before it answers, for the next owner to find them.
    """
    number = partition.number
    committed = log.last_committed(number)  # first, so that it lies within the span
    if (span := log.answers(number)) is None:
        return False
    start = _uncommitted(span, committed).start
    is_lost = start != committed.answers
    first, position = dict[object, Answer](), start
    if start < span.stop:
        with closing(log.reader("answers", number, start)) as reader:
            while position < span.stop:
                for message in reader.read(2_000):
                    answer = parse_output(parse_answer, "answers", number, message)
                    if answer.source_offset >= partition.offsets["events"] and not answer.dry_run:
                        first.setdefault(answer.subject, answer)
                    elif not first:
                        start = message[0] + 1
                moved, position = reader.position > position, reader.position
                yield moved
    for answer in first.values():
        partition.answered.setdefault(answer.source_offset, []).append(answer)
    partition.recalled_from, partition.next_answer = start, position
    return is_lost
