"""The answers topic, to which workers write at once and outside their transactions."""

from collections import defaultdict
from collections.abc import Generator, Iterable
from contextlib import closing
from operator import itemgetter

from paynopay_contracts.answers import Answer, answer_of, parse_answer
from paynopay_contracts.decisions import encode_output
from paynopay_engine.core import BatchResult
from paynopay_engine.stream.join import parse_output
from paynopay_engine.stream.log import Committed, Log, Outgoing
from paynopay_engine.stream.partition import Partition
from paynopay_engine.stream.transaction import by_partition


def answers_in(result: BatchResult) -> Iterable[tuple[int, list[Outgoing]]]:
    """Give a batch's answers by partition, in the order of their events."""
    if not result.rejects:
        return by_partition(result, result.answers)
    rows = list(
        zip(result.partitions, result.offsets, result.account_ids, result.answers, strict=True)
    )
    for one in filter(None, map(answer_of, result.rejects)):
        rows.append(
            (one.source_partition, one.source_offset, one.account_id or "", encode_output(one))
        )
    answers = defaultdict[int, list[Outgoing]](list)
    for number, _, account_id, answer in sorted(rows, key=itemgetter(1)):
        answers[number].append((account_id or None, answer))
    return answers.items()


def uncommitted(span: range, committed: Committed) -> range:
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
    start = uncommitted(span, committed).start
    is_lost = start != committed.answers
    first, position = dict[object, Answer](), start
    if start < span.stop:
        with closing(log.reader("answers", number, start)) as reader:
            while position < span.stop:
                for message in reader.read(2_000):
                    answer = parse_output(parse_answer, "answers", number, message)
                    if answer.source_offset >= partition.offsets["events"]:
                        first.setdefault(answer.subject, answer)
                    elif not first:
                        start = message[0] + 1
                moved, position = reader.position > position, reader.position
                yield moved
    for answer in first.values():
        partition.answered.setdefault(answer.source_offset, []).append(answer)
    partition.recalled_from, partition.next_answer = start, position
    return is_lost
