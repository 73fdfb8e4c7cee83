"""Compares what workers left in Kafka and Redis with one undisturbed pass over the same events."""

import json
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import chain
from math import inf
from operator import attrgetter

from ops.soak.callers import Call
from paynopay_contracts.answers import Answer, answer_of, parse_answer
from paynopay_contracts.charges import Charge, parse_charge
from paynopay_contracts.decisions import (
    Decision,
    encode_output,
    parse_decision,
    parse_reject,
)
from paynopay_contracts.events import Activate, Clock, Imported, Started
from paynopay_contracts.halts import Halt, parse_halts_message
from paynopay_engine.batching import in_batches
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.core import (
    BatchResult,
    Bundle,
    Engine,
    LogRecord,
    Output,
    PartitionState,
    as_halted,
    read_records,
)
from paynopay_engine.servers.bundles import LoggedBundles
from paynopay_engine.servers.log import Log, messages_of, partition_of, read_span, settled_offset
from paynopay_engine.servers.store import Store

Print = tuple[str | int, bytes]  # which output it is, and a hash of all its bytes
_BATCH = 5_000
_HALT_SECONDS = 2
_AUDITED = "decisions", "charges", "fees", "rejects", "answers", "accounts", "halts"
_OUR_OWN = Clock | Started  # what workers write to the events topic


@dataclass
class Tally:
    expected: int = 0
    lost: int = 0
    doubled: int = 0
    different: int = 0  # altered, out of order, or not expected at all

    @property
    def wrong(self) -> int:
        return self.lost + self.doubled + self.different

    def compare(self, expected: list[Print], found: Iterable[Print]) -> None:
        wanted = {key: (rank, digest) for rank, (key, digest) in enumerate(expected)}
        seen, last = set(), -1
        for key, digest in found:
            if key in seen:
                self.doubled += 1
                continue
            seen.add(key)
            rank, wanted_digest = wanted.get(key, (last, None))
            self.different += digest != wanted_digest or rank < last
            last = rank
        self.expected += len(expected)
        self.lost += len(wanted.keys() - seen)


@dataclass
class Audit:
    events: int = 0  # the bank's
    answered_again: int = 0
    slowest_call_seconds: float = 0  # from a caller's first try, through any fault
    slowest_after_seconds: float = 0  # from the workers' catching up
    decided_by: Counter[str] = field(default_factory=Counter)
    bundle_ids: set[str] = field(default_factory=set)
    by_challengers: int = 0
    tallies: dict[str, Tally] = field(default_factory=lambda: {name: Tally() for name in _AUDITED})

    @property
    def wrong(self) -> int:
        return sum(tally.wrong for tally in self.tallies.values())


