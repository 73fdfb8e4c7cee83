"""Confirm that published decisions and charges are what their own bundles give on the log.

Each is decided again on the state that the published decisions before it left, so one difference
does not spread to the rest of its account.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from itertools import compress
from operator import attrgetter
from typing import NamedTuple

import msgspec

from paynopay_contracts.charges import Charge
from paynopay_contracts.decisions import Decision, Reject, Trial, encode_output
from paynopay_contracts.events import AccountEvent, Activate, DebitRequest, Erase
from paynopay_engine import VERSION, is_earlier_version
from paynopay_engine.batching import in_batches
from paynopay_engine.core import (
    Engine,
    FindBundle,
    Lineup,
    LogRecord,
    Output,
    PartitionState,
    Published,
    trial_of,
)
from paynopay_engine.servers.join import Join
from paynopay_engine.servers.log import Log
from paynopay_engine.worker.partition import Partition

_PROBABILITY_TOLERANCE = 1.5e-6  # another processor may round the sixth decimal the other way
_NEW_SINCE_0_1 = {"engine_version", "reservation_days", "in_doubt_minor", "decision_id"}
_TWICE = "it was answered more than once"

Made = Decision | Charge  # by a bundle
Wanted = Callable[[Made], bool]


@dataclass(frozen=True)
class Finding:
    offset: int
    difference: str | None  # None when the decision was reproduced
    apart: str | None = None  # why the difference is no failure, if it is none
    of_charge: bool = False


class _Terms(NamedTuple):
    """What a decision says that it was made under."""

    deciding: str | Trial  # a bundle's id, unless there was a trial
    halted: bool


class _Upgrade:
    """What a replay has seen of an earlier version. That left the accounts by its own rules, and a
    replay rebuilds them by ours, so the first decisions after it may have met other accounts."""

    def __init__(self) -> None:
        self._version: str | None = None
        self._accounts: set[str] = set()  # that it may have written
        self._over = False

    def note(self, records: Sequence[LogRecord], published: Published) -> None:
        for record in records:
            for decision in _made(published, record.offset):
                earlier = _earlier_version(decision)
                self._version, self._over = earlier or self._version, not earlier
            if not self._over:
                self._accounts.add(getattr(record.event, "account_id", ""))

    def finding(self, published: Made, replayed: Made | None) -> Finding:
        apart, difference = None, _difference(published, replayed)
        if isinstance(published, Decision) and published.bound_by_answer:
            apart = "bound by an earlier worker's answer"
        elif earlier := _earlier_version(published):
            apart = f"of the earlier version {earlier}"
        elif difference and self._version and published.account_id in self._accounts:
            same_account = replayed and _met_the_same_account(published, replayed)
            apart = None if same_account else f"on accounts as {self._version} left them"
        return Finding(published.source_offset, difference, apart, isinstance(published, Charge))


def _met_the_same_account(published: Made, replayed: Made) -> bool:
    if isinstance(published, Charge) or isinstance(replayed, Charge):
        return True
    was, now = published.feature_values() or {}, replayed.feature_values() or {}
    return (
        published.balance_used_minor == replayed.balance_used_minor
        and published.in_doubt_minor == replayed.in_doubt_minor
        and (published.decided_by == "settled") == (replayed.decided_by == "settled")
        and all(was[name] == now[name] for name in was.keys() & now.keys())
    )


def _earlier_version(decision: Made) -> str | None:
    version = decision.engine_version or "0.1.0"
    return version if version != VERSION and is_earlier_version(version) else None


def _difference(published: Made, replayed: Made | None) -> str | None:
    item = f"{published.account_id!r}, item {published.item_id!r}"
    if replayed is None:
        return (
            f"{item}: a {type(published).__name__.lower()} was published, and the replay makes none"
        )
    was, now = (msgspec.json.decode(encode_output(one)) for one in (published, replayed))
    if None not in (was.get("probability"), now.get("probability")):
        close = abs(was["probability"] - now["probability"]) <= _PROBABILITY_TOLERANCE
        now["probability"] = was["probability"] if close else now["probability"]
    for fields in (was, now):
        fields |= {f"features.{k}": v for k, v in (fields.pop("features", None) or {}).items()}
    passed_over = {"engine_version"} if published.engine_version else _NEW_SINCE_0_1
    was.setdefault("pending_fees", None)  # which is left out where there are none
    differing = [key for key in was if was[key] != now.get(key) and key not in passed_over]
    said = [f"{key} was {was[key]!r}, and replays as {now.get(key)!r}" for key in differing[:3]]
    return f"{item}: {'; '.join(said)}" if said else None


def _subject(output: Output) -> object:
    """Say what an output answers: an event has one answer of its own, and may also end reviews."""
    if isinstance(output, Charge):
        return output.charge_id
    if isinstance(output, Reject) or output.revision == 1:
        return output.source_offset
    return output.source_offset, output.item_id, output.presentment


def verify_partition(
    log: Log,
    partition: Partition,
    end: int,
    find_bundle: FindBundle,
    wanted: Wanted,
) -> Iterator[Finding]:
    """Check the decisions from the partition's offsets to `end`, writing nothing."""
    join, upgrade = Join(log, partition.number, partition.offsets), _Upgrade()

    @cache
    def lineup_of(terms: _Terms) -> Lineup:
        if isinstance(terms.deciding, Trial):
            lineup = Lineup.of(terms.deciding, find_bundle)
        else:
            lineup = Lineup(find_bundle(terms.deciding))
        return lineup.under_halt if terms.halted else lineup

    with closing(join.up_to(end, log.spans(partition.number))):
        for rows in in_batches(join):
            messages, start = [row.event for row in rows if row.event], partition.offsets["events"]
            stop = partition.offsets["events"] = messages[-1][0] + 1 if messages else start
            published, answered = defaultdict[int, list[Output]](list), set()
            for output in (output for row in rows for _, output in row.outputs):
                if _subject(output) in answered or not start <= output.source_offset < stop:
                    yield Finding(output.source_offset, _TWICE)
                else:
                    answered.add(_subject(output))
                    published[output.source_offset].append(output)
            records, checked = partition.read(messages)[0], set()
            upgrade.note(records, published)
            yield from _by_retired_bundles(partition.state, records, published, wanted)
            for terms, some in _by_terms(records, published, wanted):
                lineup = lineup_of(terms) if terms else None
                for finding in _replay(partition.engine, some, published, lineup, wanted, upgrade):
                    checked.add(finding.offset)
                    yield finding
            for offset in sorted(published.keys() - checked):
                unmade = filter(wanted, _made(published, offset))
                yield from (upgrade.finding(one, None) for one in unmade)
        # A second run over the same events would have left its outputs after the first run's.
        for row in join.rest():
            yield from (Finding(row.offset, _TWICE) for _ in row.outputs if row.offset < end)


