"""Takes a run's cases through the second pass, and writes out their decisions."""

from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from itertools import repeat
from operator import attrgetter

import msgspec
import numpy as np

from paynopay_contracts.decisions import Decision, decision_id, parse_decision
from paynopay_engine.compiled import Table
from paynopay_engine.core import printing
from paynopay_engine.core import steps as st
from paynopay_engine.core.account import NEW_ACCOUNT, REVIEW
from paynopay_engine.core.book import Book
from paynopay_engine.core.bundle import Bundle
from paynopay_engine.core.decider import sweep
from paynopay_engine.core.evidence import Evidence
from paynopay_engine.core.facts import Facts
from paynopay_engine.core.fees import LINE
from paynopay_engine.core.forms import TEXTS, Form, form_of, shows_features
from paynopay_engine.core.promises import note_reviews
from paynopay_engine.core.questions import Answers
from paynopay_engine.core.run import Run, slots_of
from paynopay_engine.core.sheet import Sheet, close_sheet, open_sheet
from paynopay_engine.core.verdicts import FIGURES, LIVE, LOOKING_BACK, VERDICT, Work

_FIGURES = np.dtype([(name, "i8") for name in FIGURES])
_encode = msgspec.json.Encoder()


class Rulings:
    """Its tables have a row for each case. `decide` and `look_back` fill them."""

    def __init__(self, bundle: Bundle, evidence: Evidence, terms: Sequence[int] = ()) -> None:
        """Each case is under the terms that select it, unless it is given others."""
        cases = evidence.cases
        self._bundle, self._cases, self._evidence = bundle, cases, evidence
        self.verdicts, self.figures = np.zeros(len(cases), VERDICT), np.zeros(len(cases), _FIGURES)
        self.verdicts["terms"] = terms or bundle.tariff.numbers(cases)
        self.values = np.zeros((len(cases), 2))  # of paying and of returning, if it was scored
        self._lines = np.zeros((len(cases), bundle.tariff.schedule.most_fees), LINE)
        facts = Facts(
            cases, evidence.features, evidence.chances, self.figures, self.verdicts["scored"]
        )
        self._answers = Answers(bundle.tariff.schedule, facts)

    def settle(self, sheet: Sheet, steps: Table, mode: int) -> None:
        evidence, tables = self._evidence, self._bundle.tariff.schedule.tables
        work = Work(
            self._cases.table,
            evidence.chances,
            evidence.causes,
            self._answers.table,
            self.verdicts,
            self.figures,
            self._lines,
            self.values,
            self._bundle.tariff.policy.reservation_days,
        )
        while sweep(sheet, steps, tables, work, np.zeros(len(sheet.heads), np.bool_), mode):
            self._answers.give(self.verdicts)

    @cached_property
    def _distinct_forms(self) -> tuple[list[Form], list[int]]:
        """And which of them each case has."""
        count = len(self._cases)
        parts = self.verdicts.view(np.uint8).reshape(count, -1), self._lines.view(np.uint8)
        shapes = np.concatenate(parts, axis=1)
        distinct, chosen = slots_of(shapes.view(f"V{shapes.shape[1]}")[:, 0].tolist())
        return [form_of(self._bundle, shape) for shape in distinct], chosen

    @cached_property
    def forms(self) -> list[Form]:
        forms, chosen = self._distinct_forms
        return list(map(forms.__getitem__, chosen))

    @cached_property
    def messages(self) -> list[bytes]:
        """Each decision as it is published."""
        requests = self._cases.requests
        times = map(datetime.timestamp, map(attrgetter("time"), requests))
        columns = {name: map(attrgetter(name), requests) for name in TEXTS[1:5]} | {
            "decision_id": map(decision_id, self._cases.item_digests, times, repeat(1)),
            "probability": self._evidence.chances.tolist(),
            "deadline": self._deadlines(),
            "notes": self._notes(),
        }
        texts = [_encode.encode_lines(columns[name]) for name in TEXTS]
        (showing,) = shows_features(self.verdicts).nonzero()
        forms, chosen = self._distinct_forms
        return printing.fill(
            [form.template for form in forms],
            chosen,
            self.figures.view(np.int64).reshape(len(requests), -1),
            texts,
            self._evidence.features.take(showing, axis=0),
        )

    def decisions(self) -> list[Decision]:
        return list(map(parse_decision, self.messages))

    @property
    def in_review(self) -> list[int]:
        rows: list[int] = (self.verdicts["action"] == REVIEW).nonzero()[0].tolist()
        return rows

    def _deadlines(self) -> list[datetime | None]:
        deadlines: list[datetime | None] = [None] * len(self._cases)
        for row in self.in_review:
            review = self.forms[row].terms.review
            deadlines[row] = self._bundle.tariff.deadline(self._cases.requests[row], review)
        return deadlines

    def _notes(self) -> list[msgspec.Raw | None]:
        """They go at the end of the list of reasons, so they have no brackets of their own."""
        notes: list[msgspec.Raw | None] = [None] * len(self._cases)
        for row in self.verdicts["noted"].nonzero()[0].tolist():
            listed = _encode.encode(self._answers.notes(row, self.forms[row].terms))
            notes[row] = msgspec.Raw(listed[1:-1])
        return notes


def decide(bundle: Bundle, run: Run, evidence: Evidence) -> Rulings:
    """The second pass over a run that has cases. Its answers are left for `reviews`."""
    rulings = Rulings(bundle, evidence)
    rulings.settle(run.sheet, run.steps, LIVE)
    in_review = rulings.in_review
    rows = run.rows(st.CASE) if in_review else []
    opened = {rows[case]: parse_decision(rulings.messages[case]) for case in in_review}
    note_reviews(run, opened)
    return rulings


def look_back(
    bundle: Bundle, evidence: Evidence, charged: Book, keys: Sequence[str], mode: int = LOOKING_BACK
) -> Rulings:
    """Decide past cases on history's own balances. All that is carried from one to the next is the
    fees, on the account in `charged` that each case's key names, so that caps hold."""
    account_ids, slots = slots_of(keys)
    steps = np.zeros(len(keys), st.STEP)
    steps["slot"], steps["case"], steps["fate"] = slots, range(len(keys)), st.CASE
    stored = [charged.accounts.get(account_id, NEW_ACCOUNT) for account_id in account_ids]
    sheet = open_sheet(stored, steps["slot"], len(bundle.tariff.policy.fee))
    rulings = Rulings(bundle, evidence)
    rulings.settle(sheet, steps, mode)
    changes = zip(account_ids, close_sheet(sheet), strict=True)
    charged.accounts.update((account_id, data) for account_id, data in changes if data)
    return rulings