def audit(log: Log, store: Store, bundle: Bundle, moved_from: Log | None = None) -> Audit:
    """Audit a log that workers have drained, and that they have since left cleanly.

    The reference is the events topic as it stands, since workers may write events too. After a
    move it is a deployment that never moved: one that had these partitions from the start, and
    took the events of `moved_from` itself. It sees nothing that the export or the import wrote.
    A halt has no place among the events, so it is told which of them were answered during one.
    """
    result, registry = Audit(), LoggedBundles(moved_from or log, BundleRegistry(None, bundle))
    later = LoggedBundles(log, BundleRegistry(None))

    def find_bundle(bundle_id: str) -> Bundle:
        return later(bundle_id) if moved_from and later.holds(bundle_id) else registry(bundle_id)

    references = [Engine(PartitionState(n), bundle, find_bundle) for n in range(log.partitions)]
    if moved_from:
        _take_history(moved_from, references)
    for number, reference in enumerate(references):
        spans = log.spans(number)
        decisions: list[Print] = []
        charges: list[Print] = []
        rejects: list[Print] = []
        answers: list[Print] = []
        halts = _halts_answered(log, number)
        _check_halts_in_time(log, number, result.tallies["halts"])
        for records in _taken(log, number):
            outcome = BatchResult()
            for some in as_halted(reference, records, halts):
                outcome.add(reference.process(some))
            made = outcome.decisions
            result.bundle_ids.update(one.bundle_id for one in made)
            result.by_challengers += sum(one.arm == "challenger" for one in made)
            result.events += sum(not isinstance(record.event, _OUR_OWN) for record in records)
            result.decided_by.update(kind.decided_by for kind in outcome.labels)
            decisions += map(_print, made, outcome.messages)
            charges += (_print(c, encode_output(c)) for c in outcome.charges)
            rejects += (_print(r, encode_output(r)) for r in outcome.rejects)
            answers += map(_answer_print, _answers_to(outcome))
        _compare_answers(log, number, answers, halts, result)
        found = (data for _, _, data in read_span(log, "decisions", number, spans["decisions"]))
        result.tallies["decisions"].compare(
            decisions, (_print(parse_decision(d), d) for d in found)
        )
        found = (data for _, _, data in read_span(log, "charges", number, spans["charges"]))
        result.tallies["charges"].compare(charges, (_print(parse_charge(d), d) for d in found))
        found = (data for _, _, data in read_span(log, "rejects", number, spans["rejects"]))
        result.tallies["rejects"].compare(rejects, (_print(parse_reject(d), d) for d in found))
        _compare_accounts(reference.state, store, result.tallies["accounts"])
    _count_fees(list(filter(None, (moved_from, log))), references, result.tallies["fees"])
    return result


def _first_answers(log: Log, number: int) -> Iterator[tuple[float, Answer]]:
    """Yield the first answer to each event that has a decision or is a dry run, with its time."""
    seen = set[int]()
    for _, at, data in read_span(log, "answers", number, log.answers(number) or range(0)):
        if (answer := parse_answer(data)).action != "reject" and answer.source_offset not in seen:
            seen.add(answer.source_offset)
            yield at, answer


def _halts_answered(log: Log, number: int) -> dict[int, bool]:
    return {one.source_offset: True for _, one in _first_answers(log, number) if one.halted}


def _check_halts_in_time(log: Log, number: int, tally: Tally) -> None:
    """An event that came two seconds after a halt or a resume, and before the next, obeys it."""
    switches = [
        (at, isinstance(parse_halts_message(data), Halt))
        for _, at, data in read_span(log, "halts", 0, log.span("halts", 0))
    ]
    times, states = zip((-inf, False), *switches, strict=True)
    events = read_span(log, "events", number, log.span("events", number))
    came_at = {offset: at for offset, at, _ in events}
    for answered_at, answer in _first_answers(log, number):
        last = bisect_right(times, answered_at) - 1
        if came_at[answer.source_offset] > times[last] + _HALT_SECONDS:
            tally.expected += 1
            tally.different += bool(answer.halted) != states[last]


def _count_fees(logs: list[Log], references: list[Engine], tally: Tally) -> None:
    """Each fee that a published decision left pending has one published end, or is still held."""
    quoted, ended = set[tuple[str, str]](), Counter[tuple[str, str]]()
    for log in logs:
        for _, (_, _, data) in messages_of(log, "decisions"):
            if b'"pending_fees"' in data and (decision := parse_decision(data)).pending_fees:
                quoted.update((decision.decision_id, fee.id) for fee in decision.pending_fees or ())
        for _, (_, _, data) in messages_of(log, "charges"):
            charge = parse_charge(data)
            ended.update((charge.decision_id, fee.id) for fee in charge.fees)
    for pending in chain.from_iterable(one.state.pending.values() for one in references):
        for quote in chain.from_iterable(pending.quotes.values()):
            ended.update((quote.decision_id, fee.id) for fee in quote.fees)
    tally.expected, tally.lost = len(quoted), len(quoted - ended.keys())
    tally.doubled, tally.different = ended.total() - len(ended), len(ended.keys() - quoted)


