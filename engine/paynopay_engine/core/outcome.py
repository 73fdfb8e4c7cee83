"""What became of a batch."""

from dataclasses import dataclass, field

from msgspec import Struct

from paynopay_contracts.decisions import Decision, Reject, encode_output, parse_decision
from paynopay_engine.compiled import Table
from paynopay_engine.core.features import Matrix
from paynopay_engine.core.forms import Kind
from paynopay_engine.scoring import Model


class Written(Struct, gc=False):
    """A decision, ready to publish and to count."""

    offset: int
    account_id: str
    message: bytes
    kind: Kind
    value_minor: int  # expected of the action taken; 0 if it was not scored, or is in review

    @classmethod
    def of(cls, decision: Decision) -> "Written":
        values = {"pay": decision.expected_pay_minor, "return": decision.expected_return_minor}
        kind = Kind.of(decision, decision.added_overdraft_minor > 0)
        place = decision.source_offset, decision.account_id
        return cls(*place, encode_output(decision), kind, values.get(decision.action) or 0)


@dataclass(slots=True)
class Outcome:
    """Every entry of a batch is decided, rejected, a repeat or applied."""

    written: list[Written] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    repeats: int = 0
    applied: int = 0
    # The model that scored, and the features and chances of the items that it was asked about.
    scored: list[tuple[Model, Matrix, Table]] = field(default_factory=list)

    @property
    def decisions(self) -> list[Decision]:
        return [parse_decision(one.message) for one in self.written]