def _made(published: Published, offset: int) -> list[Made]:
    return [one for one in published.get(offset, ()) if not isinstance(one, Reject)]


def _is_rejected(published: Published, offset: int) -> bool:
    return Reject in map(type, published.get(offset, ()))


def _by_retired_bundles(
    state: PartitionState, records: Sequence[LogRecord], published: Published, wanted: Wanted
) -> Iterator[Finding]:
    """Find the decisions that name another bundle than the one last activated before them."""
    live = state.releases.activations[-1] if state.releases.activations else None
    for record in records:
        for one in filter(wanted, _made(published, record.offset)) if live else ():
            assert live
            trial = trial_of(live)
            live_id = trial.bundle_id_of(one.account_id) if trial else live.bundle_id
            if live_id != one.bundle_id:
                item = f"{one.account_id!r}, item {one.item_id!r}"
                wrong = f"{item}: bundle {one.bundle_id} decided it, while {live_id} was live"
                yield Finding(record.offset, wrong)
        if isinstance(record.event, Activate) and not _is_rejected(published, record.offset):
            live = record.event


def _by_terms(
    records: list[LogRecord], published: Published, wanted: Wanted
) -> Iterator[tuple[_Terms | None, list[LogRecord]]]:
    """Cut the records into stretches whose decisions all have the same terms, or are unwanted."""
    start, before = 0, None
    for at, record in enumerate(records):
        if made := _made(published, record.offset):
            terms = _terms_of(made) if any(map(wanted, made)) else None
            if terms != before:
                yield before, records[start:at]
                start, before = at, terms
    yield before, records[start:]


def _terms_of(made: list[Made]) -> _Terms:
    """A charge names only its bundle, and no halt bears on it."""
    for one in made:
        if isinstance(one, Decision):
            return _Terms(one.trial or one.bundle_id, bool(one.halted))
    return _Terms(made[0].bundle_id, False)


def _replay(
    engine: Engine,
    records: Sequence[LogRecord],
    published: Published,
    lineup: Lineup | None,
    wanted: Wanted,
    upgrade: _Upgrade,
) -> Iterator[Finding]:
    """Decide the records on a copy of their accounts, then move on as was published."""
    decisions = [one for record in records for one in _made(published, record.offset)]
    if lineup and decisions:
        again = _decide_again(engine.state, records, published, lineup)
        findings = [upgrade.finding(one, again.get(_subject(one))) for one in decisions]
        # After a difference the copy is astray, so each half is taken on its own.
        astray = len(again) != len(decisions) or any(one.difference for one in findings)
        if astray and len(records) > 1:
            for half in (records[: len(records) // 2], records[len(records) // 2 :]):
                yield from _replay(engine, half, published, lineup, wanted, upgrade)
            return
        yield from compress(findings, map(wanted, decisions))
    for record, lacking in engine.replay_loosely(records, published):
        event = record.event
        assert isinstance(event, AccountEvent)
        what = f"{event.account_id!r}: a pending fee ended, and has no charge"
        if lacking == "decision" and isinstance(event, DebitRequest):
            what = f"{event.account_id!r}, item {event.item_id!r}: it has no decision"
        yield Finding(record.offset, what)


def _decide_again(
    state: PartitionState, records: Sequence[LogRecord], published: Published, lineup: Lineup
) -> dict[object, Made]:
    accepted: list[LogRecord] = []
    for record in records:
        rejected = _is_rejected(published, record.offset)
        if isinstance(record.event, AccountEvent | Erase) and not rejected:
            accepted.append(record)
        else:  # it may still have ended reviews and pending fees
            accepted += (
                record.ending_fees(one.account_id, one.time)
                if isinstance(one, Charge)
                else record.ending_review(one)
                for one in sorted(_made(published, record.offset), key=attrgetter("time"))
            )
    copy = state.copy_of({getattr(record.event, "account_id", "") for record in accepted})
    engine = Engine(copy, lineup.champion, lambda _: lineup.champion)
    engine.lineup = lineup
    outcome = engine.process(accepted, replaying=True)
    made: list[Made] = [*outcome.decisions, *outcome.charges]
    return {_subject(one): one for one in made}
