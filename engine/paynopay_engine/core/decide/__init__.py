"""The third step, or second pass: each item meets its account's reservations, rules and fees."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from paynopay_contracts.decisions import OpenReview
from paynopay_engine.core._kernels.account_tables import AccountTables
from paynopay_engine.core._kernels.decide import sweep
from paynopay_engine.core._kernels.events import EventRow
from paynopay_engine.core._kernels.work import FeeLine, Figures, Mode, Verdict, Work
from paynopay_engine.core.bundle import Bundle
from paynopay_engine.core.decide.policy_tables import layout_of
from paynopay_engine.core.decide.rule_inputs import RuleInputs
from paynopay_engine.core.decide.rule_results import RuleResults
from paynopay_engine.core.requests import RequestBatch
from paynopay_engine.core.score import Scores
from paynopay_engine.features.catalogue import COLUMN
from paynopay_engine.layouts import Floats, Table
from paynopay_engine.policy.compiled import Alteration

_DAYS_OVERDRAWN = COLUMN["days_overdrawn_now"]


class Decided(NamedTuple):
    """Decisions that have yet to be worded, with a row for each request."""

    verdicts: Table[Verdict]
    figures: Table[Figures]
    lines: Table[FeeLine]  # as many for each
    values: Floats  # of paying and of returning, unrounded
    rules: RuleResults


def decide(
    bundle: Bundle,
    requests: RequestBatch,
    scores: Scores,
    accounts: AccountTables,
    events: Table[EventRow],
    partition: int = 0,
    *,
    mode: Mode = Mode.LIVE,
    quotes: Mapping[int, OpenReview] | None = None,
    alterations: Sequence[Alteration | None] = (),
    explore: bool = False,
) -> Decided:
    """Decide the requests among the events, and reserve and charge on their accounts.

    `quotes` hold some rows to a review's prices, and `alterations` change each row's policy.
    Chance turns no return unless `explore`.
    """
    policy, count = bundle.policy, len(requests.table)
    numbers = policy.numbers(requests.debits, scores.attributes, requests.table["day"].tolist())
    for row, review in quotes.items() if quotes else ():
        numbers[row] = policy.number_as_quoted(numbers[row], review)
    if alterations:
        numbers = list(map(policy.number_as_altered, numbers, alterations))
    layout = layout_of(policy)

    verdicts, figures = Verdict.zeros(count), Figures.zeros(count)
    verdicts["policy"] = numbers
    rules = RuleResults(layout, RuleInputs(requests, scores, verdicts, figures))
    work = Work(
        requests=requests.table,
        probabilities=scores.probabilities,
        causes=scores.causes,
        days_overdrawn=scores.features[:, _DAYS_OVERDRAWN].astype(np.float64),
        answers=rules.answers,
        unreadable=rules.unreadable,
        verdicts=verdicts,
        figures=figures,
        values=np.zeros((count, 2)),
        lines=FeeLine.zeros(count * layout.most_fees),
        most_fees=layout.most_fees,
        mode=int(mode),
        explores=explore,
        halted=bundle.halted,
        partition=partition,
    )
    while sweep(accounts, events, layout.tables, work):
        rules.answer_waiting()
    return Decided(verdicts, figures, work.lines, work.values, rules)
