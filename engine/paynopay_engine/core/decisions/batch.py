"""The one way from requests to decisions: score, make the second pass, and render."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cached_property
from itertools import compress, repeat
from operator import attrgetter
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from paynopay_contracts.decisions import Decision, OpenReview, decision_id, parse_decision
from paynopay_engine.core._kernels.account_tables import AccountTables
from paynopay_engine.core._kernels.decide import sweep
from paynopay_engine.core._kernels.events import EventRow
from paynopay_engine.core._kernels.policy import Action
from paynopay_engine.core._kernels.work import FeeLine, Figures, Mode, Verdict, Work
from paynopay_engine.core.batch import slots_of
from paynopay_engine.core.bundle import Bundle
from paynopay_engine.core.decisions.drivers import driver_lines
from paynopay_engine.core.decisions.policy_tables import layout_of
from paynopay_engine.core.decisions.render import render
from paynopay_engine.core.decisions.rule_inputs import RuleInputs
from paynopay_engine.core.decisions.rule_results import RuleResults
from paynopay_engine.core.decisions.scores import Scores
from paynopay_engine.core.decisions.templates import (
    TEXTS,
    TEXTS_OF_THE_DEBIT,
    Template,
    shows_features,
    template_of,
)
from paynopay_engine.core.requests import RequestBatch
from paynopay_engine.features.catalogue import COLUMN
from paynopay_engine.layouts import Floats, Table
from paynopay_engine.policy.compiled import Alteration

_encode = msgspec.json.Encoder()


class Choice(Struct, gc=False):
    """What a bundle does with one past request. A review ends in its default."""

    action: Literal["pay", "return"]
    fees_minor: int  # before tax, which is not income
    interest_rate: float
    tax_minor: int = 0
    fees_charged: int = 0
    # How it came about, which does not change what it earns.
    reviewed: bool = False
    decided_by: str | None = None
    probability: float | None = None
    values_minor: Sequence[float] = ()  # expected of paying and of returning, unrounded


class Rendered(NamedTuple):
    """The messages for a batch's requests, as they are published."""

    decisions: list[bytes]
    answers: list[bytes]


