"""What became of a batch."""

from operator import attrgetter
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from paynopay_contracts.answers import Answer, answer_to_item
from paynopay_contracts.charges import Charge
from paynopay_contracts.decisions import Decision, Reject, encode_output, parse_decision
from paynopay_contracts.replies import Reply
from paynopay_engine.core.render.templates import Labels
from paynopay_engine.features.catalogue import Matrix
from paynopay_engine.layouts import Floats
from paynopay_engine.model.scoring import Model

_COLUMNS = "offsets", "account_ids", "messages", "answers", "labels", "values_minor", "fees_minor"


class Scored(NamedTuple):
    """A model's view of a batch's requests, for its drift."""

    model: Model
    features: Matrix
    probabilities: Floats
    counts: NDArray[np.bool_]  # the request was uncovered, and had a probability


class BatchResult(Struct):
    """Every record of a batch is decided, rejected, a repeat, a question or applied."""

    # These have a place for each decision, in the order of the log.
    offsets: list[int] = []
    account_ids: list[str] = []
    messages: list[bytes] = []
    answers: list[bytes] = []
    labels: list[Labels] = []
    values_minor: list[int] = []  # expected of the action taken, or 0
    fees_minor: list[int] = []  # with tax

    charges: list[Charge] = []
    rejects: list[Reject] = []
    dry_runs: list[Answer] = []
    replies: list[Reply] = []  # to inquiries and to repeated requests
    events: int = 0
    repeats: int = 0
    questions: int = 0
    overdue: int = 0  # decisions on reviews that some other event found past their deadline
    lapsed: int = 0  # reservations
    bound: int = 0  # outputs that an earlier worker's answer overruled
    scored: list[Scored] = []

    @property
    def decided(self) -> int:
        return len(self.offsets) - self.overdue

    @property
    def applied(self) -> int:
        return self.events - self.decided - len(self.rejects) - self.repeats - self.questions

    @property
    def decisions(self) -> list[Decision]:
        return list(map(parse_decision, self.messages))

    def add_decision(self, decision: Decision, labels: Labels) -> None:
        values = {"pay": decision.expected_pay_minor, "return": decision.expected_return_minor}
        self.offsets.append(decision.source_offset)
        self.account_ids.append(decision.account_id)
        self.messages.append(encode_output(decision))
        self.answers.append(encode_output(answer_to_item(decision)))
        self.labels.append(labels)
        self.values_minor.append(values.get(decision.action) or 0)
        self.fees_minor.append(decision.total_fees_minor)

    def add(self, later: "BatchResult") -> None:
        for name in self.__struct_fields__:
            so_far = getattr(self, name)
            so_far += getattr(later, name)  # a list grows in place
            setattr(self, name, so_far)

    def sort(self) -> None:
        """Put the outputs in the order of the log. Those of one event keep theirs."""
        self.charges.sort(key=attrgetter("source_offset"))
        self.rejects.sort(key=attrgetter("source_offset"))
        if self.offsets != sorted(self.offsets):
            order = sorted(range(len(self.offsets)), key=self.offsets.__getitem__)
            for name in _COLUMNS:
                setattr(self, name, list(map(getattr(self, name).__getitem__, order)))
