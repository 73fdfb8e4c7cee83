"""Finds an item's answers by reading its partition from the end, as the API keeps no state."""

import time
from collections.abc import Iterator
from math import inf

from paynopay_contracts.answers import Answer, answer_of, answer_to_item, parse_answer
from paynopay_contracts.decisions import encode_output, parse_decision, parse_reject
from paynopay_contracts.events import REPEAT_WINDOW_DAYS
from paynopay_engine.servers.join import parse_output
from paynopay_engine.servers.log import Log, Message, Topic, partition_of, read_span, stretches_back
from paynopay_engine.worker.answers import uncommitted

Item = tuple[str | None, str | None, int]  # its account, its id and its presentment

_FIRST_STRETCH = 500


def item_of(answer: Answer) -> Item:
    return answer.account_id, answer.item_id, answer.presentment


class Lookup:
    """Each search blocks, and raises LogError, or TimeoutError at the monotonic deadline."""

    def __init__(
        self, log: Log, account_id: str, item_id: str, presentment: int, deadline: float
    ) -> None:
        self._log, self._deadline = log, deadline
        self._item: Item = account_id, item_id, presentment
        self._partition = partition_of(account_id, log.partitions)
        self._sign = b'"account_id":%b,"item_id":%b' % tuple(map(encode_output, self._item[:2]))

    def standing(self) -> Answer | None:
        """Find the item's newest answer, which may not be committed yet."""
        committed, first = self._log.last_committed(self._partition), dict[object, Answer]()
        span = self._log.answers(self._partition) or range(0)
        for message in self._read("answers", uncommitted(span, committed)):
            if self._sign in message[2]:
                answer = parse_output(parse_answer, "answers", self._partition, message)
                if answer.source_offset >= committed.offset and not answer.cause:
                    first.setdefault(answer.subject, answer)
        ours = (one for one in reversed(first.values()) if item_of(one) == self._item)
        since = time.time() - REPEAT_WINDOW_DAYS * 86_400
        return next(ours, None) or next(self._decided(since), None)

    def for_request(self, offset: int) -> Answer | None:
        """Find a committed request's reject, its decision, or else that of the one it repeats."""
        for stretch in stretches_back(self._spans()["rejects"], _FIRST_STRETCH):
            passed = False
            for message in self._read("rejects", stretch):
                reject = parse_output(parse_reject, "rejects", self._partition, message)
                if reject.source_offset == offset:
                    return answer_of(reject)
                passed |= reject.source_offset < offset
            if passed:
                break
        firsts = (one for one in self._decided(-inf) if one.revision == 1)
        return next((one for one in firsts if one.source_offset <= offset), None)

    def _decided(self, since: float) -> Iterator[Answer]:
        """Yield the item's decisions, the newest first, back to about this time of the broker's."""
        for stretch in stretches_back(self._spans()["decisions"], _FIRST_STRETCH):
            found, oldest = [], inf
            for message in self._read("decisions", stretch):
                oldest = min(oldest, message[1])
                if self._sign in message[2]:
                    found.append(
                        parse_output(parse_decision, "decisions", self._partition, message)
                    )
            answers = map(answer_to_item, reversed(found))
            yield from (one for one in answers if item_of(one) == self._item)
            if oldest < since:
                return

    def _spans(self) -> dict[Topic, range]:
        return self._log.spans(self._partition)

    def _read(self, topic: Topic, span: range) -> Iterator[Message]:
        return read_span(self._log, topic, self._partition, span, self._deadline)
