"""What became of a batch."""

from dataclasses import dataclass, field

from paynopay_contracts.decisions import Decision, Reject, encode_output, parse_decision
from paynopay_engine.compiled import Table
from paynopay_engine.core.features import Matrix
from paynopay_engine.core.forms import Kind
from paynopay_engine.scoring import Model


@dataclass(slots=True)
class Outcome:
    """Every entry of a batch is decided, rejected, a repeat or applied."""

    # These have a place for each decision. A partition's are together, in the order of its log.
    partitions: list[int] = field(default_factory=list)
    offsets: list[int] = field(default_factory=list)
    account_ids: list[str] = field(default_factory=list)
    messages: list[bytes] = field(default_factory=list)
    kinds: list[Kind] = field(default_factory=list)
    values_minor: list[int] = field(default_factory=list)  # expected of the action taken, or 0

    rejects: list[Reject] = field(default_factory=list)
    events: int = 0
    repeats: int = 0
    # The model that scored, and the features and chances of the items that it was asked about.
    scored: list[tuple[Model, Matrix, Table]] = field(default_factory=list)

    @property
    def applied(self) -> int:
        return self.events - len(self.offsets) - len(self.rejects) - self.repeats

    @property
    def decisions(self) -> list[Decision]:
        return list(map(parse_decision, self.messages))

    def insert(self, place: int, decision: Decision) -> None:
        values = {"pay": decision.expected_pay_minor, "return": decision.expected_return_minor}
        self.partitions.insert(place, decision.source_partition)
        self.offsets.insert(place, decision.source_offset)
        self.account_ids.insert(place, decision.account_id)
        self.messages.insert(place, encode_output(decision))
        self.kinds.insert(place, Kind.of(decision, decision.added_overdraft_minor > 0))
        self.values_minor.insert(place, values.get(decision.action) or 0)