class DecisionBatch:
    """Making one decides its requests. Its tables have a row for each."""

    def __init__(
        self,
        bundle: Bundle,
        requests: RequestBatch,
        accounts: AccountTables,
        events: Table[EventRow],
        probabilities: Sequence[float | None] | None = None,
        *,
        mode: Mode = Mode.LIVE,
        quotes: Mapping[int, OpenReview] | None = None,
        alterations: Sequence[Alteration | None] = (),
        explore: bool = False,
    ) -> None:
        """`probabilities` stand in for the model, and chance turns no return unless `explore`.

        `quotes` hold some rows to a review's prices. `alterations` change each row's policy.
        """
        self.bundle, self.requests = bundle, requests
        self.scores = scores = Scores(bundle, requests, probabilities)

        policy, count = bundle.policy, len(requests)
        numbers = policy.numbers(requests.debits, scores.attributes, requests.table["day"].tolist())
        for row, review in (quotes or {}).items():
            numbers[row] = policy.number_as_quoted(numbers[row], review)
        if alterations:
            numbers = list(map(policy.number_as_altered, numbers, alterations))
        layout = layout_of(policy)
        explore = policy.explores and (explore or probabilities is None)

        self.verdicts, self.figures = Verdict.zeros(count), Figures.zeros(count)
        self.verdicts["policy"] = numbers
        inputs = RuleInputs(requests, scores, self.verdicts, self.figures)
        self._rules = RuleResults(layout, inputs)
        self._work = work = Work(
            requests=requests.table,
            probabilities=scores.probabilities,
            causes=scores.causes,
            days_overdrawn=requests.features[:, COLUMN["days_overdrawn_now"]].astype(np.float64),
            draws=_draws(requests) if explore else np.ones(count),
            no_review=np.fromiter(map(attrgetter("no_review"), requests.debits), np.bool_, count),
            answers=self._rules.answers,
            unreadable=self._rules.unreadable,
            verdicts=self.verdicts,
            figures=self.figures,
            values=np.zeros((count, 2)),
            lines=FeeLine.zeros(count * layout.most_fees),
            most_fees=layout.most_fees,
            reservation_days=policy.definition.reservation_days,
            fee_history_days=policy.fee_history_days,
        )
        slots = len(accounts.heads)
        while sweep(accounts, events, layout.tables, work, np.zeros(slots, np.bool_), mode.value):
            self._rules.answer_waiting()
        self.in_review: list[int] = (
            (self.verdicts["action"] == Action.REVIEW.value).nonzero()[0].tolist()
        )

        waivers = work.lines["waiver"].copy()
        parts = [one.view(np.uint8).reshape(count, -1) for one in (self.verdicts, waivers)]
        shapes = np.concatenate(parts, axis=1)
        distinct, self._chosen = slots_of(shapes.view(f"V{shapes.shape[1]}")[:, 0].tolist())
        self._distinct = [template_of(bundle, shape) for shape in distinct]
        self.templates = list(map(self._distinct.__getitem__, self._chosen))

    @cached_property
    def published(self) -> Rendered:
        debits, times = self.requests.debits, self.requests.table["time"].tolist()
        columns = {name: map(attrgetter(name), debits) for name in TEXTS_OF_THE_DEBIT} | {
            "decision_id": map(decision_id, self.requests.item_digests, times, repeat(1)),
            "probability": self.scores.probabilities.tolist(),
            "deadline": self._deadlines(),
            "notes": self._notes(),
        }
        (showing,) = shows_features(
            self.bundle, self.verdicts["decider"], self.verdicts["ends_review"]
        ).nonzero()
        tables = self.figures, self._work.lines
        texts = render(
            [template.text for template in self._distinct],
            self._chosen,
            np.concatenate([one.view(np.int64).reshape(len(debits), -1) for one in tables], axis=1),
            [
                *(_encode.encode_lines(columns[name]) for name in TEXTS),
                *driver_lines(self.bundle, self.scores),
            ],
            self.scores.features.take(showing, axis=0),
        )
        published = Rendered(texts[::2], texts[1::2])
        for name in ("traceparent", "reference"):
            if any(values := list(map(attrgetter(name), debits))):
                _append_field(published.decisions, name, values)
                _append_field(published.answers, name, values)
        return published

    def decisions(self) -> list[Decision]:
        return list(map(parse_decision, self.published.decisions))

    def choices(self) -> list[Choice]:
        probabilities = np.where(self.verdicts["scored"], self.scores.probabilities, np.array(None))
        fees = (self.figures[key] for key in ("fee_income_minor", "fee_tax_minor", "fees_charged"))
        columns = *fees, probabilities, self._work.values
        return list(map(_choice, self.templates, *(column.tolist() for column in columns)))

    def _deadlines(self) -> list[datetime | None]:
        deadlines: list[datetime | None] = [None] * len(self.requests)
        for row in self.in_review:
            review = self.templates[row].policy.review
            deadlines[row] = self.bundle.policy.deadline(self.requests.debits[row], review)
        return deadlines

    def _notes(self) -> list[msgspec.Raw | None]:
        """Give each decision's last reasons, as JSON with no brackets of its own."""
        notes: list[msgspec.Raw | None] = [None] * len(self.requests)
        for row in self.verdicts["noted"].nonzero()[0].tolist():
            listed = _encode.encode(self._rules.notes(row, self.templates[row].policy))
            notes[row] = msgspec.Raw(listed[1:-1])
        return notes


def _draws(requests: RequestBatch) -> Floats:
    """Give each item a number from 0 up to 1 that follows from its ids alone."""
    words = np.frombuffer(b"".join(digest[:4] for digest in requests.item_digests), ">u4")
    return np.asarray(words / 2**32)


def _append_field(messages: list[bytes], name: str, values: list[str | None]) -> None:
    """End each message with its value, if it has one. A blank would cost those that have none."""
    key = name.encode()
    for row in compress(range(len(values)), values):
        messages[row] = b'%b,"%b":%b}' % (messages[row][:-1], key, _encode.encode(values[row]))


def _choice(
    template: Template,
    fees_minor: int,
    tax_minor: int,
    fees_charged: int,
    probability: float | None,
    values: list[float],
) -> Choice:
    decision, review = template.decision, template.decision.review
    return Choice(
        "pay" if (review.default if review else decision.action) == "pay" else "return",
        fees_minor,
        template.policy.economics.interest_rate,
        tax_minor,
        fees_charged,
        review is not None,
        decision.decided_by,
        probability,
        values,
    )
