"""What became of a batch."""

from dataclasses import dataclass, field, fields
from operator import attrgetter

from paynopay_contracts.answers import answer_to_item
from paynopay_contracts.decisions import Decision, Reject, encode_output, parse_decision
from paynopay_engine.core.decisions.batch import DecisionBatch
from paynopay_engine.core.decisions.templates import Labels
from paynopay_engine.features.catalogue import Matrix
from paynopay_engine.layouts import Floats
from paynopay_engine.model.scoring import Model

_COLUMNS = (
    "partitions",
    "offsets",
    "account_ids",
    "messages",
    "answers",
    "labels",
    "values_minor",
    "fees_minor",
)


@dataclass(slots=True)
class BatchResult:
    """Every record of a batch is decided, rejected, a repeat or applied."""

    # These have a place for each decision. A partition's are together, in the order of its log.
    partitions: list[int] = field(default_factory=list)
    offsets: list[int] = field(default_factory=list)
    account_ids: list[str] = field(default_factory=list)
    messages: list[bytes] = field(default_factory=list)
    answers: list[bytes] = field(default_factory=list)
    labels: list[Labels] = field(default_factory=list)
    values_minor: list[int] = field(default_factory=list)  # expected of the action taken, or 0
    fees_minor: list[int] = field(default_factory=list)  # with tax

    rejects: list[Reject] = field(default_factory=list)
    events: int = 0
    repeats: int = 0
    overdue: int = 0  # decisions on reviews that some other event found past their deadline
    lapsed: int = 0  # reservations
    bound: int = 0  # outputs that an earlier worker's answer overruled
    # The model that scored, and the features and probabilities of the items that it scored.
    scored: list[tuple[Model, Matrix, Floats]] = field(default_factory=list)

    @property
    def decided(self) -> int:
        return len(self.offsets) - self.overdue

    @property
    def applied(self) -> int:
        return self.events - self.decided - len(self.rejects) - self.repeats

    @property
    def decisions(self) -> list[Decision]:
        return list(map(parse_decision, self.messages))

    def add_first_decisions(self, made: DecisionBatch) -> None:
        self.partitions += made.figures["source_partition"].tolist()
        self.offsets += made.figures["source_offset"].tolist()
        self.account_ids += map(attrgetter("account_id"), made.requests.debits)
        self.messages += made.published.decisions
        self.answers += made.published.answers
        self.labels += map(attrgetter("labels"), made.templates)
        self.values_minor += made.figures["value_minor"].tolist()
        self.fees_minor += made.figures["total_fees_minor"].tolist()
        (rows,) = made.verdicts["scored"].nonzero()
        if made.bundle.model and len(rows):
            features, probabilities = made.scores.features, made.scores.probabilities
            self.scored.append(
                (made.bundle.model, features.take(rows, axis=0), probabilities[rows])
            )

    def add_decision(self, decision: Decision, labels: Labels) -> None:
        values = {"pay": decision.expected_pay_minor, "return": decision.expected_return_minor}
        self.partitions.append(decision.source_partition)
        self.offsets.append(decision.source_offset)
        self.account_ids.append(decision.account_id)
        self.messages.append(encode_output(decision))
        self.answers.append(encode_output(answer_to_item(decision)))
        self.labels.append(labels)
        self.values_minor.append(values.get(decision.action) or 0)
        self.fees_minor.append(decision.total_fees_minor)

    def add(self, later: "BatchResult") -> None:
        for name in _FIELDS:
            so_far = getattr(self, name)
            so_far += getattr(later, name)  # a list grows in place
            setattr(self, name, so_far)

    def sort(self) -> None:
        """Put one partition's outputs in the order of its log. Those of one event keep theirs."""
        self.rejects.sort(key=attrgetter("source_offset"))
        if self.offsets != sorted(self.offsets):
            order = sorted(range(len(self.offsets)), key=self.offsets.__getitem__)
            for name in _COLUMNS:
                setattr(self, name, list(map(getattr(self, name).__getitem__, order)))


_FIELDS = [part.name for part in fields(BatchResult)]
