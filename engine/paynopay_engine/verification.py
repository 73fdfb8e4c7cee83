"""Confirm that published decisions are what their own bundles give on the log.

Each is decided again on the state that the published decisions before it left, so one difference
does not spread to the rest of its account.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from heapq import merge
from itertools import chain
from operator import attrgetter

import msgspec

from paynopay_contracts.decisions import (
    Decision,
    Reject,
    encode_output,
    parse_decision,
    parse_reject,
)
from paynopay_engine.core.decider import decide
from paynopay_engine.core.engine import Engine, FindBundle
from paynopay_engine.core.evidence import Evidence
from paynopay_engine.core.reviews import settle
from paynopay_engine.core.steps import Answer, Case, Step
from paynopay_engine.replay import in_batches
from paynopay_engine.stream.log import Log, Topic, read_span
from paynopay_engine.stream.partition import Partition

_PROBABILITY_TOLERANCE = 1.5e-6  # another processor may round the sixth decimal the other way


@dataclass(frozen=True)
class Finding:
    offset: int
    difference: str | None  # None when the decision was reproduced


def _difference(published: Decision, replayed: object) -> str | None:
    if not isinstance(replayed, Decision):
        return "a decision was published, and the replay makes none"
    replayed.source_partition = published.source_partition
    was, now = (msgspec.json.decode(encode_output(one)) for one in (published, replayed))
    if None not in (was["probability"], now["probability"]):
        close = abs(was["probability"] - now["probability"]) <= _PROBABILITY_TOLERANCE
        now["probability"] = was["probability"] if close else now["probability"]
    for fields in (was, now):
        fields |= {f"features.{k}": v for k, v in (fields.pop("features") or {}).items()}
    differing = [key for key in was | now if was.get(key) != now.get(key)]
    said = [f"{key} was {was.get(key)!r}, and replays as {now.get(key)!r}" for key in differing[:3]]
    return (
        f"{published.account_id!r}, item {published.item_id!r}: {'; '.join(said)}" if said else None
    )


def _outputs(log: Log, partition: Partition) -> Iterator[Decision | Reject]:
    spans, number = log.spans(partition.number), partition.number

    def values(topic: Topic) -> Iterator[bytes]:
        span = range(partition.offsets[topic], spans[topic].stop)
        return (data for _, _, data in read_span(log, topic, number, span))

    decisions: Iterator[Decision | Reject] = map(parse_decision, values("decisions"))
    rejects: Iterator[Decision | Reject] = map(parse_reject, values("rejects"))
    return iter(merge(decisions, rejects, key=attrgetter("source_offset")))


def verify_partition(
    log: Log,
    partition: Partition,
    end: int,
    find_bundle: FindBundle,
    wanted: Callable[[Decision], bool],
) -> Iterator[Finding]:
    """From the partition's offsets to `end`. Reads the topics, and writes nothing."""
    events = read_span(log, "events", partition.number, range(partition.offsets["events"], end))
    outputs = _outputs(log, partition)
    ahead = next(outputs, None)
    for messages in in_batches(events):
        published: dict[int, Decision | Reject] = {}
        while ahead and ahead.source_offset <= messages[-1][0]:
            if (
                ahead.source_offset in published
                or ahead.source_offset < partition.offsets["events"]
            ):
                yield Finding(ahead.source_offset, "it was answered more than once")
            else:
                published[ahead.source_offset] = ahead
            ahead = next(outputs, None)
        steps = list(partition.engine.retrace(partition.read(messages)[0], published))
        partition.offsets["events"] = messages[-1][0] + 1
        checked = set()
        for finding in _replay(partition.engine, steps, find_bundle, wanted):
            checked.add(finding.offset)
            yield finding
        for offset, output in published.items():
            if isinstance(output, Decision) and wanted(output) and offset not in checked:
                yield Finding(offset, _difference(output, None))
    # A second run over the same events would have left its outputs after the first run's.
    for output in chain([ahead] if ahead else [], outputs):
        if output.source_offset < end:
            yield Finding(output.source_offset, "it was answered more than once")


def _replay(
    engine: Engine,
    steps: list[tuple[Step, Decision | None]],
    find_bundle: FindBundle,
    wanted: Callable[[Decision], bool],
) -> Iterator[Finding]:
    cases: dict[str, list[Case]] = defaultdict(list)
    for step, decision in steps:
        if isinstance(step, Case) and decision and wanted(decision):
            cases[decision.bundle_id].append(step)
    rows = {case.offset: row for some in cases.values() for row, case in enumerate(some)}
    evidence = {}
    for bundle_id, some in cases.items():
        bundle = find_bundle(bundle_id)
        evidence[bundle_id] = Evidence(some, bundle.model, bundle.tariff.policy.min_history_days)

    for step, decision in steps:
        if isinstance(step, Case) and decision is None:
            yield Finding(
                step.offset,
                f"{step.request.account_id!r}, item {step.request.item_id!r}: it has no decision",
            )
            continue
        if decision and wanted(decision):
            bundle = find_bundle(decision.bundle_id)
            if isinstance(step, Case):
                held = step.account.reserved_minor, step.account.charges
                again = decide(bundle, step, evidence[bundle.id], rows[step.offset], *held)
                yield Finding(step.offset, _difference(decision, again))
            elif isinstance(step, Answer):
                yield Finding(step.entry.offset, _difference(decision, settle(bundle, step)))
        engine.restore(step, decision)