def audit_calls(log: Log, calls: Sequence[Call], result: Audit) -> None:
    """Each caller must hold its item's first committed decision, marked if it knew of it before."""
    committed, tally = {}, result.tallies.setdefault("callers", Tally())
    for _, (_, _, data) in messages_of(log, "decisions"):
        if b'"account_id":"caller-' in data and (decision := parse_decision(data)).revision == 1:
            committed[decision.item_id] = encode_output(answer_of(decision))
    for call in calls:
        tally.expected += 1
        if not (call.reply and call.ended):
            tally.lost += 1
            continue
        is_right = call.reply.body.strip() == committed.get(json.loads(call.request)["item_id"])
        tally.different += not is_right or (call.is_again and not call.reply.is_repeat)
        result.slowest_call_seconds = max(result.slowest_call_seconds, call.ended - call.began)


def _taken(log: Log, number: int) -> Iterator[list[LogRecord]]:
    """Yield a partition's events in batches, but for a worker's own that still wait for one."""
    end = settled_offset(log, number) or 0
    for batch in in_batches(read_span(log, "events", number, log.spans(number)["events"]), _BATCH):
        yield [
            record
            for record in read_records(batch)
            if not isinstance(record.event, Imported)
            and (record.offset < end or not isinstance(record.event, _OUR_OWN))
        ]


def _take_history(log: Log, references: list[Engine]) -> None:
    for number in range(log.partitions):
        halts = _halts_answered(log, number)
        for records in _taken(log, number):
            by_home = defaultdict[int, list[LogRecord]](list)
            for record in records:
                if account_id := getattr(record.event, "account_id", None):
                    by_home[partition_of(account_id, len(references))].append(record)
                elif isinstance(record.event, Activate):  # a move multiplies the partitions
                    for home in range(number, len(references), log.partitions):
                        by_home[home].append(record)
            for home, own in by_home.items():
                for some in as_halted(references[home], own, halts):
                    references[home].process(some)


def _print(output: Output, data: bytes) -> Print:
    if isinstance(output, Charge):
        return output.charge_id, sha256(data).digest()
    key = output.decision_id if isinstance(output, Decision) else output.source_offset
    return key, sha256(data).digest()


def _answers_to(outcome: BatchResult) -> list[Answer]:
    """Shorten the decisions themselves, so that an answer which differs from its own shows."""
    answers = chain(map(answer_of, outcome.decisions), map(answer_of, outcome.rejects))
    return sorted([*filter(None, answers), *outcome.dry_runs], key=attrgetter("source_offset"))


def _answer_print(answer: Answer) -> Print:
    return repr(answer.subject), sha256(encode_output(answer)).digest()


def _compare_answers(
    log: Log, number: int, expected: list[Print], halts: dict[int, bool], result: Audit
) -> None:
    """An answer may come again, but only as it came first. A dry run's binds nobody."""
    messages = read_span(log, "answers", number, log.answers(number) or range(0))
    answers = (parse_answer(data) for *_, data in messages)
    found = [
        _answer_print(one)
        for one in answers
        if not one.dry_run or bool(one.halted) == (one.source_offset in halts)
    ]
    distinct = dict.fromkeys(found)
    result.answered_again += len(found) - len(distinct)
    result.tallies["answers"].compare(expected, distinct)


def _compare_accounts(state: PartitionState, store: Store, tally: Tally) -> None:
    number = state.partition
    tally.expected += len(state.accounts)
    checkpoint = store.checkpoint(number)
    if checkpoint is None:
        tally.lost += len(state.accounts)
        return
    stored = store.read({number: (checkpoint.offsets["events"], list(state.accounts))})[number]
    for account, data in zip(state.stored(state.accounts).values(), stored, strict=True):
        tally.lost += data is None
        tally.different += data is not None and data != account
    tally.different += checkpoint.exposure != state.exposure
    tally.different += checkpoint.deadlines != state.deadlines
    tally.different += checkpoint.fee_deadlines != state.fee_deadlines
