"""Where a shadow's decisions differ from the live ones. It says nothing of which was right."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from paynopay_contracts.decisions import Decision, parse_decision, total_minor
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.outputs import whole_folder
from paynopay_engine.servers.join import parse_output
from paynopay_engine.servers.log import Log, read_span
from paynopay_engine.terminal import progress
from paynopay_engine.worker.shadow import first_decision_from
from paynopay_training.items.erasures import erasures_in_topic
from paynopay_training.reports.page import REPORT_FILE, render_page
from paynopay_training.reports.spreadsheet import write_csv

_DISAGREEMENTS_FILE = "disagreements.csv"
_ITEM = ("time", "account_id", "item_id", "presentment", "item_type", "currency", "amount_minor")
_VERDICT = ("action", "decided_by", "probability", "balance_used_minor", "total_fees_minor")


@dataclass
class Comparison:
    items: int = 0
    agreed: int = 0
    close_calls: int = 0  # the items that either side did not simply pay from funds
    close_calls_agreed: int = 0
    shadow_only: int = 0
    live_bundles: set[str] = field(default_factory=set)
    shadow_bundles: set[str] = field(default_factory=set)
    actions: Counter[str] = field(default_factory=Counter)  # by "live/shadow"
    differences: Counter[tuple[str, str, str, str]] = field(default_factory=Counter)
    # By currency and side: the overdraft that was paid into, and the fees, pending ones too.
    money: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    def add(self, live: Decision, shadow: Decision) -> bool:
        agree = live.action == shadow.action
        self.items += 1
        self.agreed += agree
        if {live.decided_by, shadow.decided_by} - {"funds", "settled"}:
            self.close_calls += 1
            self.close_calls_agreed += agree
        self.live_bundles.add(live.bundle_id)
        self.shadow_bundles.add(shadow.bundle_id)
        self.actions[f"{live.action}/{shadow.action}"] += 1
        if not agree:
            self.differences[live.action, live.decided_by, shadow.action, shadow.decided_by] += 1
        for side, decision in (("live", live), ("shadow", shadow)):
            paid = decision.added_overdraft_minor if decision.action == "pay" else 0
            self.money[live.currency][f"{side}_overdraft_minor"] += paid
            quoted_minor = decision.total_fees_minor + total_minor(decision.pending_fees or ())
            self.money[live.currency][f"{side}_fees_minor"] += quoted_minor
        return agree


def _first_decisions(log: Log, partition: int, start: int = 0) -> Iterator[Decision]:
    span = log.span("decisions", partition)
    messages = read_span(log, "decisions", partition, range(max(start, span.start), span.stop))
    decisions = (parse_output(parse_decision, "decisions", partition, one) for one in messages)
    return (decision for decision in decisions if decision.revision == 1)


def _disagreements(live: Log, shadow: Log, found: Comparison) -> Iterator[list[object]]:
    with progress("Comparing", shadow.partitions) as report:
        for partition in range(shadow.partitions):
            lives, theirs = None, None
            erasures = erasures_in_topic(live, partition, live.span("events", partition))
            for ours in _first_decisions(shadow, partition):
                if erasures.covers(ours.account_id, ours.source_offset):
                    continue
                if lives is None:
                    start = first_decision_from(live, partition, ours.source_offset)
                    theirs = next(lives := _first_decisions(live, partition, start), None)
                while theirs and theirs.source_offset < ours.source_offset:
                    theirs = next(lives, None)
                if theirs is None or theirs.source_offset > ours.source_offset:
                    found.shadow_only += 1
                elif not theirs.halted and not found.add(theirs, ours):
                    verdicts = [getattr(side, name) for side in (theirs, ours) for name in _VERDICT]
                    yield [*(getattr(ours, name) for name in _ITEM), *verdicts]
            report(partition + 1)


def write_shadow_report(live: Log, shadow: Log, *, output: Path) -> Comparison:
    found = Comparison()
    with whole_folder(output, marker=_DISAGREEMENTS_FILE) as folder:
        header = [*_ITEM, *(f"{side}_{name}" for side in ("live", "shadow") for name in _VERDICT)]
        write_csv(folder / _DISAGREEMENTS_FILE, header, _disagreements(live, shadow, found))
        if not found.items:
            raise PaynopayError("no item has both a live and a shadow decision yet")
        summary = {key: value for key, value in vars(found).items() if key != "differences"}
        summary["agreement"] = found.agreed / found.items
        text = msgspec.json.format(msgspec.json.encode(summary, order="deterministic"))
        (folder / "summary.json").write_bytes(text + b"\n")
        (folder / REPORT_FILE).write_bytes(render_page("shadow.html", found=found).encode())
    return found
